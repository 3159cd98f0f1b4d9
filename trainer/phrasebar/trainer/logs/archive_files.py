"""The archive's Parquet files. Each is named by its checksum, and keeps no order of arrival."""

import hashlib
import logging
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phrasebar.atomic import replacing
from phrasebar.trainer.logs import schema

FEWEST_ROWS = 20_000  # in a file, unless its day has fewer
_CHECKSUM_DIGITS = 32
_LAST_REVISION_FIRST = [("id", "ascending")] + [
    (name, "descending") for name in ("revision", "words_accepted", "phrase")
]

log = logging.getLogger(__name__)


def intact(paths: Iterable[Path]) -> list[Path]:
    """The files that are as they were written. The others are set aside, and logged."""
    return [path for path in paths if _is_intact(path) or _set_aside(path)]


def read(path: Path, columns: list[str] | None = None) -> pa.Table:
    return pq.ParquetFile(path).read(columns)


def write(folder: Path, tables: Iterable[pa.Table], instead_of: Iterable[Path] = ()) -> None:
    """A crash part of the way leaves rows twice, which reading undoes."""
    written = set()
    for table in filter(len, tables):
        pq.write_table(table, buffer := pa.BufferOutputStream(), compression="zstd")
        data = buffer.getvalue()
        written.add(path := folder / f"{_checksum(data)}.parquet")
        with replacing(path) as draft:
            draft.write_bytes(data)
    for path in set(instead_of) - written:
        path.unlink()


def mix_in(folder: Path, rows: schema.Log) -> None:
    """Add rows to a day's smallest file, in the order of their random ids.

    A file for each drain would say which events came together, and in what order. This way the
    files grow in turn and split at random, so each holds rows from all through the day.
    """
    smallest = intact(sorted(folder.glob("*.parquet"), key=lambda path: path.stat().st_size)[:1])
    mixed = pa.concat_tables([rows, *map(read, smallest)]).sort_by(_LAST_REVISION_FIRST)
    ids = schema.Columns(mixed).id
    kept = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    # Not by ranges of ids, or a row outside its file's range would be known to be a late one.
    parts = np.array_split(np.random.default_rng().permutation(kept), len(kept) // FEWEST_ROWS or 1)
    write(folder, (mixed.take(np.sort(part)) for part in parts), smallest)


def _checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_CHECKSUM_DIGITS]


def _is_intact(path: Path) -> bool:
    if len(path.stem) == _CHECKSUM_DIGITS:
        return _checksum(path.read_bytes()) == path.stem
    try:  # an archive of format 1 has no checksums
        pq.ParquetFile(pa.BufferReader(path.read_bytes())).read().validate(full=True)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        return False
    return True


def _set_aside(path: Path) -> bool:
    """It stays under its own day, and so expires with it."""
    folder = path.parents[2] / "set-aside" / path.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    moved = path.rename(folder / f"{path.name}.damaged")
    log.warning("set a damaged file aside", extra={"file": str(path), "now": str(moved)})
    return False
