"""What the two clients share: settings, credentials, and the one error that they raise."""

import random
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from phrasebar.client.outbox import Outbox
from phrasebar.v1.suggestion_pb2 import SuggestRequest

DEFAULT_ADDRESS = "127.0.0.1:50051"
REPORT_SECONDS = 5.0
SEND_EVERY_SECONDS = 5.0
CHANNEL_OPTIONS = [
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 2000),  # gRPC's default grows to two minutes
    ("grpc.use_local_subchannel_pool", 1),  # its own connection, so clients spread over workers
]
_FINAL = (grpc.StatusCode.INVALID_ARGUMENT, grpc.StatusCode.UNAUTHENTICATED)


class ClientError(Exception):
    """A call failed. `code` is its gRPC status code."""

    def __init__(self, address: str, error: grpc.RpcError) -> None:
        self.code: grpc.StatusCode = error.code()
        super().__init__(f"{address} gave {self.code.name}: {error.details()}")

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
        token: str | None = None,
        tls: Tls | None = None,
        deadline: float = 1.0,
        outbox_size: int = 10_000,
    ) -> None:
        """Store `writer_id` and pass it again, so that one writer counts as one."""
        self.address, self.deadline = address, deadline
        self.writer_id = secrets.token_hex(16) if writer_id is None else writer_id
        self.outbox = Outbox(outbox_size)
        self.metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._open(tls.credentials() if tls else None)

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        raise NotImplementedError

    def _request(self, text: str, fields: dict[str, Any]) -> SuggestRequest:
        fields.setdefault("writer_id", self.writer_id)
        return SuggestRequest(text_before_cursor=text, **fields)


def retry_delay() -> float:
    """Random, so that the clients of a restarted server do not return all at once."""
    return random.uniform(0.1, 0.4)
