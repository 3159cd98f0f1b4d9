"""What the processes of a server and of a gateway both need."""

import asyncio
import signal
import ssl
from pathlib import Path

from phrasebar.errors import ConfigError


def stop_signal() -> asyncio.Event:
    stop = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    return stop


def tls_context(cert: Path, key: Path, client_ca: Path | None = None) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.num_tickets = 0  # no other replica knows them, and they can hang threaded clients
    try:
        context.load_cert_chain(cert, key, password="")
        if client_ca:
            context.load_verify_locations(client_ca)
    except OSError as error:
        files = " and ".join(str(file) for file in (cert, key, client_ca) if file)
        raise ConfigError(f"{files} are not a matching PEM set: {error}") from error
    return context
