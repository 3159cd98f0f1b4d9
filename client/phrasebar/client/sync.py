"""The client for threaded programs."""

import contextlib
import queue
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import grpc

from phrasebar.client import connection
from phrasebar.client.connection import ClientError, Connection
from phrasebar.client.field import Preferences, TextField
from phrasebar.client.outbox import LINGER_SECONDS
from phrasebar.v1 import suggestion_pb2 as api
from phrasebar.v1.suggestion_pb2_grpc import SuggestionServiceStub


class Client(Connection):
    """One writer's connection. Close it, or use `with`, so that the last outcomes are sent."""

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        self._channel = (
            grpc.secure_channel(self.address, credentials, connection.CHANNEL_OPTIONS)
            if credentials
            else grpc.insecure_channel(self.address, connection.CHANNEL_OPTIONS)
        )
        self.stub = SuggestionServiceStub(self._channel)
        self._keyboards: set[Keyboard] = set()
        self._closed = threading.Event()
        self._sending = threading.Lock()
        self._sender = threading.Thread(target=self._send_often, daemon=True)
        self._sender.start()

    def keyboard(
        self, on_bar: Callable[["Keyboard"], None] | None = None, **preferences: Any
    ) -> "Keyboard":
        """Open a text field. `on_bar` is called, on another thread, when new suggestions arrive."""
        return Keyboard(self, Preferences(**preferences), on_bar)

    def suggest(self, text: str, **fields: Any) -> api.SuggestResponse:
        """One bar for `text`. `fields` are those of SuggestRequest."""
        try:
            return self.stub.Suggest(self._request(text, fields), self.deadline, self.metadata)
        except grpc.RpcError as error:
            raise ClientError(self.address, error) from error

    def report(self, outcomes: Sequence[api.Outcome]) -> Sequence[int]:
        """Send outcomes now, once, and return their statuses. Keyboards report by themselves."""
        request = api.ReportOutcomesRequest(outcomes=outcomes)
        try:
            return self.stub.ReportOutcomes(
                request, connection.REPORT_SECONDS, self.metadata
            ).statuses
        except grpc.RpcError as error:
            raise ClientError(self.address, error) from error

    def flush(self, timeout: float = connection.REPORT_SECONDS) -> bool:
        """Send the whole outbox, retrying for `timeout` seconds. Return whether it is empty."""
        give_up = time.monotonic() + timeout
        while not self._send(linger=0) and time.monotonic() < give_up:
            time.sleep(connection.retry_delay())
        return not self.outbox

    def close(self) -> None:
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

    def _send_often(self) -> None:
        while not self._closed.wait(connection.SEND_EVERY_SECONDS):
            self._send(LINGER_SECONDS)

    def _send(self, linger: float) -> bool:
        with self._sending, contextlib.suppress(ClientError):
            while batch := self.outbox.batch(linger):
                self.outbox.settle(batch, self.report(batch))
            return True
        return False


class Keyboard(TextField):
    """A text field that keeps its own bar filled. No edit ever waits for the server."""

    def __init__(
        self, client: Client, preferences: Preferences, on_bar: Callable[["Keyboard"], None] | None
    ) -> None:
        super().__init__(client.outbox, client.writer_id, preferences)
        self.error: ClientError | None = None  # why the bar is empty, while the server is away
        self._client, self._on_bar = client, on_bar
        self._changed = threading.Condition(self._lock)
        self._call: Any = None
        self._sent_at: float | None = None
        self._closed = False
        client._keyboards.add(self)
        threading.Thread(target=self._run, daemon=True).start()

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
        if self._sent_at and time.monotonic() - self._sent_at > self._client.deadline:
            self._call.cancel()  # the stream has stalled
        self._changed.notify_all()

    def _run(self) -> None:
        while not self._closed:
            requests: queue.SimpleQueue[api.SuggestRequest | None] = queue.SimpleQueue()
            try:
                self._converse(requests)
            except grpc.RpcError as error:
                with self._changed:
                    self._sent_at, edits = None, self._edits
                    self.error = ClientError(self._client.address, error)
                    if self.error.is_final:
                        self._changed.wait_for(lambda: self._closed or self._edits != edits)  # noqa: B023
            finally:
                requests.put(None)
            time.sleep(connection.retry_delay())

    def _converse(self, requests: "queue.SimpleQueue[api.SuggestRequest | None]") -> None:
        """Keep one request in flight, always for the latest text."""
        with self._changed:
            if self._closed:
                return
            stub, metadata = self._client.stub, self._client.metadata
            self._call = stub.SuggestStream(iter(requests.get, None), metadata=metadata)
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._closed or not self.is_current)
                requests.put(self.request())
                self._sent_at = time.monotonic()
            response = next(self._call, None)
            with self._changed:
                self._sent_at = None
                if response is None or self._closed:
                    return
                self.error, shown = None, self.show(response)
                self._changed.notify_all()
            if shown and self._on_bar:
                self._on_bar(self)
