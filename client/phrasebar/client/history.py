"""A writer's own recent messages, from which the server learns their habits."""

import json
import re
import tempfile
import threading
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from phrasebar.client.characters import is_in_word, sendable

MOST_MESSAGES, MOST_CHARACTERS = 1000, 100_000  # half of what the server takes
_FORMAT = 1
_CHUNK = re.compile(r"\S+")


class History:
    """The newest messages, oldest first. Several fields, on any threads, may share one."""

    def __init__(self, messages: Iterable[str] = ()) -> None:
        if isinstance(messages, str):
            raise TypeError("a history is a list of messages, not one string")
        self._lock = threading.Lock()
        self._messages = _newest(messages)

    @property
    def messages(self) -> tuple[str, ...]:
        """The same object until something changes, so a keystroke need not compare them."""
        return self._messages

    def add(self, message: str) -> None:
        with self._lock:
            self._messages = _newest([*self._messages, message])

    def forget(self, word: str) -> None:
        """Cut each message in two at the word, so that its neighbours do not become a pair."""
        with self._lock:
            messages: Iterable[str] = self._messages
            for part in _fold(word).split():
                messages = [piece for message in messages for piece in _split(message, part)]
            self._messages = _newest(messages)

    def clear(self) -> None:
        with self._lock:
            self._messages = ()

    def save(self, path: Path | str) -> None:
        """Replace the file whole, with one that only its owner can read."""
        path = Path(path)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            (draft := Path(folder, "history")).touch(0o600)
            draft.write_text(json.dumps({"format": _FORMAT, "messages": self._messages}))
            draft.replace(path)

    @classmethod
    def load(cls, path: Path | str) -> Self:
        """A file that does not exist yet is an empty history."""
        try:
            saved = json.loads(Path(path).read_bytes())
        except FileNotFoundError:
            return cls()
        except ValueError:
            saved = None
        match saved:
            case {"format": int(version)} if version > _FORMAT:
                raise ValueError(f"{path} was saved by a later release")
            case {"messages": list(messages)} if all(isinstance(m, str) for m in messages):
                return cls(messages)
        raise ValueError(f"{path} is not a saved history")


def as_history(messages: History | Iterable[str] | None) -> History:
    return messages if isinstance(messages, History) else History(messages or ())


def _newest(messages: Iterable[str]) -> tuple[str, ...]:
    kept: list[str] = []
    room = MOST_CHARACTERS
    for message in filter(None, map(str.strip, reversed(list(messages)))):
        if len(message) > MOST_CHARACTERS:  # its end, from the start of a word
            message = re.sub(r"^\S*\s*", "", message[-MOST_CHARACTERS - 1 :])
        room -= len(message)
        if room < 0 or len(kept) == MOST_MESSAGES:
            break
        kept += [sendable(message)] if message else []
    return tuple(reversed(kept))


def _fold(text: str) -> str:
    return unicodedata.normalize("NFC", text.lower().upper()).replace("’", "'")


def _split(message: str, word: str) -> list[str]:
    """What clings to the word goes with it, as in "Anneke's,"."""
    if word not in _fold(message):
        return [message]
    pieces, start = [], 0
    for chunk in _CHUNK.finditer(message):
        if _holds(_fold(chunk[0]), word):
            pieces.append(message[start : chunk.start()])
            start = chunk.end()
    return [*pieces, message[start:]]


def _holds(chunk: str, word: str) -> bool:
    """Whether the word is there, and not only as part of a longer one."""
    padded = f" {chunk} "
    return any(
        not (_join(padded[found.start() - 1], word[0]) or _join(word[-1], padded[found.end()]))
        for found in re.finditer(re.escape(word), padded)
    )


def _join(*sides: str) -> bool:
    """In scripts without case, words take particles, or have no spaces between them."""
    return all(is_in_word(side) and unicodedata.category(side) != "Lo" for side in sides)
