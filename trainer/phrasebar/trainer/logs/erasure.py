"""Erasing one writer's events, under every model, from Redis and the archive."""

import contextlib
import itertools
import logging
import time
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from google.protobuf.message import DecodeError

from phrasebar.errors import ConfigError
from phrasebar.store import events, pseudonyms
from phrasebar.store.connection import Store
from phrasebar.trainer.logs import archive_files, schema
from phrasebar.trainer.logs.archive import FAULTS, Archive
from phrasebar.v1.event_pb2 import Event

log = logging.getLogger(__name__)


def erase(archive: Archive, store: Store, hashes: Mapping[str, str]) -> int:
    """Return the number of events removed. `hashes` are the writer's, by key fingerprint.

    It does all that it can before it raises, so a fault elsewhere keeps nothing of theirs here.
    """
    fault = None
    try:
        archive.sync(store)
    except FAULTS as error:
        fault = error
    with archive.changing_settings() as settings:
        settings.erased |= dict.fromkeys(hashes.values(), int(time.time() * 1000))
    erased, fingerprints = 0, set[str]()
    for part in archive.parts():
        with part.lock():
            for path in archive_files.intact(part.files()):
                names = archive_files.read(path, ["cohort", "erasure_tag", "id"])
                erased += _remove(path, _rows_of(names, hashes.values()))
                fingerprints.update(_fingerprints(names))
            for path in archive_files.intact(part.files("set-aside")):
                bad = enumerate(archive_files.read(path)["event"].to_pylist())
                erased += _remove(path, [n for n, event in bad if _is_of(event, hashes.values())])
        for path in part.files("set-aside", "damaged"):
            log.warning("a damaged file cannot be searched: delete it", extra={"file": str(path)})
    if fault:
        raise fault
    archive.sync(store)  # whatever was reported meanwhile is now dropped
    if not events.rewrite_append_only_files(store):
        log.warning("Redis refused to rewrite its append-only file: run BGREWRITEAOF")
    _check_keys(fingerprints, hashes.keys(), erased)
    return erased


def _rows_of(names: pa.Table, writer_hashes: Collection[str]) -> list[int]:
    cohorts = pa.array([*writer_hashes, *map(pseudonyms.cohort_of, writer_hashes)])
    rows = np.flatnonzero(pc.is_in(names["cohort"], cohorts))
    found = schema.Columns(names.take(rows))
    tickets = zip(found.cohort, found.erasure_tag, map(bytes.fromhex, found.id), strict=True)
    own = [any(pseudonyms.is_written_by(w, *ticket) for w in writer_hashes) for ticket in tickets]
    return list(itertools.compress(rows, own))


def _is_of(bad_event: bytes, writer_hashes: Collection[str]) -> bool:
    event = Event()
    with contextlib.suppress(DecodeError):
        event.MergeFromString(bad_event)
    names = event.ticket.cohort, event.ticket.erasure_tag, event.ticket.id
    return any(
        w.encode() in bad_event or pseudonyms.is_written_by(w, *names) for w in writer_hashes
    )


def _remove(path: Path, rows: list[int]) -> int:
    if rows:
        table = archive_files.read(path)
        kept = table.take(np.delete(np.arange(len(table)), rows))
        archive_files.write(path.parent, [kept], [path])
    return len(rows)


def _fingerprints(names: pa.Table) -> list[str]:
    """Of the keys that wrote these rows. Rows of format 1 do not say, and give an empty one."""
    starts = pc.utf8_slice_codeunits(names["erasure_tag"], 0, pseudonyms.FINGERPRINT_DIGITS)
    return list(pc.unique(starts).to_pylist())


def _check_keys(seen: set[str], ours: Collection[str], erased: int) -> None:
    if seen and not erased and seen.isdisjoint(ours):
        raise ConfigError(
            "this key wrote nothing here that can be found: give the servers' --key-file"
        )
    if missing := seen.difference(ours, [""]):
        raise ConfigError(
            f"erased {erased}, but {len(missing)} other key(s) wrote here too: "
            "add the servers' earlier keys to --key-file, and erase again"
        )
