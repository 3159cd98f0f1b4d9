"""A text field and its bar, with no I/O: what each key, tap and response does to them."""

import os
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from phrasebar.client.characters import builds_on, continues_word, last_grapheme, sendable
from phrasebar.client.history import History, as_history
from phrasebar.client.outbox import Outbox
from phrasebar.client.outcomes import OutcomeTracker, ShownBar
from phrasebar.client.spacing import DEAD_KEYS, needs_space
from phrasebar.v1 import suggestion_pb2 as api

_WINDOW_BEFORE, _WINDOW_AFTER, WINDOW_OF_REPLY = 1000, 100, 1000  # all that the server reads
_MOST_PASSED_OVER = 96
_TYPED = 255


@dataclass(frozen=True)
class Preferences:
    count: int = 3
    max_words: int = 6
    privacy: api.Privacy.ValueType = api.PRIVACY_UNSPECIFIED
    blocked_words: Sequence[str] = ()
    personal_words: Sequence[str] = ()
    model: str = ""


class Slot(NamedTuple):
    """A phrase on offer, of which `taken` words have been accepted already."""

    suggestion: api.Suggestion
    bar: ShownBar
    taken: int = 0

    @property
    def words(self) -> list[str]:
        """The words still on offer."""
        return self.suggestion.words[self.taken :]

    @property
    def log_propensity(self) -> float:
        return sum(self.suggestion.log_propensities[self.taken :])


class _Acceptance(NamedTuple):
    start: int
    deleted_before: str
    deleted_after: str
    slot: Slot
    owes_space: bool


def _shared_start(one: str, other: str) -> int:
    return len(os.path.commonprefix([one, other]))  # noqa: RUF071 - these are not paths


