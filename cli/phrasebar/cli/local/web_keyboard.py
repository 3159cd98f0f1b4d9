"""Joining the web keyboard to a server, and to the registry if it may swap policies."""

import asyncio
import contextlib
import signal
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from phrasebar.client.web.bridge import Bridge
from phrasebar.errors import PhrasebarError

if TYPE_CHECKING:
    from phrasebar.policy.policy import Policy


def run_keyboard(
    server: str,
    port: int,
    redis: str | None,
    policies: Mapping[str, "Policy"] | None = None,
    on_ready: Callable[[str], object] = lambda _: None,
    **settings: Any,
) -> None:
    """Serve until interrupted. `policies` can be swapped in, besides the presets."""

    async def serve() -> None:
        stop = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        swaps = _swaps(redis, policies or {}) if redis else {}
        async with Bridge(server, swaps, settings).listen(port) as url:
            print(f"The keyboard is at {url} (Ctrl-C stops it)", flush=True)
            on_ready(url)
            await stop.wait()

    with contextlib.suppress(KeyboardInterrupt):
        asyncio.run(serve())


def _swaps(redis: str, policies: Mapping[str, "Policy"]) -> dict[str, Callable[[], str]]:
    from phrasebar.policy.presets import PRESETS
    from phrasebar.store.connection import Store
    from phrasebar.store.registry_io import update_registry

    store = Store(redis)

    def publish(policy: "Policy") -> str:
        try:
            live = update_registry(
                store, lambda state: state.publishing(policy, {"source": "keyboard"})
            ).live
        except PhrasebarError as error:
            return str(error)
        return f"Published {live}. Keep typing to see it arrive."

    return {name: partial(publish, policy) for name, policy in {**PRESETS, **policies}.items()}
