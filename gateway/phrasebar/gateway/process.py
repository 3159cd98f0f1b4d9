"""`phrasebar gateway`, from its first socket to the end of its drain."""

import contextlib
import gc
import logging
import resource
from functools import partial
from typing import Any

import prometheus_client
import uvloop

from phrasebar.client import AsyncClient
from phrasebar.errors import ConfigError
from phrasebar.gateway.config import Config, as_origin
from phrasebar.gateway.gateway import Gateway
from phrasebar.gateway.listener import listening
from phrasebar.server.config import split_address
from phrasebar.server.process import stop_signal, tls_context
from phrasebar.server.security.keys import read_secrets
from phrasebar.server.security.writer_tokens import SHORTEST_KEY

_CHANNELS = 16  # a connection sticks to one server process, so several spread the load

log = logging.getLogger(__name__)


def run_gateway(config: Config, server: str, **settings: Any) -> None:
    """Serve until SIGTERM or SIGINT. `settings` are those of a client."""
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 1 << 20), most_files))
    prometheus_client.disable_created_metrics()  # type: ignore[no-untyped-call]
    gc.freeze()
    gc.set_threshold(20_000)  # a full collection walks every open socket, stalling keystrokes
    uvloop.run(_serve(config, server, settings))


async def _serve(config: Config, server: str, settings: dict[str, Any]) -> None:
    keys = read_secrets(config.writer_key_file, SHORTEST_KEY)
    cert, key = config.tls_cert, config.tls_key
    tls = tls_context(cert, key) if cert and key else None
    stop = stop_signal()
    origins = [as_origin(site) for site in config.origins]
    async with contextlib.AsyncExitStack() as stack:
        clients = [
            await stack.enter_async_context(AsyncClient(server, **settings))
            for _ in range(_CHANNELS)
        ]
        gateway = Gateway(
            clients, keys, writer_rate=config.writer_rate, max_connections=config.max_connections
        )
        route = partial(gateway.route, origins=origins)
        listener = listening(*split_address(config.listen), route, gateway.converse, tls)
        own_port = await stack.enter_async_context(listener)
        host, port = split_address(config.metrics)
        try:
            page, _ = prometheus_client.start_http_server(port, host, gateway.metrics.registry)
        except OSError as error:
            raise ConfigError(f"cannot listen on {config.metrics}: {error.strerror}") from error
        bound = {
            "listen": f"{config.listen.rpartition(':')[0]}:{own_port}",
            "metrics": f"{config.metrics.rpartition(':')[0]}:{page.server_port}",
        }
        log.info("serving", extra=bound | {"server": server, "origins": origins})
        await stop.wait()
        log.info("draining")
