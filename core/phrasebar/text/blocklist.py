"""Words that are never offered."""

from collections.abc import Iterable, Set
from pathlib import Path

from phrasebar.text.files import read_lines
from phrasebar.text.tokens import fold, parts

DEFAULT_BLOCKLIST = Path(__file__).with_name("blocklist.txt")


def read_blocklist(path: Path | None = None) -> list[str]:
    """Read words parted by white space, commas or semicolons. `#` starts a comment."""
    lines: Iterable[str] = (
        line.partition("#")[0] for line in read_lines(path or DEFAULT_BLOCKLIST)
    )
    words = " ".join(lines).replace(",", " ").replace(";", " ").split()
    return sorted({fold(word.strip('"')) for word in words} - {""})


def is_blocked(word: str, blocked: Set[str]) -> bool:
    """Whole words only: `Scunthorpe` passes, and `darn's` goes with `darn`."""
    return word in blocked or not (word.isalpha() or blocked.isdisjoint(parts(word)))
