"""The client for asyncio programs. Make and use it inside one running event loop."""

import asyncio
import contextlib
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


class AsyncClient(Connection):
    """Like Client, with coroutines for all that waits."""

    def _open(self, credentials: grpc.ChannelCredentials | None) -> None:
        self._channel = (
            grpc.aio.secure_channel(self.address, credentials, connection.CHANNEL_OPTIONS)
            if credentials
            else grpc.aio.insecure_channel(self.address, connection.CHANNEL_OPTIONS)
        )
        self.stub = SuggestionServiceStub(self._channel)
        self._keyboards: set[AsyncKeyboard] = set()
        self._sending = asyncio.Lock()
        self._sender = asyncio.create_task(self._send_often())

    def keyboard(
        self, on_bar: Callable[["AsyncKeyboard"], None] | None = None, **preferences: Any
    ) -> "AsyncKeyboard":
        """Open a text field. `on_bar` is called when new suggestions arrive."""
        return AsyncKeyboard(self, Preferences(**preferences), on_bar)

    def open_stream(self) -> Any:
        """A bare SuggestStream call, to `write` to and `read` from."""
        return self.stub.SuggestStream(metadata=self.metadata)

    async def suggest(self, text: str, **fields: Any) -> api.SuggestResponse:
        request = self._request(text, fields)
        try:
            return await self.stub.Suggest(request, timeout=self.deadline, metadata=self.metadata)
        except grpc.RpcError as error:
            raise ClientError(self.address, error) from error

    async def report(self, outcomes: Sequence[api.Outcome]) -> Sequence[int]:
        request, timeout = api.ReportOutcomesRequest(outcomes=outcomes), connection.REPORT_SECONDS
        try:
            response = await self.stub.ReportOutcomes(
                request, timeout=timeout, metadata=self.metadata
            )
        except grpc.RpcError as error:
            raise ClientError(self.address, error) from error
        return response.statuses

    async def flush(self, timeout: float = connection.REPORT_SECONDS) -> bool:  # noqa: ASYNC109
        give_up = time.monotonic() + timeout
        while not await self._send(linger=0) and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(connection.retry_delay())
        return not self.outbox

    async def close(self) -> None:
        for keyboard in list(self._keyboards):
            keyboard.close()
        await self.flush()
        self._sender.cancel()
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _send_often(self) -> None:
        while True:
            await asyncio.sleep(connection.SEND_EVERY_SECONDS)
            await self._send(LINGER_SECONDS)

    async def _send(self, linger: float) -> bool:
        async with self._sending:
            with contextlib.suppress(ClientError):
                while batch := self.outbox.batch(linger):
                    self.outbox.settle(batch, await self.report(batch))
                return True
        return False


class AsyncKeyboard(TextField):
    """Like Keyboard. Edits are plain methods, since they never wait."""

    def __init__(
        self,
        client: AsyncClient,
        preferences: Preferences,
        on_bar: Callable[["AsyncKeyboard"], None] | None,
    ) -> None:
        super().__init__(client.outbox, client.writer_id, preferences)
        self.error: ClientError | None = None
        self._client, self._on_bar = client, on_bar
        self._stale, self._filled = asyncio.Event(), asyncio.Event()
        self._stale.set()
        client._keyboards.add(self)
        self._task = asyncio.create_task(self._run())

    async def wait(self, timeout: float | None = None) -> bool:  # noqa: ASYNC109
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self._client.deadline if timeout is None else timeout):
                await self._filled.wait()
        return self.is_current

    def close(self) -> None:
        self._client._keyboards.discard(self)
        self._task.cancel()

    def _on_edit(self) -> None:
        self._filled.clear()
        self._stale.set()

    async def _run(self) -> None:
        while True:
            await self._stale.wait()
            call = self._client.open_stream()
            try:
                await self._converse(call)
            except grpc.RpcError as error:
                self.error = ClientError(self._client.address, error)
                if self.error.is_final:
                    self._stale.clear()
            except (TimeoutError, asyncio.InvalidStateError):
                pass  # the stream has stalled, or ended while it was idle
            finally:
                call.cancel()
            await asyncio.sleep(connection.retry_delay())

    async def _converse(self, call: Any) -> None:
        """Keep one request in flight, always for the latest text."""
        while await self._stale.wait():
            async with asyncio.timeout(self._client.deadline):
                await call.write(self.request())
                response = await call.read()
            if not isinstance(response, api.SuggestResponse):
                return
            self.error = None
            if self.show(response):
                self._stale.clear()
                self._filled.set()
                if self._on_bar:
                    self._on_bar(self)
