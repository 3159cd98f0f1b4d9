"""The web keyboard's pages, served beside a gateway on one address."""

import asyncio
import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from http import HTTPStatus
from importlib import resources

from websockets.asyncio.server import ServerConnection
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from phrasebar.gateway.gateway import Gateway

_CLIENT = resources.files("phrasebar.js")
_FOLDERS = {
    "/": resources.files("phrasebar.gateway.pages"),
    "/client/": _CLIENT,
    "/client/page/": _CLIENT / "page",
}
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript"}
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Site:
    def __init__(
        self,
        gateway: Gateway,
        names: Sequence[str],
        mint: Callable[[], str] | None = None,
        swaps: Mapping[str, Callable[[str], str]] | None = None,
    ) -> None:
        """With `mint`, any visitor is given a token. Each of `swaps` publishes to a model."""
        self._gateway, self._names, self._mint, self._swaps = gateway, names, mint, swaps or {}
        self._files = {
            prefix + file.name: file
            for prefix, folder in _FOLDERS.items()
            for file in folder.iterdir()
            if file.name.rpartition(".")[2] in _TYPES
        }
        self._files["/"] = self._files["/index.html"]

    def route(self, socket: ServerConnection, request: Request) -> Response | None:
        # Another site could reach loopback through the visitor's browser, by rebinding its name.
        hosts = request.headers.get_all("Host")
        if len(hosts) != 1 or _name_in(hosts[0]) not in self._names:
            return socket.respond(HTTPStatus.FORBIDDEN, "unknown host\n")
        path, own = request.path.partition("?")[0], [f"http://{hosts[0]}"]
        if path == "/swap" and not (self._swaps and request.headers.get_all("Origin") == own):
            return socket.respond(HTTPStatus.FORBIDDEN, "policies cannot be swapped from here\n")
        if path in ("/socket", "/swap", "/healthz"):
            return self._gateway.route(socket, request, own)
        if path == "/session":
            session = {"token": self._mint and self._mint(), "swaps": list(self._swaps)}
            return _page(socket, json.dumps(session), "application/json")
        if file := self._files.get(path):
            return _page(socket, file.read_text("utf-8"), _TYPES[file.name.rpartition(".")[2]])
        return socket.respond(HTTPStatus.NOT_FOUND, "not found\n")

    async def converse(self, socket: ServerConnection) -> None:
        if not (socket.request and socket.request.path == "/swap"):
            await self._gateway.converse(socket)
            return
        with contextlib.suppress(ConnectionClosed):
            policy, _, model = str(await socket.recv()).partition(" ")
            swap = self._swaps.get(policy, lambda _: "There is no such policy.")
            await socket.send(await asyncio.to_thread(swap, model))


def _name_in(host: str) -> str:
    name, _, port = host.rpartition(":")
    return (name if port.isdecimal() else host).strip("[]").lower()


def _page(socket: ServerConnection, text: str, kind: str) -> Response:
    response = socket.respond(HTTPStatus.OK, text)
    del response.headers["Content-Type"]
    response.headers.update({"Content-Type": f"{kind}; charset=utf-8"} | _HEADERS)
    return response
