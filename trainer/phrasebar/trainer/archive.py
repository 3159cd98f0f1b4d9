"""The archive: Parquet files of events by day, and a copy of the policy registry.

Files are only ever added whole, and Redis forgets an event only after that. A crash in between
stores it twice, which reading undoes.
"""

import contextlib
import fcntl
import logging
import secrets
import shutil
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from phrasebar.atomic import replacing
from phrasebar.errors import ConflictError, LogError
from phrasebar.store import events, registry, status
from phrasebar.store.connection import Store
from phrasebar.trainer import log as logs
from phrasebar.trainer.events import parse_event

_READ_AT_ONCE = 5_000
_EVENTS_PER_FILE = 50_000
_SMALL_BYTES = 16 << 20
_MOST_SMALL_FILES = 32
_DAY_MS = 86_400_000

log = logging.getLogger(__name__)


class Settings(BaseModel):
    """Kept in the archive, so that no job's default can undo another's choice."""

    format: Literal[1] = 1
    retention_days: int = 30
    erased: dict[str, int] = {}  # writer hash: when, in ms


class Drained(NamedTuple):
    archived: int
    set_aside: int


class Archive:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.reports = path / "reports"

    @classmethod
    def existing(cls, path: Path) -> Self:
        if not (path / "archive.json").exists():
            raise LogError(f"{path} is not an archive: `phrasebar archive` makes one")
        return cls(path)

    @contextlib.contextmanager
    def lock(self, name: str = "files", wait: bool = True) -> Iterator[None]:
        """The kernel releases the lock if its holder dies."""
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with (self.path / f"{name}.lock").open("a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                raise ConflictError(f"another {name} run is using {self.path}") from None
            yield

    def files(self, kind: str = "events") -> list[Path]:
        return sorted(self.path.glob(f"{kind}/*/*.parquet"))

    def sync(self, store: Store, retention_days: int | None = None) -> Drained:
        """Move the events now in Redis to the archive, and do the housekeeping."""
        with self.lock():
            settings = self._settings()
            settings.retention_days = retention_days or settings.retention_days
            self._save(settings)
            drained = self._drain(store, settings)  # first, since it makes room in a full Redis
            self._mirror_registry(store)
            self._expire(settings.retention_days)
            self._compact()
            set_aside = sum(pq.read_metadata(path).num_rows for path in self.files("set-aside"))
        figures = {"archived": drained.archived, "set_aside": set_aside}
        job = status.JobStatus(finished_at=time.time(), decision="drained", figures=figures)
        status.write_job(store, "archive", job)
        return drained

    def mirror_registry(self, store: Store) -> None:
        with self.lock():
            self._mirror_registry(store)

    def erase(self, store: Store, writers: Sequence[str]) -> int:
        """Remove some writer hashes' events, now and if they are reported late. Return how many."""
        with self.lock():
            settings = self._settings()
            self._drain(store, settings)
            settings.erased |= dict.fromkeys(writers, int(time.time() * 1000))
            self._save(settings)
            self._sweep_drafts()
            erased = 0
            for kind, name in (("events", "writer"), ("set-aside", "event")):
                for path in self.files(kind):
                    column = pq.read_table(path, columns=[name])[name]
                    theirs = pc.match_substring_regex(column, "|".join(writers))
                    if count := pc.sum(theirs).as_py():
                        _write(path, pq.read_table(path).filter(pc.invert(theirs)))
                        erased += count
            return erased

    def _settings(self) -> Settings:
        path = self.path / "archive.json"
        try:
            return Settings.model_validate_json(path.read_bytes()) if path.exists() else Settings()
        except ValidationError as error:
            raise LogError(f"{path} is damaged, or from a later release") from error

    def _save(self, settings: Settings) -> None:
        _write_if_changed(self.path / "archive.json", settings.model_dump_json(indent=2))

    def _mirror_registry(self, store: Store) -> None:
        """Copy the registry from Redis, or back to a Redis that has lost it."""
        path = self.path / "registry.json"
        if not path.exists() and not registry.read_digest(store):
            return
        saved = registry.Registry.parse(path.read_bytes()) if path.exists() else registry.Registry()
        if registry.restore_registry(store, saved):
            log.warning("restored the policy registry from the archive", extra={"live": saved.live})
        current = registry.read_registry(store)
        if any(record not in current.records for record in saved.records):
            # Redis was wiped and then written to. Its choice of live policy stands.
            current = registry.update_registry(store, lambda state: state.remembering(saved))
        _write_if_changed(path, current.model_dump_json(indent=2))

    def _drain(self, store: Store, settings: Settings) -> Drained:
        archived = set_aside = 0
        for batch in _batches(store):
            by_day: dict[int, list[dict[str, Any]]] = defaultdict(list)
            bad = []
            for entry in (entry for entries in batch.values() for entry in entries):
                try:
                    row = parse_event(entry.event)
                except LogError as error:
                    bad.append({"event": entry.event, "cause": str(error)})
                    continue
                if row["issued_ms"] > settings.erased.get(row["writer"], 0):
                    by_day[row["issued_ms"] // _DAY_MS].append(row)
            for day, rows in by_day.items():
                _write(self._new_file("events", day * 86400), logs.from_rows(rows))
            if bad:
                _write(self._new_file("set-aside", time.time()), pa.Table.from_pylist(bad))
                log.warning("set bad events aside", extra={"count": len(bad)})
            for stream, entries in batch.items():
                events.delete(store, stream, [entry.id for entry in entries])
            archived, set_aside = archived + sum(map(len, by_day.values())), set_aside + len(bad)
        return Drained(archived, set_aside)

    def _new_file(self, kind: str, when: float) -> Path:
        return _fresh_name(self.path / kind / _day(when).isoformat())

    def _expire(self, retention_days: int) -> None:
        oldest = _day(time.time() - retention_days * 86400).isoformat()
        for kind in ("events", "set-aside", "reports"):
            for folder in self.path.glob(f"{kind}/????-??-??"):
                if folder.name < oldest:
                    shutil.rmtree(folder)

    def _sweep_drafts(self) -> None:
        for draft in self.path.glob("*/*/.*.parquet.*.draft"):
            draft.unlink()

    def _compact(self) -> None:
        """Merge each day's small files, which `archive --follow` leaves by the thousand."""
        self._sweep_drafts()
        for folder in (*self.path.glob("events/*/"), *self.path.glob("set-aside/*/")):
            small = [
                path for path in folder.glob("*.parquet") if path.stat().st_size < _SMALL_BYTES
            ]
            if len(small) > _MOST_SMALL_FILES:
                _merge(sorted(small), _fresh_name(folder))


def _batches(store: Store) -> Iterator[dict[str, list[events.Entry]]]:
    """The entries that are in the streams now, by stream, a file's worth at a time."""
    batch: dict[str, list[events.Entry]] = defaultdict(list)
    for stream in events.streams(store):
        after, until = None, events.last_id(store, stream)
        while until and (entries := events.read(store, stream, after, until, _READ_AT_ONCE)):
            batch[stream] += entries
            after = entries[-1].id
            if sum(map(len, batch.values())) >= _EVENTS_PER_FILE:
                yield batch
                batch = defaultdict(list)
    if batch:
        yield batch


def _merge(parts: Sequence[Path], whole: Path) -> None:
    try:
        with (
            replacing(whole) as draft,
            pq.ParquetWriter(draft, pq.read_schema(parts[0]), compression="zstd") as writer,
        ):
            pending: list[pa.Table] = []
            for part in parts:
                pending.append(pq.read_table(part))
                if part == parts[-1] or sum(map(len, pending)) >= _EVENTS_PER_FILE:
                    writer.write_table(pa.concat_tables(pending))
                    pending = []
    except (pa.ArrowException, ValueError) as error:
        raise LogError(
            f"{whole.parent} holds a file that is damaged, or from a later release"
        ) from error
    for part in parts:
        part.unlink()


def _day(when: float) -> date:
    return datetime.fromtimestamp(max(when, 0), UTC).date()


def _fresh_name(folder: Path) -> Path:
    return folder / f"{time.time_ns()}-{secrets.token_hex(4)}.parquet"


def _write(path: Path, table: pa.Table) -> None:
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd")


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text("utf-8") != text:
        with replacing(path) as draft:
            draft.write_text(text, "utf-8")
