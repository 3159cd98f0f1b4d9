"""The client for threaded programs."""

import atexit
import contextlib
import queue
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import grpc

from phrasebar.client import connection
from phrasebar.client.connection import ClientError, Connection
from phrasebar.client.field import Preferences
from phrasebar.client.history import History
from phrasebar.client.keyboard import ConnectedField
from phrasebar.client.outbox import LINGER_SECONDS
from phrasebar.v1 import suggestion_pb2 as api
from phrasebar.v1.suggestion_pb2_grpc import SuggestionServiceStub


class Client(Connection):
    """One writer's connection. Closing it, or the program's end, sends the last outcomes."""

    def _open(
        self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]
    ) -> None:
        self._channel = (
            grpc.secure_channel(self.address, credentials, options)
            if credentials
            else grpc.insecure_channel(self.address, options)
        )
        self.stub = SuggestionServiceStub(self._channel)
        self._keyboards: set[Keyboard] = set()
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._sender = threading.Thread(target=self._send_often, daemon=True)
        self._sender.start()
        self._fetching = threading.Lock()
        atexit.register(self.close)

    def keyboard(
        self,
        on_bar: Callable[[Keyboard], None] | None = None,
        *,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
        **preferences: Any,
    ) -> Keyboard:
        """Open a text field. `on_bar` is called, on another thread, when new suggestions arrive."""
        preferences.setdefault("model", self.model)
        return Keyboard(self, Preferences(**preferences), on_bar, reply_to, history)

    def suggest(self, text: str, **fields: Any) -> api.SuggestResponse:
        """One bar for `text`. `fields` are those of SuggestRequest."""
        return self._call(self.stub.Suggest, self._request(text, fields), self.deadline)

    def report(self, outcomes: Sequence[api.Outcome]) -> Sequence[int]:
        """Send outcomes now, once, and return their statuses. Keyboards report by themselves."""
        request = api.ReportOutcomesRequest(outcomes=outcomes)
        return self._call(self.stub.ReportOutcomes, request, connection.REPORT_SECONDS).statuses

    def models(self) -> list[str]:
        """The names of the server's models."""
        return list(self._call(self.stub.ListModels, api.ListModelsRequest(), self.deadline).names)

    def open_stream(self, requests: Iterator[api.SuggestRequest]) -> Any:
        """A bare SuggestStream call, whose items are the responses."""
        return self.stub.SuggestStream(requests, metadata=self._authorise())

    def flush(self, timeout: float = connection.REPORT_SECONDS) -> bool:
        """Send the whole outbox, retrying for `timeout` seconds. Return whether it is empty."""
        give_up = time.monotonic() + timeout
        while not self._send(linger=0) and time.monotonic() < give_up:
            time.sleep(connection.retry_delay())
        return not self.outbox

    def close(self) -> None:
        atexit.unregister(self.close)
        for keyboard in list(self._keyboards):
            keyboard.close()
        self._closed.set()
        self._sender.join()
        self.flush()
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call[Response](
        self, method: Callable[..., Response], request: object, timeout: float
    ) -> Response:
        before = None
        while True:
            try:
                return method(request, timeout, self._authorise())
            except grpc.RpcError as cause:
                if not self._merits_new_token(error := self._failure(cause), before):
                    raise error from cause
                before = error

    def _authorise(self) -> tuple[tuple[str, str], ...]:
        if self._fetch_token:
            with self._fetching:
                try:
                    self.token = self.token or self._fetch_token()
                except Exception as error:
                    raise ClientError.of_callback("token", error) from error
        return self.metadata

    def _send_often(self) -> None:
        while not self._closed.wait(connection.SEND_EVERY_SECONDS):
            self._send(LINGER_SECONDS)

    def _send(self, linger: float) -> bool:
        with self._sending, contextlib.suppress(ClientError):
            while batch := self.outbox.batch(linger):
                self.outbox.settle(batch, self.report(batch))
            return True
        return False


class Keyboard(ConnectedField):
    """A text field that keeps its own bar filled. No edit ever waits for the server."""

    def __init__(
        self,
        client: Client,
        preferences: Preferences,
        on_bar: Callable[[Keyboard], None] | None,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
    ) -> None:
        super().__init__(client, preferences, on_bar, reply_to, history)
        self._client = client
        self._changed = threading.Condition(self._lock)
        self._call: Any = None
        self._requests: queue.SimpleQueue[api.SuggestRequest | None] | None = None  # of that call
        self._sent_at: float | None = None
        self._closed = False
        client._keyboards.add(self)
        threading.Thread(target=self._run, daemon=True).start()

    @property
    def error(self) -> ClientError | None:
        return ClientError.of_silence(self._client.address) if self._is_stalled else super().error

    @property
    def _is_stalled(self) -> bool:
        sent_at = self._sent_at
        return sent_at is not None and time.monotonic() - sent_at > self._client.deadline

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether the bar answers the text, waiting up to the client's deadline."""
        with self._changed:
            patience = self._client.deadline if timeout is None else timeout
            return self._changed.wait_for(lambda: self.is_current, patience)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._client._keyboards.discard(self)
            if self._call:
                self._call.cancel()
            self._changed.notify_all()

    def _on_edit(self) -> None:
        if self._is_stalled:
            self._call.cancel()
        self._ask()
        self._changed.notify_all()

    def _ask(self) -> None:
        """Keep one request in flight, always for the latest text. The caller holds the lock."""
        if self._requests and self._sent_at is None and not self.is_current:
            self._sent_at = time.monotonic()
            self._requests.put(self.stream_request())

    def _run(self) -> None:
        while not self._closed:
            try:
                self._converse()
            except grpc.RpcError as error:
                self._pause_after(self._client._failure(error))
            except ClientError as error:
                self._pause_after(error)
            time.sleep(connection.retry_delay())

    def _pause_after(self, error: ClientError) -> None:
        with self._changed:
            if self._is_stalled and error.code == grpc.StatusCode.CANCELLED:
                error = ClientError.of_silence(self._client.address)
            self._sent_at, edits = None, self._edits
            if self.is_current or not self._note_failure(error):
                self._changed.wait_for(lambda: self._closed or self._edits != edits)

    def _converse(self) -> None:
        metadata = self._client._authorise()  # outside the lock: edits must not wait for a sign-in
        with self._changed:
            if self._closed:
                return
            self._requests = requests = queue.SimpleQueue[api.SuggestRequest | None]()
            self._call = self._client.stub.SuggestStream(
                iter(requests.get, None), metadata=metadata
            )
            self._sent_at = None
            self.begin_stream()
            self._ask()
        try:
            for response in self._call:
                with self._changed:
                    self._sent_at = self._error = None
                    shown = not self._closed and self.show(response)
                    self._ask()
                    self._changed.notify_all()
                if shown:
                    self._announce_bar()
        finally:
            self._requests = None
            requests.put(None)
