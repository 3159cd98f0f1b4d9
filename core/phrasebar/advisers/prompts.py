"""What a network reads before a word."""

import re
import zlib
from typing import NamedTuple

from phrasebar.text.cursor import Cursor

# Short of the cursor's window by more than a word, so that a word's keystrokes share one prompt.
_LONGEST, _SHORTEST = 900, 250
_SPACE = re.compile(r"\s")


class Prompt(NamedTuple):
    owner: str
    recent: str
    lead: str  # the space before the word, which belongs to its first token
    model: str  # the name of the one whose words are to be advised

    @classmethod
    def of(cls, owner: str, reply_to: str, cursor: Cursor, model: str = "") -> Prompt:
        text = f"{reply_to}\n{cursor.earlier}" if reply_to else cursor.earlier
        recent = text.rstrip(" ")
        return cls(owner, recent[-_LONGEST:], cursor.lead if recent == text else " ", model)

    @property
    def text(self) -> str:
        """A long text is cut where its own content says, at the space with the least hash.

        A window that slid with the cursor would have to be read anew for each word.
        """
        recent = self.recent
        if len(recent) < _LONGEST:
            return recent
        spaces = (space.start() for space in _SPACE.finditer(recent, 0, _LONGEST - _SHORTEST))
        return recent[
            min(spaces, key=lambda at: zlib.crc32(recent[at : at + 24].encode()), default=0) :
        ]
