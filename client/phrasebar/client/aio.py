"""The client for asyncio programs. Make and use it inside one running event loop."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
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


class AsyncClient(Connection):
    """Like Client, with coroutines for all that waits."""

    def _open(
        self, credentials: grpc.ChannelCredentials | None, options: list[tuple[str, int]]
    ) -> None:
        self._channel = (
            grpc.aio.secure_channel(self.address, credentials, options)
            if credentials
            else grpc.aio.insecure_channel(self.address, options)
        )
        self.stub = SuggestionServiceStub(self._channel)
        self._keyboards: set[AsyncKeyboard] = set()
        self._sending, self._fetching = asyncio.Lock(), asyncio.Lock()
        self._closed = False
        self._sender = asyncio.create_task(self._send_often())

    def keyboard(
        self,
        on_bar: Callable[[AsyncKeyboard], None] | None = None,
        *,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
        **preferences: Any,
    ) -> AsyncKeyboard:
        """Open a text field. `on_bar` is called when new suggestions arrive."""
        preferences.setdefault("model", self.model)
        return AsyncKeyboard(self, Preferences(**preferences), on_bar, reply_to, history)

    def open_stream(self) -> Any:
        """A bare SuggestStream call, to `write` to and `read` from."""
        return self.stub.SuggestStream(metadata=self.metadata)

    async def suggest(self, text: str, **fields: Any) -> api.SuggestResponse:
        return await self._call(self.stub.Suggest, self._request(text, fields), self.deadline)

    async def report(self, outcomes: Sequence[api.Outcome]) -> Sequence[int]:
        request = api.ReportOutcomesRequest(outcomes=outcomes)
        response = await self._call(self.stub.ReportOutcomes, request, connection.REPORT_SECONDS)
        return response.statuses

    async def models(self) -> list[str]:
        response = await self._call(self.stub.ListModels, api.ListModelsRequest(), self.deadline)
        return list(response.names)

    async def flush(self, timeout: float = connection.REPORT_SECONDS) -> bool:  # noqa: ASYNC109
        give_up = time.monotonic() + timeout
        while not await self._send(linger=0) and time.monotonic() < give_up:  # noqa: ASYNC110
            await asyncio.sleep(connection.retry_delay())
        return not self.outbox

    async def close(self) -> None:
        for keyboard in list(self._keyboards):
            keyboard.close()
        await self.flush()
        self._closed = True
        self._sender.cancel()
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _call[Response](
        self, method: Callable[..., Awaitable[Response]], request: object, seconds: float
    ) -> Response:
        before = None
        while True:
            try:
                await self._authorise()
                return await method(request, timeout=seconds, metadata=self.metadata)
            except grpc.RpcError as cause:
                if not self._merits_new_token(error := self._failure(cause), before):
                    raise error from cause
                before = error

    async def _authorise(self) -> None:
        if not self._fetch_token:
            return
        async with self._fetching:
            try:
                token: Any = self.token or await asyncio.to_thread(self._fetch_token)
                self.token = await token if inspect.isawaitable(token) else token
            except Exception as error:
                raise ClientError.of_callback("token", error) from error

    async def _send_often(self) -> None:
        try:
            while True:
                await asyncio.sleep(connection.SEND_EVERY_SECONDS)
                await self._send(LINGER_SECONDS)
        except asyncio.CancelledError:
            if not self._closed:  # the event loop is ending, with this client still open
                await self.flush()
            raise

    async def _send(self, linger: float) -> bool:
        async with self._sending:
            with contextlib.suppress(ClientError):
                while batch := self.outbox.batch(linger):
                    self.outbox.settle(batch, await self.report(batch))
                return True
        return False


class AsyncKeyboard(ConnectedField):
    """Like Keyboard. Edits are plain methods, since they never wait."""

    def __init__(
        self,
        client: AsyncClient,
        preferences: Preferences,
        on_bar: Callable[[AsyncKeyboard], None] | None,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
    ) -> None:
        super().__init__(client, preferences, on_bar, reply_to, history)
        self._client = client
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
            failure = None
            try:
                await self._converse()
            except grpc.RpcError as error:
                failure = self._client._failure(error)
            except ClientError as error:
                failure = error
            except TimeoutError:
                failure = ClientError.of_silence(self._client.address)
            except asyncio.InvalidStateError:
                pass  # the stream ended while it was idle
            if failure and not self._note_failure(failure):
                self._stale.clear()
            await asyncio.sleep(connection.retry_delay())

    async def _converse(self) -> None:
        """Keep one request in flight, always for the latest text."""
        await self._client._authorise()
        call = self._client.open_stream()
        self.begin_stream()
        try:
            while await self._stale.wait():
                async with asyncio.timeout(self._client.deadline):
                    if not call.done():  # if it is, reading gives the cause
                        await call.write(self.stream_request())
                    response = await call.read()
                if not isinstance(response, api.SuggestResponse):
                    return
                self._error = None
                if self.show(response):
                    self._stale.clear()
                    self._filled.set()
                    self._announce_bar()
        finally:
            call.cancel()
