"""Who may connect, and how much they may send."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Sequence
from http import HTTPStatus

from grpc import StatusCode
from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from phrasebar.client import AsyncClient
from phrasebar.errors import TokenError
from phrasebar.gateway import frames
from phrasebar.gateway.config import Config
from phrasebar.gateway.frames import RefusalError
from phrasebar.gateway.metrics import Metrics
from phrasebar.gateway.relay import PATIENCE_SECONDS, Relay
from phrasebar.server import limits
from phrasebar.server.security import writer_tokens
from phrasebar.server.security.authentication import check_unexpired
from phrasebar.server.security.writer_tokens import WriterToken
from phrasebar.v1.suggestion_pb2 import ListModelsRequest, SuggestRequest

_CHARACTERS_PER_REQUEST = 4096  # a longer frame counts as several against the rate
_OUTCOMES_PER_REQUEST = 10

log = logging.getLogger(__name__)


class Gateway:
    def __init__(
        self,
        clients: Sequence[AsyncClient],
        writer_keys: Sequence[str],
        *,
        writer_rate: float = Config.writer_rate,
        max_connections: int = Config.max_connections,
        forwards_tokens: bool = True,
    ) -> None:
        """The server is shown each writer's token or, without `forwards_tokens`, the client's."""
        self._clients, self._writer_keys = itertools.cycle(clients), writer_keys
        self._forwards_tokens = forwards_tokens
        self._rate = limits.RateLimit(writer_rate)
        self._seats = limits.Seats(max_connections, "connections")
        self.metrics = Metrics()
        self.metrics.connections.set_function(lambda: self._seats.taken)

    def route(
        self, socket: ServerConnection, request: Request, origins: Sequence[str]
    ) -> Response | None:
        """None lets the socket open. Programs other than browsers need send no origin."""
        if request.path == "/healthz":
            return socket.respond(HTTPStatus.OK, "ok\n")
        if not set(request.headers.get_all("Origin")) <= set(origins):
            self.metrics.refusals.labels("origin").inc()
            return socket.respond(HTTPStatus.FORBIDDEN, "this origin is not allowed\n")
        return None

    async def converse(self, socket: ServerConnection) -> None:
        try:
            try:
                await self._converse(socket)
            except TokenError as error:
                raise RefusalError("token", StatusCode.UNAUTHENTICATED, str(error)) from None
            except limits.ShedError as error:
                code = StatusCode.RESOURCE_EXHAUSTED
                raise RefusalError("connections", code, str(error)) from None
        except RefusalError as refusal:
            self.metrics.refusals.labels(refusal.reason).inc()
            with contextlib.suppress(ConnectionClosed):
                await socket.send(frames.error(refusal.code, str(refusal)))
            await socket.close(CloseCode.POLICY_VIOLATION, refusal.code.name)
        except ConnectionClosed as closed:
            if closed.sent and closed.sent.code == CloseCode.MESSAGE_TOO_BIG:
                self.metrics.refusals.labels("size").inc()
        except Exception as error:  # its message could quote typed text; its type cannot
            log.error("a connection failed", extra={"error": type(error).__name__})
            await socket.close(CloseCode.INTERNAL_ERROR)

    async def _converse(self, socket: ServerConnection) -> None:
        try:
            token = frames.read_token(await asyncio.wait_for(socket.recv(), PATIENCE_SECONDS))
        except TimeoutError:
            raise TokenError("no token came in time") from None
        if not (token.isascii() and token.count(".") == 2):
            raise TokenError("only writer tokens are taken here")
        writer = writer_tokens.verify(self._writer_keys, token)
        self._charge(writer, 1)
        client = next(self._clients)
        shown = token if self._forwards_tokens else client.token
        with self._seats.take(writer.writer_id):
            async with contextlib.aclosing(
                Relay(socket, client.stub, shown, self.metrics)
            ) as relay:
                socket.protocol.max_message_size = limits.MAX_MESSAGE_BYTES
                await socket.send('{"ready": {}}')
                async for frame in socket:
                    await self._pass_on(frame, writer, relay)

    async def _pass_on(self, frame: str | bytes, writer: WriterToken, relay: Relay) -> None:
        check_unexpired(writer)
        self._charge(writer, 1 + len(frame) // _CHARACTERS_PER_REQUEST)
        request = frames.read_request(frame)
        if isinstance(request, SuggestRequest):
            request.writer_id = writer.writer_id  # even for a server that checks no tokens
            await relay.suggest(request)
        elif isinstance(request, ListModelsRequest):
            await relay.list_models(request)
        else:
            self._charge(writer, len(request.outcomes) // _OUTCOMES_PER_REQUEST)
            await relay.report(request)

    def _charge(self, writer: WriterToken, requests: int) -> None:
        if not self._rate.admits(writer.writer_id, time.monotonic(), writer.rate, requests):
            message = "this writer is over the rate limit"
            raise RefusalError("rate", StatusCode.RESOURCE_EXHAUSTED, message)
