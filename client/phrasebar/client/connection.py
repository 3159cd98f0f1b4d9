"""What the two clients share: settings, credentials, and the one error that they raise."""

import logging
import random
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from phrasebar.client.field import WINDOW_OF_REPLY
from phrasebar.client.history import as_history
from phrasebar.client.outbox import Outbox
from phrasebar.v1.suggestion_pb2 import PRIVACY_SECRET, SuggestRequest

DEFAULT_ADDRESS = "127.0.0.1:50051"
REPORT_SECONDS = 5.0
SEND_EVERY_SECONDS = 5.0
_CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),  # gRPC's default grows to two minutes
    ("grpc.use_local_subchannel_pool", 1),  # its own connection, so clients spread over workers
    # A change of network leaves the connection open and silent.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.max_pings_without_data", 0),
]
_LOOPBACK = re.compile(r"(?i)(\w+:/*)?(localhost|127(\.\d+){3}|\[::1\])(:\d+)?")
_FINAL = (
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.UNAUTHENTICATED,
    grpc.StatusCode.ABORTED,
)


log = logging.getLogger("phrasebar.client")


class ClientError(Exception):
    """A call failed. `code` is its gRPC status code."""

    def __init__(self, code: grpc.StatusCode, message: str) -> None:
        super().__init__(message)
        self.code = code

    @classmethod
    def of_call(cls, address: str, error: grpc.RpcError) -> ClientError:
        return cls(error.code(), f"{address} gave {error.code().name}: {error.details()}")

    @classmethod
    def of_silence(cls, address: str) -> ClientError:
        return cls(grpc.StatusCode.DEADLINE_EXCEEDED, f"{address} did not answer in time")

    @classmethod
    def of_callback(cls, name: str, error: Exception) -> ClientError:
        """The application's own code raised. That is logged, and the client goes on."""
        log.error("%s raised", name, exc_info=error)
        return cls(grpc.StatusCode.ABORTED, f"{name} raised {error!r}")

    @classmethod
    def of_text(cls, what: str) -> ClientError:
        return cls(grpc.StatusCode.INVALID_ARGUMENT, f"{what} holds half of a surrogate pair")

    @property
    def is_final(self) -> bool:
        """Whether the same request would fail again."""
        return self.code in _FINAL


@dataclass(frozen=True)
class Tls:
    """PEM files. Without `ca`, the public authorities are trusted."""

    ca: Path | str | None = None
    cert: Path | str | None = None  # with `key`, for mutual TLS
    key: Path | str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        files = (self.ca, self.key, self.cert)
        return grpc.ssl_channel_credentials(*(Path(f).read_bytes() if f else None for f in files))


class Connection:
    def __init__(
        self,
        address: str = DEFAULT_ADDRESS,
        *,
        writer_id: str | None = None,
        model: str = "",
        token: str | Callable[[], Any] | None = None,
        tls: Tls | None = None,
        deadline: float = 1.0,
        outbox_size: int = 10_000,
    ) -> None:
        """`token` may be a function that fetches one. It is called again when one is refused."""
        self.address, self.model, self.deadline = address, model, deadline
        self.writer_id = secrets.token_hex(16) if writer_id is None else writer_id
        self.outbox = Outbox(outbox_size)
        self._fetch_token = token if callable(token) else None
        self.token = None if callable(token) else token
        direct = [("grpc.enable_http_proxy", 0)] if _LOOPBACK.fullmatch(address) else []
        self._open(tls.credentials() if tls else None, _CHANNEL_OPTIONS + direct)

    @property
    def metadata(self) -> tuple[tuple[str, str], ...]:
        return (("authorization", f"Bearer {self.token}"),) if self.token else ()

    def _open(
        self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]
    ) -> None:
        raise NotImplementedError

    def _failure(self, error: grpc.RpcError) -> ClientError:
        """A token that was refused is dropped, if another can be fetched."""
        if self._fetch_token and error.code() == grpc.StatusCode.UNAUTHENTICATED:
            self.token = None
        return ClientError.of_call(self.address, error)

    def _merits_new_token(self, error: ClientError, before: ClientError | None) -> bool:
        """Once in a row, so that a broken sign-in is not hammered."""
        refused = [e and e.code == grpc.StatusCode.UNAUTHENTICATED for e in (error, before)]
        return bool(self._fetch_token and refused[0] and not refused[1])

    def _request(self, text: str, fields: dict[str, Any]) -> SuggestRequest:
        fields.setdefault("writer_id", self.writer_id)
        fields.setdefault("model", self.model)
        reply_to, history = fields.pop("reply_to", ""), fields.pop("history", None)
        if fields.get("privacy") not in (PRIVACY_SECRET, "PRIVACY_SECRET"):
            fields["reply_to"] = reply_to[-WINDOW_OF_REPLY:]
            fields["history"] = as_history(history).messages
        try:
            return SuggestRequest(text_before_cursor=text, **fields)
        except UnicodeError:
            raise ClientError.of_text("the request") from None


def retry_delay() -> float:
    """Random, so that the clients of a restarted server do not return all at once."""
    return random.uniform(0.1, 0.4)
