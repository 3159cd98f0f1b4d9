"""The web keyboard: a gateway with pages and a key of its own, and the registry if it may swap."""

import asyncio
import contextlib
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import segno

from phrasebar.client import AsyncClient
from phrasebar.errors import ConfigError, PhrasebarError
from phrasebar.gateway.gateway import Gateway
from phrasebar.gateway.listener import listening
from phrasebar.gateway.site import Site
from phrasebar.server.process import stop_signal
from phrasebar.server.security.writer_tokens import mint
from phrasebar.store.names import DEFAULT_MODEL

if TYPE_CHECKING:
    from phrasebar.policy.policy import Policy

_LOOPBACK = "127.0.0.1"
# With the same port as last time, a page that is still open finds the keyboard again.
_ANY_PORT = (*range(8080, 8090), 0)
_TOKEN_SECONDS = 12 * 3600


def run_keyboard(
    server: str,
    port: int,
    redis: str | None,
    policies: Mapping[str, Policy] | None = None,
    on_ready: Callable[[str], object] = lambda _: None,
    phone: str | None = None,
    **settings: Any,
) -> None:
    """Serve until interrupted. `policies` can be swapped in, besides the presets."""
    key, swaps = secrets.token_hex(32), _swaps(redis, policies or {}) if redis else {}
    own_token = partial(mint, key, secrets.token_hex(8), _TOKEN_SECONDS)

    async def serve() -> None:
        stop = stop_signal()
        async with AsyncClient(server, **settings) as client, contextlib.AsyncExitStack() as stack:
            gateway = Gateway([client], [key], forwards_tokens=False)
            site = Site(gateway, [_LOOPBACK, "localhost"], own_token, swaps)
            bound = await _listen(stack, site, _LOOPBACK, *([port] if port else _ANY_PORT))
            if phone:  # others can reach this one, so it gives out no token and swaps nothing
                await _listen(stack, Site(gateway, [phone.lower()]), phone, bound)
                _print_link(phone, bound, mint(key, secrets.token_hex(8), _TOKEN_SECONDS))
            url = f"http://{_LOOPBACK}:{bound}/"
            print(f"The keyboard is at {url} (Ctrl-C stops it)", flush=True)
            on_ready(url)
            await stop.wait()

    asyncio.run(serve())


async def _listen(stack: contextlib.AsyncExitStack, site: Site, host: str, *ports: int) -> int:
    """On the first of the ports that is free."""
    for port in ports[:-1]:
        with contextlib.suppress(ConfigError):
            return await _listen(stack, site, host, port)
    return await stack.enter_async_context(listening(host, ports[-1], site.route, site.converse))


def _print_link(host: str, port: int, token: str) -> None:
    link = f"http://{f'[{host}]' if ':' in host else host}:{port}/#token={token}"
    segno.make(link).terminal(compact=True)
    print(f"On a phone, open {link}\nWhat is typed there crosses your network unencrypted.")


def _swaps(redis: str, policies: Mapping[str, Policy]) -> dict[str, Callable[[str], str]]:
    from phrasebar.policy.presets import PRESETS
    from phrasebar.store import models
    from phrasebar.store.connection import Store
    from phrasebar.store.registry_io import update_registry

    store = Store(redis)

    def publish(policy: Policy, model: str) -> str:
        try:
            live = update_registry(
                models.require(store.of(model or DEFAULT_MODEL)),
                lambda state: state.publishing(policy, {"source": "keyboard"}),
            ).live
        except PhrasebarError as error:
            return str(error)
        return f"Published {live}. Keep typing to see it arrive."

    return {name: partial(publish, policy) for name, policy in {**PRESETS, **policies}.items()}
