"""Serves the page, and joins each open tab to an AsyncKeyboard through a WebSocket.

Browsers cannot open bidirectional gRPC streams. The page sends edits and draws what comes back,
so all text handling is the client library's.
"""

import asyncio
import contextlib
import itertools
import json
import os
from collections.abc import AsyncIterator, Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from phrasebar.client.aio import AsyncClient, AsyncKeyboard

_FILES = {
    "/": ("index.html", "text/html"),
    "/keyboard.css": ("keyboard.css", "text/css"),
    "/keyboard.js": ("keyboard.js", "text/javascript"),
}
_POLICY = "default-src 'self'; img-src data:; frame-ancestors 'none'"
_REFRESH_SECONDS = 1.0


class Bridge:
    def __init__(
        self, server: str, swaps: Mapping[str, Callable[[], str]], settings: Mapping[str, Any]
    ) -> None:
        """Each of `swaps` publishes a policy, and returns a message for the page."""
        self._server, self._swaps, self._settings = server, swaps, settings
        self._hosts: tuple[str, ...] = ()

    @contextlib.asynccontextmanager
    async def listen(self, port: int) -> AsyncIterator[str]:
        """Serve on loopback, and yield the page's address."""
        async with AsyncClient(self._server, **self._settings) as self._client:
            try:
                web = await serve(self._converse, "127.0.0.1", port, process_request=self._route)
            except OSError as error:
                raise OSError(
                    f"cannot listen on 127.0.0.1:{port}: {os.strerror(error.errno or 0)}"
                ) from error
            async with web:
                port = next(iter(web.sockets)).getsockname()[1]
                self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
                yield f"http://{self._hosts[0]}/"

    def _route(self, connection: ServerConnection, request: Request) -> Response | None:
        # Another site could reach loopback through the visitor's browser, or by rebinding its name.
        hosts = request.headers.get_all("Host")
        if len(hosts) != 1 or hosts[0] not in self._hosts:
            return connection.respond(HTTPStatus.FORBIDDEN, "unknown host\n")
        path = request.path.partition("?")[0]
        if path == "/socket":
            same_origin = request.headers.get_all("Origin") == [f"http://{hosts[0]}"]
            return (
                None
                if same_origin
                else connection.respond(HTTPStatus.FORBIDDEN, "foreign origin\n")
            )
        if path not in _FILES:
            return connection.respond(HTTPStatus.NOT_FOUND, "not found\n")
        name, kind = _FILES[path]
        response = connection.respond(
            HTTPStatus.OK, Path(__file__).with_name(name).read_text("utf-8")
        )
        del response.headers["Content-Type"]
        response.headers.update(
            {"Content-Type": f"{kind}; charset=utf-8", "Content-Security-Policy": _POLICY}
        )
        return response

    async def _converse(self, socket: ServerConnection) -> None:
        changed = asyncio.Event()
        keyboard = self._client.keyboard(on_bar=lambda _: changed.set())
        extra: dict[str, Any] = {"edit": 0, "notice": "", "swaps": list(self._swaps)}

        async def send_states() -> None:
            with contextlib.suppress(ConnectionClosed):
                while True:
                    changed.clear()
                    await socket.send(json.dumps(_state(keyboard) | extra))
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(changed.wait(), _REFRESH_SECONDS)

        sender = asyncio.create_task(send_states())
        try:
            async for text in socket:
                message = json.loads(text)
                if message["do"] == "swap":
                    extra["notice"] = await asyncio.to_thread(self._swaps[message["name"]])
                else:
                    _apply(keyboard, message)
                extra["edit"] = message["edit"]
                changed.set()
        except (ValueError, LookupError, TypeError):
            await socket.close(1003, "not a keyboard message")
        except ConnectionClosed:
            pass
        finally:
            sender.cancel()
            keyboard.close()


def _apply(keyboard: AsyncKeyboard, message: dict[str, Any]) -> None:
    match message:
        case {"do": "type", "text": str(text)}:
            keyboard.type(text)
        case {"do": "backspace"}:
            keyboard.backspace()
        case {"do": "set", "before": str(before), "after": str(after)}:
            keyboard.set_text(before + after, len(before))
        case {"do": "accept", "slot": int(index), "words": list(words)}:
            # The bar may have changed while the tap was on its way.
            if (slot := keyboard.slots[index]) and slot.words[: len(words)] == words:
                keyboard.accept(index, len(words))
        case _:
            raise ValueError


def _state(keyboard: AsyncKeyboard) -> dict[str, Any]:
    runs = itertools.groupby(
        zip(keyboard.origins, keyboard.text, strict=True), lambda pair: pair[0]
    )
    return {
        "before": keyboard.text[: keyboard.cursor],
        "runs": [
            {"slot": slot, "text": "".join(letter for _, letter in run)} for slot, run in runs
        ],
        "slots": [
            slot
            and {"words": slot.words, "logPropensity": slot.log_propensity, "kept": slot.taken > 0}
            for slot in keyboard.slots
        ],
        "current": keyboard.is_current,
        "policy": keyboard.policy_version,
        "error": keyboard.error and keyboard.error.code.name,
    }
