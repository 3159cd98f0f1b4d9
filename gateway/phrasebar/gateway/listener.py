"""A listening socket, from its binding to the end of its drain."""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator, Awaitable, Callable

from websockets.asyncio.server import Server, ServerConnection, broadcast, serve
from websockets.frames import CloseCode
from websockets.http11 import Request, Response

from phrasebar.errors import ConfigError
from phrasebar.gateway.relay import PATIENCE_SECONDS

_LONGEST_TOKEN_FRAME = 8192
_DRAIN_SECONDS = 1.0

# Strangers can make the library log at will, and its lines could quote what they sent.
_UNHEARD = logging.getLogger(__name__)
_UNHEARD.disabled = True


@contextlib.asynccontextmanager
async def listening(
    host: str,
    port: int,
    route: Callable[[ServerConnection, Request], Response | None],
    converse: Callable[[ServerConnection], Awaitable[None]],
    tls: ssl.SSLContext | None = None,
) -> AsyncIterator[int]:
    """Yield the port."""
    try:
        server = await serve(
            converse,
            host,
            port,
            process_request=route,
            ssl=tls,
            backlog=1024,
            open_timeout=PATIENCE_SECONDS,
            close_timeout=_DRAIN_SECONDS,
            max_size=_LONGEST_TOKEN_FRAME,  # until the token is checked
            max_queue=2,
            compression=None,  # its buffers would be most of an idle socket's memory
            server_header=None,
            logger=_UNHEARD,
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigError(f"cannot listen on {host}:{port}: {cause}") from error
    try:
        yield next(iter(server.sockets)).getsockname()[1]
    finally:
        await _drain(server)


async def _drain(server: Server) -> None:
    """Clients get a moment to send their last outcomes."""
    server.close(close_connections=False)
    broadcast(server.connections, '{"draining": {}}')
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(server.wait_closed(), _DRAIN_SECONDS)
    await asyncio.gather(*(socket.close(CloseCode.GOING_AWAY) for socket in server.connections))
    await server.wait_closed()
