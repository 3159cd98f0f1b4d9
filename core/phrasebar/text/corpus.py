"""A corpus as a stream of lines of ordinary text, whatever files it came in."""

import html
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from phrasebar.errors import CorpusError
from phrasebar.text import files

_FORMATS = {".csv": "csv", ".tsv": "csv", ".json": "jsonl", ".jsonl": "jsonl", ".ndjson": "jsonl"}
_LINE_BREAK = re.compile(r"(?i)<(?:br\s*/?|/?p)>")
_STYLE = re.compile(r"(?i)</?(?:b|i|u|em|strong)>")
_ENTITY = re.compile(r"&#?\w{1,8};")


@dataclass(frozen=True)
class Corpus:
    """Files, folders or `-`. Each line of text is one sequence for the model."""

    paths: Sequence[Path]
    format: str | None = None  # text, csv or jsonl; by default, from each file's suffix
    column: str | None = None  # by default, "text"
    encoding: str = files.DEFAULT_ENCODING
    tokenized: bool = False
    opener: files.Opener = files.open_bytes

    def __iter__(self) -> Iterator[str]:
        for path in self.files():
            texts = self._texts(path)
            yield from texts if self.tokenized else clean_lines(texts)

    def files(self) -> Iterator[Path]:
        for path in self.paths:
            if not path.is_dir():
                yield path
                continue
            for found in sorted(path.rglob("*")):
                hidden = any(part.startswith(".") for part in found.relative_to(path).parts)
                if found.is_file() and not hidden:
                    yield found

    def rows(self, *others: str) -> Iterator[list[str]]:
        """Each row's text, not yet cleaned, and then these columns."""
        for path in self.files():
            yield from self._rows(path, others) or ([text] for text in self._lines(path))

    def _texts(self, path: Path) -> Iterable[str]:
        rows = self._rows(path, ())
        return (row[0] for row in rows) if rows else self._lines(path)

    def _lines(self, path: Path) -> Iterator[str]:
        return files.read_lines(path, self.encoding, self.opener)

    def _rows(self, path: Path, others: Sequence[str]) -> Iterator[list[str]] | None:
        """None for plain text."""
        suffix = Path(path.name.lower().removesuffix(".gz")).suffix
        columns = [self.column or "text", *others]
        match self.format or _FORMATS.get(suffix):
            case "csv":
                return (cells for _, cells in files.read_columns(self._lines(path), columns, path))
            case "jsonl":
                return _json_rows(self._lines(path), columns, path)
            case None if self.column and suffix != ".txt":
                raise CorpusError(f"--column needs to know what {path} is: give its --format")
        if others:
            raise CorpusError(f"{path} is read as plain text, with no {others[0]!r}: see --format")
        return None


def clean_lines(texts: Iterable[str]) -> Iterator[str]:
    """Resolve HTML line breaks, emphasis and entities, and drop blank lines."""
    for text in texts:
        if "<" in text:
            text = _STYLE.sub("", _LINE_BREAK.sub("\n", text))
        if "&" in text:
            text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
        yield from filter(str.strip, text.splitlines())


def _json_rows(lines: Iterable[str], columns: Sequence[str], path: Path) -> Iterator[list[str]]:
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except ValueError, RecursionError:
            record = None
        if not isinstance(record, dict):
            raise CorpusError(f"{path}, line {number}: expected one JSON object per line")
        row = list[str]()
        for column in columns:
            keys = {files.column_key(key): key for key in record} if column not in record else {}
            text = record.get(keys.get(files.column_key(column), column), False)
            if row and type(text) is int:  # as writers' ids often are
                text = str(text)
            if not isinstance(text, str | None):
                raise CorpusError(
                    f"{path}, line {number}: no text in {column!r}; "
                    f"choose a --column from {', '.join(record)[:200]}"
                )
            # JSON can spell half a surrogate pair, which no file can hold.
            row.append((text or "").encode(errors="replace").decode())
        yield row