class TextField:
    """Read `text`, `cursor` (in code points) and `slots`; change them only through the methods."""

    def __init__(
        self,
        outbox: Outbox,
        writer_id: str,
        preferences: Preferences,
        reply_to: str = "",
        history: History | Iterable[str] | None = None,
    ) -> None:
        self.text, self.cursor = "", 0
        self.slots: list[Slot | None] = [None] * preferences.count
        self.policy_version = ""
        self.preferences = preferences
        self.history = as_history(history)
        self._history_on_stream: tuple[str, ...] = ()
        self._reply_to = sendable(reply_to[-WINDOW_OF_REPLY:])
        self._writer_id = writer_id
        self._outcomes = OutcomeTracker(outbox)
        self._lock = threading.RLock()
        self._edits = 0
        self._asked = self._answered = -1  # the number of edits at the last request, and last bar
        self._dead_key: int | None = None  # where one was typed while a word's space was owed
        self._passed_over: list[str] = []
        self._accepted: list[_Acceptance] = []  # since the last edit of another kind
        self._origins = bytearray()  # for each character, the slot that it came from
        self._left_out_words = False  # the last request could not hold all the preferences

    @property
    def is_current(self) -> bool:
        """Whether the bar answers the text as it is now."""
        return self._answered == self._edits

    @property
    def origins(self) -> list[int | None]:
        """For each character, the slot that it was accepted from, or None if it was typed."""
        return [None if origin == _TYPED else origin for origin in self._origins]

    @property
    def reply_to(self) -> str:
        """The end of the text being answered. Setting it asks for a new bar."""
        return self._reply_to

    @reply_to.setter
    def reply_to(self, text: str) -> None:
        with self._lock:
            if (end := sendable(text[-WINDOW_OF_REPLY:])) != self._reply_to:
                self._reply_to = end
                self._edited(next((slot for slot in self.slots if slot and slot.taken), None))

    @property
    def model(self) -> str:
        """Its name, or empty for the default. Setting it asks for a new bar, and keeps the text."""
        return self.preferences.model

    @model.setter
    def model(self, name: str) -> None:
        with self._lock:
            if name != self.model:
                self.preferences = replace(self.preferences, model=name)
                self._outcomes.abandon_episode()  # or one model's bars would answer for another's
                self._passed_over = []
                self._edited(None)

    def type(self, text: str) -> None:
        """Insert at the cursor. A word typed straight after an accepted one gets its space."""
        with self._lock:
            at, owed = self.cursor, self._accepted and self._accepted[-1].owes_space
            space = " " if owed and needs_space(self._before, text) else ""
            self._replace(at, at, space + text, _TYPED)
            self._note_typing(text, len(text))
            self._dead_key = at if owed and text in DEAD_KEYS else None

    def backspace(self) -> None:
        """Undo the last acceptance if nothing came after it; otherwise delete one character."""
        with self._lock:
            self._outcomes.abandon_episode()
            if self._accepted:
                self._undo(self._accepted.pop())
            elif self.cursor:
                recent = self.text[max(self.cursor - 32, 0) : self.cursor]
                self._replace(self.cursor - len(last_grapheme(recent)), self.cursor, "", _TYPED)
                self._restart()

    def set_text(self, text: str, cursor: int | None = None) -> None:
        """Follow a field that something else edits: a paste, a cursor move, or plain typing.

        The space after an accepted word is added here too, so read `text` and `cursor` back.
        """
        cursor = len(text) if cursor is None else cursor
        if not 0 <= cursor <= len(text):
            raise ValueError("the cursor is outside the text")
        with self._lock:
            if (text, cursor) == (self.text, self.cursor):
                return
            at, typed = self.cursor, text[self.cursor : cursor]
            is_inserted = typed and text == self.text[:at] + typed + self.text[at:]
            if is_inserted and (len(typed) == 1 or self._accepted):
                self.type(typed)
                return
            built = text[at - 1 : cursor]
            is_rebuilt = at and text == self.text[: at - 1] + built + self.text[at:]
            if is_rebuilt and not self._accepted and builds_on(self.text[at - 1], built):
                self._replace(at - 1, at, built, _TYPED)
                self._note_typing(built, len(built) - 1)
                return
            if (
                (key := self._dead_key)
                and text[:key] == self.text[:key]
                and text[key : key + 1].isalpha()
            ):
                text, cursor = f"{text[:key]} {text[key:]}", cursor + (cursor > key)
            start = _shared_start(self.text, text)
            tail = _shared_start(self.text[start:][::-1], text[start:][::-1])
            self._replace(start, len(self.text) - tail, text[start : len(text) - tail], _TYPED)
            self.cursor = cursor
            self._outcomes.abandon_episode()
            self._restart()

    def accept(self, slot: int, words: int = 1) -> bool:
        """Take the next `words` of a slot in one gesture. Return False if it is empty."""
        with self._lock:
            offer = self.slots[slot]
            if offer is None or words < 1:
                return False
            suggestion, first = offer.suggestion, offer.taken == 0
            taken = min(offer.taken + words, len(suggestion.words))
            before, after = (
                (suggestion.delete_before, suggestion.delete_after) if first else ("", "")
            )
            start = self.cursor - len(before)
            joins = suggestion.joins_next[offer.taken : taken]
            self._accepted.append(_Acceptance(start, before, after, offer, not any(joins[-1:])))
            inserted = "".join(suggestion.insertions[offer.taken : taken])
            self._replace(start, self.cursor + len(after), inserted, slot)
            self._outcomes.credit(offer.bar, slot, taken)
            gained = sum(len(word) + 1 for word in offer.words[:words]) - sum(joins) - len(before)
            self._outcomes.keystroke(gained, ends_word=True)
            self._passed_over = []
            self._edited(offer._replace(taken=taken) if taken < len(suggestion.words) else None)
            return True

    def end_message(self) -> str:
        """The text was sent: add it to the history unless the field is private, and empty it."""
        with self._lock:
            text = self.text
            if self.preferences.privacy == api.PRIVACY_UNSPECIFIED:
                self.history.add(text)
            self._replace(0, len(text), "", _TYPED)
            self._outcomes.abandon_episode()
            self._restart()
            return text

    def forget(self, word: str) -> None:
        """Take a word out of the history, and ask for a new bar."""
        with self._lock:
            self.history.forget(word)
            self._edited(None)

    def request(self) -> api.SuggestRequest:
        """The request for the text as it is now, without the history."""
        with self._lock:
            preferences = self.preferences
            request = api.SuggestRequest(request_id=str(self._edits), privacy=preferences.privacy)
            request.model = sendable(preferences.model)
            if preferences.privacy == api.PRIVACY_SECRET:
                return request  # a password does not leave the device
            after = self.text[self.cursor : self.cursor + _WINDOW_AFTER]
            request.text_before_cursor = sendable(self._before)
            request.text_after_cursor = sendable(after)
            request.reply_to = self._reply_to
            request.count, request.max_words = preferences.count, preferences.max_words
            request.writer_id, request.word_finished = self._writer_id, bool(self._accepted)
            self._left_out_words = False
            for name in ("blocked_words", "personal_words"):
                words, sent = getattr(preferences, name), getattr(request, name)
                try:
                    sent.extend(words)
                except UnicodeError:
                    sent[:] = [word for word in words if word == sendable(word)]
                    self._left_out_words = True
            request.passed_over_words.extend(self._passed_over)
            for index, slot in enumerate(self.slots):
                if slot and slot.taken:
                    request.continuing.slot, request.continuing.next_word = index, slot.words[0]
            return request

    def begin_stream(self) -> None:
        """A new stream knows no history."""
        self._history_on_stream = ()

    def stream_request(self) -> api.SuggestRequest:
        """The request, with the history if the stream does not hold it yet."""
        with self._lock:
            request, messages = self.request(), self.history.messages
            self._asked = self._edits
            if messages is not self._history_on_stream and request.privacy != api.PRIVACY_SECRET:
                request.history.extend(messages or [""])
                self._history_on_stream = messages
            return request

    def show(self, response: api.SuggestResponse) -> bool:
        """Fill the bar, unless an edit has overtaken the response. Such a bar is never reported."""
        with self._lock:
            if response.request_id != str(self._edits) or self.is_current:
                return False
            self._answered = self._edits
            self.policy_version = response.policy_version or self.policy_version
            bar = self._outcomes.show(
                response.ticket, sum(len(s.words) for s in response.suggestions)
            )
            slots = self.slots.copy()
            for suggestion in response.suggestions:
                slots[suggestion.slot] = Slot(suggestion, bar)
            self.slots = slots
            return True

    @property
    def _before(self) -> str:
        return self.text[max(self.cursor - _WINDOW_BEFORE, 0) : self.cursor]

    def _note_typing(self, text: str, gained: int) -> None:
        in_word = continues_word(text)
        self._outcomes.keystroke(gained, ends_word=not in_word)
        offered = [slot.words[0] for slot in self.slots if slot]
        self._restart((self._passed_over + offered)[-_MOST_PASSED_OVER:] if in_word else [])

    def _restart(self, passed_over: Sequence[str] = ()) -> None:
        self._passed_over, self._accepted = list(passed_over), []
        self._edited(None)

    def _undo(self, undo: _Acceptance) -> None:
        slot = undo.slot
        self._replace(undo.start, self.cursor, undo.deleted_before + undo.deleted_after, _TYPED)
        self.cursor -= len(undo.deleted_after)
        self._outcomes.credit(slot.bar, slot.suggestion.slot, slot.taken)
        self._passed_over = [] if slot.taken else slot.words[:1]
        self._edited(slot if slot.taken else None)

    def _replace(self, start: int, end: int, text: str, origin: int) -> None:
        self.text = self.text[:start] + text + self.text[end:]
        self._origins[start:end] = bytes([origin]) * len(text)
        self.cursor = start + len(text)

    def _edited(self, kept: Slot | None) -> None:
        """Empty the bar, whose deletions no longer fit, except for a phrase in progress."""
        self._edits, self._dead_key = self._edits + 1, None
        self.slots = [
            kept if kept and kept.suggestion.slot == i else None for i in range(len(self.slots))
        ]
        self._on_edit()

    def _on_edit(self) -> None:
        """Keyboards ask for a new bar here."""
