"""The client library. It imports neither numpy nor numba."""

from phrasebar.client.aio import AsyncClient, AsyncKeyboard
from phrasebar.client.connection import ClientError, Tls
from phrasebar.client.field import Preferences, Slot, TextField
from phrasebar.client.sync import Client, Keyboard

__all__ = [
    "AsyncClient",
    "AsyncKeyboard",
    "Client",
    "ClientError",
    "Keyboard",
    "Preferences",
    "Slot",
    "TextField",
    "Tls",
]
