"""Lines and table rows from files as people save them."""

import csv
import gzip
import io
import itertools
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import IO

from phrasebar.errors import CorpusError

STANDARD_INPUT = Path("-")
DEFAULT_ENCODING = "utf-8"
LONGEST_LINE = 1 << 26
_BLOCK = 1 << 16
_HEADER_SEARCH_LINES = 20

Opener = Callable[[Path], IO[bytes]]


def open_bytes(path: Path) -> IO[bytes]:
    return path.open("rb")


def read_lines(
    path: Path, encoding: str = DEFAULT_ENCODING, opener: Opener = open_bytes
) -> Iterator[str]:
    """The lines of a plain or gzipped file, or of standard input for `-`."""
    return itertools.chain.from_iterable(map(io.StringIO, read_blocks(path, encoding, opener)))


def read_blocks(
    path: Path, encoding: str = DEFAULT_ENCODING, opener: Opener = open_bytes
) -> Iterator[str]:
    """Yield the same text, many whole lines at a time."""
    try:
        with ExitStack() as stack:
            source = sys.stdin.buffer if path == STANDARD_INPUT else opener(path)
            raw = stack.enter_context(io.BufferedReader(source))  # type: ignore[type-var]
            data = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
            text = io.TextIOWrapper(data, encoding)
            while block := text.read(_BLOCK):
                block += text.readline(LONGEST_LINE)
                if len(block) > LONGEST_LINE:
                    raise CorpusError(f"{path} has a line of over {LONGEST_LINE:,} characters")
                if "\0" in block:
                    raise CorpusError(f"{path} is binary, or is not {encoding}: see --encoding")
                # Files that were joined end to end each bring a byte-order mark.
                yield block.removeprefix("\ufeff").replace("\n\ufeff", "\n")
    except UnicodeError as error:
        raise CorpusError(f"{path} is not {encoding} text: give its --encoding") from error
    except LookupError as error:
        raise CorpusError(f"unknown encoding {encoding!r}") from error
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise CorpusError(f"{path} is a damaged gzip file: {error}") from error


def column_key(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def read_columns(
    lines: Iterable[str], columns: Sequence[str], source: Path, keep_spaces: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and its cells in `columns`.

    The header is the first line that names them all, which also settles the separator.
    """
    lines = iter(lines)
    wanted = [column_key(column) for column in columns]
    skipped, separator, header = _find_header(lines, wanted, source)
    places = [header.index(column) for column in wanted]
    csv.field_size_limit(LONGEST_LINE)
    rows = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=len(header) > 1 and not keep_spaces,
        strict=True,
    )
    try:
        for row in rows:
            line = skipped + rows.line_num
            if len(header) == 1:
                row = [separator.join(row)]
            if any(row[len(header) :]):
                raise CorpusError(f"{source}, line {line}: more cells than the header has")
            if any(map(str.strip, row)):
                yield line, [row[place] if place < len(row) else "" for place in places]
    except csv.Error as error:
        raise CorpusError(f"{source}, line {skipped + rows.line_num}: {error}") from error


def _find_header(
    lines: Iterator[str], wanted: list[str], source: Path
) -> tuple[int, str, list[str]]:
    first = ""
    for number, line in enumerate(itertools.islice(lines, _HEADER_SEARCH_LINES), 1):
        line = line[:10_000]
        first = first or line.strip()
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            header = [column_key(cell) for cell in cells]
            if set(wanted) <= set(header):
                return number, separator, header
    raise CorpusError(f"{source} has no header with {', '.join(wanted)}; it begins {first[:80]!r}")
