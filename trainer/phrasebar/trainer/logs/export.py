"""Writing a log as Parquet, CSV or JSON Lines."""

import csv
import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from phrasebar.atomic import replacing
from phrasebar.errors import ConfigError
from phrasebar.trainer.logs import schema


def export_log(batches: Iterable[pa.RecordBatch], path: Path) -> int:
    """Write in the format that the suffix names, and return the number of bars."""
    writers = {".parquet": _parquet, ".csv": _csv, ".jsonl": _json_lines}
    if path.suffix.lower() not in writers:
        raise ConfigError(f"{path} must end in one of {', '.join(writers)}")
    with replacing(path) as draft:
        draft.touch(mode=0o600)  # events are sensitive
        return sum(writers[path.suffix.lower()](batches, draft))


def _parquet(batches: Iterable[pa.RecordBatch], path: Path) -> Iterator[int]:
    with pq.ParquetWriter(path, schema.SCHEMA, compression="zstd") as writer:
        for batch in batches:
            writer.write_batch(batch)
            yield len(batch)


def _json_lines(batches: Iterable[pa.RecordBatch], path: Path) -> Iterator[int]:
    with path.open("w", encoding="utf-8") as file:
        for batch in batches:
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in _rows(batch))
            yield len(batch)


def _csv(batches: Iterable[pa.RecordBatch], path: Path) -> Iterator[int]:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(schema.SCHEMA.names)
        for batch in batches:
            writer.writerows(map(_cell, row.values()) for row in _rows(batch))
            yield len(batch)


def _rows(batch: pa.RecordBatch) -> Iterator[dict[str, Any]]:
    for row in batch.to_pylist():
        if math.isnan(row["log_propensities"][0]):
            row["log_propensities"] = None
        yield row


def _cell(value: object) -> object:
    if isinstance(value, list):
        return json.dumps(value, ensure_ascii=False)
    # A spreadsheet would run such text as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value
