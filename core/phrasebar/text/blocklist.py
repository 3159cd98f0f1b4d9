"""Words that are never offered."""

import functools
import re
from collections.abc import Iterable, Set
from pathlib import Path

from phrasebar.text.files import read_lines
from phrasebar.text.tokens import parts, spelling

DEFAULT_BLOCKLIST = Path(__file__).with_name("blocklist.txt")
_RUN = re.compile(r"(.)\1+")


def read_blocklist(path: Path | None = None) -> list[str]:
    """Read words parted by white space, commas or semicolons. `#` starts a comment.

    They keep their case, since their lower case depends on the model's language.
    """
    lines: Iterable[str] = (
        line.partition("#")[0] for line in read_lines(path or DEFAULT_BLOCKLIST)
    )
    words = " ".join(lines).replace(",", " ").replace(";", " ").split()
    return sorted({spelling(word.strip('"')) for word in words} - {""})


def is_blocked(word: str, blocked: Set[str]) -> bool:
    """Whole words only: `Scunthorpe` passes, and `darn's` goes with `darn`."""
    return word in blocked or not (word.isalpha() or blocked.isdisjoint(parts(word)))


def resembles_blocked(word: str, blocked: Set[str]) -> bool:
    """A stricter test, for words that no model has vetted: is a blocked word anywhere in it?"""
    squeezed = _squeezed(word)
    return is_blocked(word, blocked) or any(
        part in squeezed if len(part) > 3 else part == squeezed for part in map(_squeezed, blocked)
    )


@functools.lru_cache(maxsize=4096)
def _squeezed(word: str) -> str:
    return _RUN.sub(r"\1", word)
