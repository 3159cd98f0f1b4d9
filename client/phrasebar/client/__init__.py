"""The client library. It needs only grpcio and protobuf."""

from phrasebar.client.aio import AsyncClient, AsyncKeyboard
from phrasebar.client.connection import ClientError, Tls
from phrasebar.client.field import Preferences, Slot, TextField
from phrasebar.client.history import History
from phrasebar.client.sync import Client, Keyboard

__all__ = [
    "AsyncClient",
    "AsyncKeyboard",
    "Client",
    "ClientError",
    "History",
    "Keyboard",
    "Preferences",
    "Slot",
    "TextField",
    "Tls",
]
