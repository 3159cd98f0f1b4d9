"""The archive: Parquet files of events by day, and a copy of the policy registry.

The default model's are at the top, beside the settings, and each other's in `models/NAME`.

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
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from phrasebar.atomic import replacing
from phrasebar.errors import ConfigError, ConflictError, LogError, PolicyError, StoreError
from phrasebar.store import events, models, names, pseudonyms, registry, registry_io, status
from phrasebar.store.connection import Store
from phrasebar.store.names import DEFAULT_MODEL
from phrasebar.trainer.logs import archive_files, schema
from phrasebar.trainer.logs.events import parse_event

FAULTS = (StoreError, PolicyError, OSError)  # of one model, which need not stop the others

_READ_AT_ONCE = 5_000
_EVENTS_PER_WRITE = 50_000

log = logging.getLogger(__name__)


class Settings(BaseModel):
    """Kept in the archive, so that no job's default can undo another's choice."""

    format: Literal[1, 2] = 2
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    retention_days: int = 30
    # Writer hash: when, in ms. Their events are dropped until no earlier ticket could be kept,
    # so the hash is never stored beside a row that it would link.
    erased: dict[str, int] = {}


class Drained(NamedTuple):
    archived: int
    set_aside: int


class Archive:
    """One model's part of an archive."""

    def __init__(self, root: Path, model: str = DEFAULT_MODEL) -> None:
        self.root, self.model = root.absolute(), names.checked(model)
        self.path = self.root if model == DEFAULT_MODEL else self.root / "models" / model
        self.reports = self.path / "reports"
        self._settings_file = self.root / "archive.json"

    @classmethod
    def existing(cls, path: Path) -> Self:
        """From the folder of an archive, or that of one of its models."""
        if (archive := cls(path))._settings_file.exists():
            return archive
        for part in cls(archive.root.parent.parent).parts():
            if part.path == archive.root and part._settings_file.exists():
                return part
        raise LogError(f"{path} is not an archive: `phrasebar archive` makes one")

    def parts(self, others: Iterable[str] = ()) -> list[Self]:
        """One for each model that has a folder, the default one first, and for these others."""
        # By what is in them, since a folder named models may be the operator's own.
        marks = (m for mark in ("files.lock", "events") for m in self.root.glob(f"models/*/{mark}"))
        found = filter(names.is_name, (mark.parent.name for mark in marks))
        every = names.in_order([DEFAULT_MODEL, *found, *others])
        return [type(self)(self.root, model) for model in every]

    @property
    def is_used(self) -> bool:
        """Whether it has held any of this model's events or policies."""
        return any((self.path / name).exists() for name in ("events", "registry.json"))

    def lock(self, name: str = "files", wait: bool = True) -> AbstractContextManager[None]:
        return _locked(self.path, name, wait)

    def files(self, kind: str = "events", suffix: str = "parquet") -> list[Path]:
        return sorted(self.path.glob(f"{kind}/*/*.{suffix}"))

    def verify(self) -> list[Path]:
        """Set damaged files aside, and list all that have been."""
        with self.lock():
            archive_files.intact(self.files())
            return self.files("set-aside", "damaged")

    def open(self, store: Store, retention_days: int | None = None) -> None:
        """Expire old days, which needs neither Redis nor free space; then claim the Redis."""
        self.expire(retention_days)
        self.claim(store, retention_days)

    def sync(self, store: Store, retention_days: int | None = None) -> Drained:
        """Open and drain every model's part. One's fault is raised once the others are done."""
        for part in self.parts():
            part.expire(retention_days)
        self.claim(store, retention_days)
        drained, faults = [], []
        for part in self.parts(models.known(store)):
            try:
                drained.append(part.drain(store.of(part.model)))
            except FAULTS as fault:
                log.warning("a model was not fully archived", extra={"model": part.model})
                faults.append(fault)
        if faults:
            raise faults[0]
        return Drained(*map(sum, zip(*drained, strict=True)))

    def expire(self, retention_days: int | None = None) -> None:
        if not (self._settings_file.exists() and self.path.exists()):
            return
        with self.lock():
            days = retention_days or self.settings().retention_days
            for kind in ("events", "set-aside", "reports"):
                oldest = self._folder(kind, time.time() - days * 86400)
                for folder in oldest.parent.glob("????-??-??"):
                    if folder < oldest:
                        shutil.rmtree(folder)
            for draft in self.path.glob("*/*/.*.parquet.*.draft"):
                draft.unlink()
            self._upgrade()

    def drain(self, store: Store) -> Drained:
        """Move the events now in Redis to an open archive, and do the housekeeping."""
        with self.lock():
            drained = self._drain(store)  # first, since it makes room in a full Redis
            self._mirror_registry(store)
            bad = archive_files.intact(self.files("set-aside"))
            set_aside = sum(len(archive_files.read(path, ["cause"])) for path in bad)
            set_aside += len(self.files("set-aside", "damaged"))
        figures: dict[str, float] = {"archived": drained.archived, "set_aside": set_aside}
        job = status.JobStatus(finished_at=time.time(), decision="drained", figures=figures)
        status.write_job(store, "archive", job)
        return drained

    def mirror_registry(self, store: Store) -> None:
        with self.lock():
            self._mirror_registry(store)

    def settings(self) -> Settings:
        path = self._settings_file
        try:
            return Settings.model_validate_json(path.read_bytes()) if path.exists() else Settings()
        except ValidationError as error:
            raise LogError(f"{path} is damaged, or from a later release") from error

    @contextlib.contextmanager
    def changing_settings(self) -> Iterator[Settings]:
        """They hold for every model."""
        with _locked(self.root, "settings"):
            yield (settings := self.settings())
            _write_if_changed(self._settings_file, settings.model_dump_json(indent=2))

    def claim(self, store: Store, retention_days: int | None, take_over: bool = False) -> None:
        """Become the one archive of this Redis, for every model."""
        exists = self._settings_file.exists()
        owner_id, _, owner_path = events.read_owner(store).partition(" ")
        if owner_id:
            is_taken = not exists or owner_id != self.settings().id
        else:  # an archive of format 1 leaves only its job's status
            is_taken = not exists and "archive" in status.read_jobs(store.of(DEFAULT_MODEL))
        if is_taken and not take_over:
            raise ConfigError(
                f"the events of {store.name} go to {owner_path or 'another archive'}, not to "
                f"{self.root}; if that one is gone, run `phrasebar archive --take-over`"
            )
        with self.changing_settings() as settings:
            settings.retention_days = retention_days or settings.retention_days
            oldest_ms = 1000 * time.time() - (settings.retention_days + 2) * schema.DAY_MS
            settings.erased = {w: when for w, when in settings.erased.items() if when > oldest_ms}
        if owner_id != settings.id:
            events.write_owner(store, f"{settings.id} {self.root}")

    def _upgrade(self) -> None:
        """From format 1, whose archiver also set aside any events of a later format."""
        settings = self.settings()
        if settings.format == 1 and self.model == DEFAULT_MODEL:
            for path in archive_files.intact(self.files()):
                archive_files.write(
                    path.parent, [schema.upgraded(archive_files.read(path))], [path]
                )
            for path in archive_files.intact(self.files("set-aside")):
                _, bad = self._store(archive_files.read(path)["event"].to_pylist(), settings)
                archive_files.write(path.parent, [bad], [path])
            with self.changing_settings() as settings:
                settings.format = 2

    def _mirror_registry(self, store: Store) -> None:
        """Copy the registry from Redis, or back to a Redis that has lost it."""
        path = self.path / "registry.json"
        if not path.exists() and not registry_io.read_digest(store):
            return
        if path.exists():
            saved = registry.Registry.parse(path.read_bytes())
            if registry_io.restore_registry(store, saved):
                models.enter(store, [self.model])
                restored = {"model": self.model, "live": saved.live}
                log.warning("restored the registry from the archive", extra=restored)
            # Redis may have been wiped and then written to.
            current = registry_io.update_registry(
                store, lambda state: state.remembering(saved) if state.has_lost(saved) else state
            )
        else:
            current = registry_io.read_registry(store)
        _write_if_changed(path, current.model_dump_json(indent=2))

    def _drain(self, store: Store) -> Drained:
        archived = set_aside = 0
        settings = self.settings()
        for batch in _batches(store):
            data = (entry.event for entries in batch.values() for entry in entries)
            issued, bad = self._store(data, settings)
            if len(bad):
                archive_files.write(self._folder("set-aside", time.time()), [bad])
                log.warning("set bad events aside", extra={"count": len(bad)})
            for stream, entries in batch.items():
                events.delete(store, stream, [entry.id for entry in entries])
            events.note_recent(store, dict(issued))
            archived, set_aside = archived + len(issued), set_aside + len(bad)
        return Drained(archived, set_aside)

    def _store(
        self, data: Iterable[bytes], settings: Settings
    ) -> tuple[list[tuple[str, float]], pa.Table]:
        """Write the good events. Return their ids and exact times, and a table of the bad ones."""
        erased = defaultdict(list)
        for writer_hash in settings.erased:
            for cohort in (pseudonyms.cohort_of(writer_hash), writer_hash):
                erased[cohort].append(writer_hash)
        by_day: dict[int, list[dict[str, Any]]] = defaultdict(list)
        issued, bad = [], []
        for event in data:
            try:
                row = parse_event(event)
            except LogError as error:
                bad.append({"event": event, "cause": str(error)})
                continue
            marks = row["cohort"], row["erasure_tag"], bytes.fromhex(row["id"])
            if not any(pseudonyms.is_written_by(w, *marks) for w in erased.get(row["cohort"], ())):
                issued.append((row["id"], row["issued_ms"] / 1000))
                row["issued_ms"] -= row["issued_ms"] % schema.DAY_MS
                by_day[row["issued_ms"]].append(row)
        oldest = self._folder("events", time.time() - settings.retention_days * 86400)
        for day_ms, rows in by_day.items():
            if (folder := self._folder("events", day_ms / 1000)) >= oldest:
                archive_files.mix_in(folder, schema.from_rows(rows))
        return issued, pa.Table.from_pylist(bad)

    def _folder(self, kind: str, when: float) -> Path:
        return self.path / kind / f"{datetime.fromtimestamp(max(when, 0), UTC):%Y-%m-%d}"


@contextlib.contextmanager
def _locked(folder: Path, name: str, wait: bool = True) -> Iterator[None]:
    """The kernel releases the lock if its holder dies."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / f"{name}.lock").open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        except BlockingIOError:
            raise ConflictError(f"another {name} run is using {folder}") from None
        yield


def _batches(store: Store) -> Iterator[dict[str, list[events.Entry]]]:
    """The entries that are in the streams now, by stream. The caller deletes each batch."""
    pending = events.streams(store)
    while pending:
        # Where a drain was cut short, what it left comes first.
        streams, pending = pending, [s for s in pending if not events.detach(store, s)]
        batch: dict[str, list[events.Entry]] = {}
        for stream in map(events.detached, streams):
            after, batch[stream] = None, []
            while entries := events.read(store, stream, after, _READ_AT_ONCE):
                batch[stream] += entries
                after = entries[-1].id
                if sum(map(len, batch.values())) >= _EVENTS_PER_WRITE:
                    yield batch
                    batch = {stream: []}
        yield batch


def _write_if_changed(path: Path, text: str) -> None:
    if not path.exists() or path.read_text("utf-8") != text:
        with replacing(path) as draft:
            draft.write_text(text, "utf-8")
