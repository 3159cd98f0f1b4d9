"""One socket's calls, passed on to the server. A socket has one stream, opened on first use."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable
from typing import Any

import grpc
from google.protobuf.message import Message
from grpc import StatusCode
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed

from phrasebar.gateway import frames
from phrasebar.gateway.metrics import Metrics
from phrasebar.v1.suggestion_pb2 import (
    ListModelsRequest,
    ReportOutcomesRequest,
    SuggestRequest,
    SuggestResponse,
)

PATIENCE_SECONDS = 5.0
# For other codes gRPC writes the message itself, and names the server's private address in it.
_WORDED_BY_SERVER = (
    StatusCode.INVALID_ARGUMENT,
    StatusCode.UNAUTHENTICATED,
    StatusCode.RESOURCE_EXHAUSTED,
)


class Relay:
    def __init__(
        self, socket: ServerConnection, stub: Any, token: str | None, metrics: Metrics
    ) -> None:
        self._socket, self._stub, self._metrics = socket, stub, metrics
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()
        self._stream: Any = None
        self._reporting: asyncio.Task[bool] | None = None

    async def suggest(self, request: SuggestRequest) -> None:
        if not await self._answer("suggest", self._ask(request)):
            self._end_stream()  # the error tells the client to send its history again

    async def report(self, request: ReportOutcomesRequest) -> None:
        """In the background, so that a bar does not wait for Redis."""
        if self._reporting:
            await self._reporting
        call = self._stub.ReportOutcomes(request, metadata=self._metadata)
        self._reporting = asyncio.create_task(self._answer("report", call))

    async def list_models(self, request: ListModelsRequest) -> None:
        await self._answer("models", self._stub.ListModels(request, metadata=self._metadata))

    async def aclose(self) -> None:
        """A closing tab's last report is seen through."""
        self._end_stream()
        if self._reporting:
            await self._reporting

    async def _ask(self, request: SuggestRequest) -> SuggestResponse:
        stream = self._stream = self._stream or self._stub.SuggestStream(metadata=self._metadata)
        with contextlib.suppress(
            asyncio.InvalidStateError
        ):  # it has ended: reading gives the cause
            await stream.write(request)
        if not isinstance(response := await stream.read(), SuggestResponse):
            raise ConnectionError
        return response

    async def _answer(self, call: str, pending: Awaitable[Message]) -> bool:
        started, code, message = time.monotonic(), StatusCode.OK, "the server is unavailable"
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                response = await pending
        except grpc.aio.AioRpcError as error:
            code = error.code()
            message = str(error.details()) if code in _WORDED_BY_SERVER else message
        except TimeoutError:
            code, message = StatusCode.DEADLINE_EXCEEDED, "the server did not answer in time"
        except ConnectionError:
            code = StatusCode.UNAVAILABLE
        seconds, is_ok = time.monotonic() - started, code == StatusCode.OK
        with contextlib.suppress(ConnectionClosed):
            await self._socket.send(
                frames.response(call, response) if is_ok else frames.error(code, message, call)
            )
        self._metrics.calls.labels(call, code.name).observe(seconds)
        return is_ok

    def _end_stream(self) -> None:
        if self._stream:
            self._stream.cancel()
        self._stream = None
