"""What the two keyboards share: a text field that is tied to a connection, and its error."""

from collections.abc import Callable, Iterable
from typing import Any

import grpc

from phrasebar.client.connection import ClientError, Connection
from phrasebar.client.field import Preferences, TextField
from phrasebar.client.history import History


class ConnectedField(TextField):
    def __init__(
        self,
        client: Connection,
        preferences: Preferences,
        on_bar: Callable[[Any], None] | None,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
    ) -> None:
        super().__init__(client.outbox, client.writer_id, preferences, reply_to, history)
        self._connection, self._on_bar = client, on_bar
        self._error: ClientError | None = None

    @property
    def error(self) -> ClientError | None:
        """What went wrong with the latest bar, if anything did."""
        if not self._error and self._left_out_words:
            return ClientError.of_text("a personal or blocked word, which was left out,")
        return self._error

    def _note_failure(self, error: ClientError) -> bool:
        """Return whether to ask again without waiting for an edit."""
        before, self._error = self._error, error
        if error.code == grpc.StatusCode.INVALID_ARGUMENT:
            return 0 <= self._asked < self._edits  # an edit since then may have put it right
        return not error.is_final or self._connection._merits_new_token(error, before)

    def _announce_bar(self) -> None:
        try:
            if self._on_bar:
                self._on_bar(self)
        except Exception as error:
            self._error = ClientError.of_callback("on_bar", error)
