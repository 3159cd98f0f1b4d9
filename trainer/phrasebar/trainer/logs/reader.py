"""Reading an archive or a Parquet log: each ticket once, at its highest revision."""

import contextlib
import glob
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from phrasebar.errors import LogError
from phrasebar.trainer.logs import archive_files, schema
from phrasebar.trainer.logs.archive import Archive

_HASH_RANGE = 1 << 32
_WORDS_PER_BAR = 7  # drawn, for each of `max_bars`: long phrases take time and memory in proportion
# Each thread needs about 125 MB, and DuckDB would start one for each core.
DATABASE_LIMITS = {"threads": 4, "memory_limit": "1200MB"}

# A client that reuses a revision is settled by the outcome itself, so reading is repeatable.
_LAST_REVISIONS = """
    WITH chosen AS NOT MATERIALIZED (SELECT * FROM events WHERE {condition}),
    last AS (
        SELECT arg_max((file_index, file_row_number), (revision, words_accepted, phrase)) AS place
        FROM chosen GROUP BY id
    )
    SELECT * EXCLUDE (file_index, file_row_number) FROM chosen
    SEMI JOIN last ON file_index = place[1] AND file_row_number = place[2]
"""


@dataclass(frozen=True)
class Window:
    """Which tickets to read. Times are in seconds since the epoch, and take in whole days."""

    since: float = 0
    until: float = 1e13
    rollout_ms: int = 0  # the earliest
    unsettled: Sequence[str] = ()  # ids to leave out

    @property
    def condition(self) -> str:
        first_day = int(self.since * 1000) // schema.DAY_MS * schema.DAY_MS
        return (
            f"issued_ms BETWEEN {first_day} AND {int(self.until * 1000)} "
            f"AND rollout_ms >= {self.rollout_ms} AND id NOT IN (FROM unsettled)"
        )


def read_log(
    source: Path, window: Window, max_bars: int, favoured: str = ""
) -> tuple[schema.Log, int]:
    """Return a log, and the number of bars in the window.

    Above `max_bars`, the log is a random sample of about that size, chosen by ticket id alone.
    Up to half of it is reserved for bars of the `favoured` policy version. A log of long phrases
    is thinned further.
    """
    condition = f"{window.condition} AND isfinite(log_propensities[1])"
    with _open(source, window) as database:
        count = "SELECT count(DISTINCT id) FROM events WHERE {} AND (policy_version = ?) = ?"
        ours, others = (
            database.execute(count.format(condition), [favoured, side]).fetchall()[0][0]
            for side in (True, False)
        )
        kept = min(ours, max(max_bars // 2, max_bars - others))
        shares = (kept / max(ours, 1), min((max_bars - kept) / max(others, 1), 1))
        condition += f" AND hash(id) % {_HASH_RANGE} < if(policy_version = ?, ?, ?)"
        # By content, so that the same bars give the same fit whatever their random ids.
        order = " ORDER BY cohort, context, prefix, phrases, words_accepted, phrase, id"
        query = _LAST_REVISIONS.format(condition=condition) + order
        result = database.sql(query, params=[favoured, *(int(s * _HASH_RANGE) for s in shares)])
        log = result.to_arrow_table().cast(schema.SCHEMA)
    words, most = len(schema.Columns(log).log_propensities), _WORDS_PER_BAR * max_bars
    if words > most:
        log = log.filter(np.random.default_rng(0).random(len(log)) < most / words)
    return log, ours + others


def count_outcomes(source: Path, window: Window, rollout_ms: int) -> pa.Table:
    """All of a log, as the number of bars for each `day`, `cohort` and text that was `accepted`.

    `prefix` was typed before that text, and `is_later` marks bars served from `rollout_ms` on.
    """
    with _open(source, window) as database:
        return database.sql(f"""
            SELECT issued_ms // {schema.DAY_MS} AS day, cohort,
                rollout_ms >= {rollout_ms} AS is_later,
                string_split(phrases[phrase + 1], ' ')[:words_accepted] AS accepted,
                if(words_accepted > 0, prefix, '') AS prefix, count(*) AS bars
            FROM ({_LAST_REVISIONS.format(condition=window.condition)}) GROUP BY ALL
        """).to_arrow_table()


def stream_log(source: Path, window: Window, share: float = 1) -> Iterator[pa.RecordBatch]:
    """A random share of a log, in no set order, a batch at a time."""
    condition = f"{window.condition} AND hash(id) % {_HASH_RANGE} < {int(share * _HASH_RANGE)}"
    with _open(source, window) as database:
        query = _LAST_REVISIONS.format(condition=condition)
        for batch in database.sql(query).to_arrow_reader(50_000):
            yield batch.cast(schema.SCHEMA)


@contextlib.contextmanager
def _open(source: Path, window: Window) -> Iterator[duckdb.DuckDBPyConnection]:
    with contextlib.ExitStack() as stack:
        paths = [source.absolute()]
        if source.is_dir():
            archive = Archive.existing(source)
            stack.enter_context(archive.lock())
            paths = archive_files.intact(archive.files())
        spill = stack.enter_context(tempfile.TemporaryDirectory())
        paths = [_current(path, Path(spill, f"{n}.parquet")) for n, path in enumerate(paths)]
        config = DATABASE_LIMITS | {"temp_directory": spill, "preserve_insertion_order": False}
        database = stack.enter_context(duckdb.connect(config=config))  # type: ignore[arg-type]
        database.register("unsettled", pa.table({"id": pa.array(window.unsettled, pa.string())}))
        database.execute("SET enable_progress_bar = false")
        if not paths:
            pq.write_table(schema.SCHEMA.empty_table(), empty := Path(spill, "empty.parquet"))
            paths = [empty]
        try:
            database.execute("SET VARIABLE paths = ?", [[glob.escape(str(path)) for path in paths]])
            database.execute(
                "CREATE VIEW events AS SELECT *, file_index, file_row_number "
                "FROM read_parquet(getvariable('paths'), hive_partitioning = false)"
            )
            yield database
        except duckdb.Error as error:
            raise LogError(f"cannot read {source}: {str(error).splitlines()[0]}") from error


def _current(path: Path, scratch: Path) -> Path:
    """The file itself; or, for an earlier format, an upgraded copy at `scratch`."""
    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            found = (parquet.schema_arrow.metadata or {}).get(schema.FORMAT_KEY)
            if found == b"1":
                with pq.ParquetWriter(scratch, schema.SCHEMA) as copy:
                    for batch in parquet.iter_batches():
                        copy.write_table(schema.upgraded(pa.table(batch)))
                return scratch
    except pa.ArrowException as error:
        raise LogError(f"{path} is damaged, or is not Parquet") from error
    if found != str(schema.FORMAT).encode():
        raise LogError(f"{path} is not a Phrasebar log, or is from a later release")
    return path
