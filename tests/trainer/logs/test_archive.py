import csv
import json
import resource
import time
from pathlib import Path

import duckdb
import numpy as np
import pyarrow.parquet as pq
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from phrasebar.errors import ConfigError, LogError, StoreError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.store import events
from phrasebar.store.registry_io import read_registry
from phrasebar.store.status import read_jobs
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.logs import archive_files, reader, schema
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.logs.events import parse_event
from phrasebar.trainer.logs.export import export_log
from phrasebar.trainer.logs.reader import Window, read_log, stream_log
from phrasebar.v1.event_pb2 import Event, Ticket
from tests.support import archived, publish, refusal, result


def event(number, revision=0, words=0, age_days=0, **fields):
    issued = int(1000 * (time.time() - age_days * 86400))
    ticket = Ticket(
        id=b"%d" % number,
        issued_ms=issued,
        context="the",
        phrases=["soup was hot"],
        log_propensities=[-1, -1, -1],
        shown=[3],
        **fields,
    )
    return Event(
        format=1, ticket=ticket, revision=revision, words_accepted=words
    ).SerializeToString()


def test_the_highest_revision_wins_in_any_order_and_through_compaction(store, archive, random):
    batch = [
        event(number, revision, words)
        for number in range(8)
        for revision, words in enumerate((0, 3, 2))
    ] * 2
    for index in random.permutation(len(batch)):
        events.append(store, [batch[index]])
        archive.sync(store)
    assert archived(archive)["words_accepted"].to_pylist() == [2] * 8
    assert events.backlog(store) == 0


def test_files_keep_no_order_of_arrival(store, archive, random, monkeypatch):
    monkeypatch.setattr(archive_files, "FEWEST_ROWS", 100)
    for drain in range(40):
        events.append(store, [event(n, kept=f"{drain}") for n in random.integers(1 << 60, size=20)])
        archive.sync(store)
    files = [archive_files.read(path) for path in archive.files()]
    assert (sum(map(len, files)), len(files) > 3) == (800, True)
    for file in files:
        drains = np.array(file["kept"].to_pylist(), int)
        assert np.ptp(drains) > 8  # in order of arrival, a file would hold five drains or so
        assert abs(np.corrcoef(drains, np.arange(len(drains)))[0, 1]) < 0.5  # five deviations
        assert not (schema.Columns(file).issued_ms % schema.DAY_MS).any()


def test_a_drain_that_was_cut_short_is_finished_first(store, archive):
    events.append(store, [event(1)])
    events.detach(store, events.streams(store)[0])
    events.append(store, [event(2)])
    assert (events.backlog(store), archive.sync(store), events.backlog(store)) == (2, (2, 0), 0)


def test_a_full_redis_is_drained(store, archive):
    events.append(store, [event(1)])
    with store.primary("") as admin:
        admin.config_set("maxmemory", 1)
    with pytest.raises(StoreError):  # this one stays full, so the job's status cannot be written
        archive.sync(store)
    assert (events.backlog(store), len(archived(archive))) == (0, 1)


def test_a_redis_has_one_archive_and_says_which(store, redis, archive, model, tmp_path):
    archive.sync(store)
    events.append(store, [event(1)])
    typo = ("--archive", tmp_path / "archvie", "--redis", redis.address)
    assert f"go to {archive.path}," in refusal("train", "--model", model, "--dry-run", *typo)
    assert (events.backlog(store), (tmp_path / "archvie").exists()) == (1, False)
    assert Archive(archive.path.rename(tmp_path / "moved")).sync(store).archived == 1
    result("archive", *typo, "--take-over")
    with pytest.raises(ConfigError, match="archvie"):
        Archive(tmp_path / "moved").sync(store)


@pytest.mark.parametrize("fault", ["redis is away", "the disk is full"])
def test_old_days_expire_whatever_else_fails(store, redis, archive, fault):
    events.append(store, [event(days, age_days=days) for days in (0, 45)])
    archive.sync(store, retention_days=60)
    events.append(store, [event(1)])
    limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    if fault == "redis is away":
        redis.process.kill()
    else:
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limit[1]))
    try:
        with pytest.raises((StoreError, OSError)):
            archive.sync(store, retention_days=30)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    assert len(archived(archive)) == 1


def test_any_flipped_bit_is_noticed(store, archive, random):
    events.append(store, [event(1)])
    archive.sync(store)
    good = (path := archive.files()[0]).read_bytes()
    for bit in random.integers(8 * len(good), size=60):
        damaged = bytearray(good)
        damaged[bit // 8] ^= 1 << bit % 8
        path.write_bytes(damaged)
        assert [moved.read_bytes() for moved in archive.verify()] == [damaged]


def test_damaged_files_are_set_aside_and_named_and_the_rest_goes_on(store, redis, archive):
    events.append(store, [b"junk", *(event(days, age_days=days) for days in range(3))])
    archive.sync(store)
    for path in archive.files()[1:]:
        path.write_bytes(path.read_bytes()[:-9])
    (archive.files("set-aside")[0].parent / "empty.parquet").touch()
    assert len(archived(archive)) == 1
    events.append(store, [event(9)])
    named = result("archive", "--archive", archive.path, "--redis", redis.address)["damaged"]
    assert (len(named), len(archived(archive))) == (3, 2)
    assert read_jobs(store)["archive"].figures["set_aside"] == 4


@pytest.mark.parametrize("name", ["a:b", "env=prod", "~x", "[x]*"])
def test_any_name_will_do_for_an_archive_or_a_log(store, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    for number in range(2):
        events.append(store, [event(number)])
        Archive(Path(name)).sync(store)
    export_log(stream_log(Path(name), Window()), Path(f"{name}.parquet"))
    assert len(read_log(Path(f"{name}.parquet"), Window(), 10)[0]) == 2


def test_the_database_has_memory_for_all_its_threads_on_any_machine(store, archive, monkeypatch):
    """DuckDB's default is a thread for each core, and each needs 125 MB."""
    archive.sync(store)
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda config: connect(config={"threads": 64} | config))
    with reader._open(archive.path, Window()) as database:
        settings = "SELECT current_setting('threads'), current_setting('memory_limit')"
        threads, memory = database.sql(settings).fetchall()[0]
    assert threads * 125e6 < float(memory.removesuffix(" GiB")) * 2**30 / 2


def test_redis_keeps_what_the_archive_could_not_write(store, archive):
    events.append(store, [event(1)])
    archive.path.mkdir()
    (archive.path / "events").write_text("in the way")
    with pytest.raises(OSError, match="events"):
        archive.sync(store)
    assert events.backlog(store) == 1


def test_bad_events_are_set_aside_whole_and_counted(store, archive):
    bad = [b"\xff\xff", Event(format=3).SerializeToString(), event(1, words=4)]
    events.append(store, [*bad, event(2)])
    assert archive.sync(store) == (1, 3)
    assert pq.read_table(archive.files("set-aside")[0])["event"].to_pylist() == bad
    assert read_jobs(store)["archive"].figures["set_aside"] == 3


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 255)), max_size=3), st.binary(max_size=8)
)
@example([(59, 193)], b"")  # makes a log propensity of −4 billion
def test_a_fuzzed_event_is_refused_or_can_be_scored(lexicon, edits, tail):
    data = bytearray(event(1, words=1, age_days=time.time() / 86400 - 20_000))
    for place, byte in edits:
        data[place % len(data)] = byte
    try:
        row = parse_event(bytes(data) + tail)
    except LogError:
        return
    assert LoggedBatch(lexicon, schema.from_rows([row])).log_ratios(REFERENCE.vector)[0].max() < 1e9


def test_retention_is_remembered_by_the_archive(store, archive):
    events.append(store, [event(days, age_days=days) for days in (0, 45, 100)])
    archive.sync(store, retention_days=60)
    archive.sync(store)
    assert len(archived(archive)) == 2
    archive.sync(store, retention_days=30)
    assert len(archived(archive)) == 1


def test_a_policy_published_after_a_wipe_does_not_erase_history(store, archive):
    old, new = Policy(weights={"lm": 3}), Policy(weights={"lm": 4})
    publish(store, old)
    archive.sync(store)
    with store.primary("") as admin:
        admin.flushall()
    publish(store, new)
    archive.sync(store)
    assert (read_registry(store).live, read_registry(store).policy(old.version)) == (
        new.version,
        old,
    )


def test_a_large_log_is_sampled_with_room_for_the_live_policy(store, archive):
    events.append(
        store, [event(n, policy_version="live" if n < 400 else "old") for n in range(6000)]
    )
    archive.sync(store)
    log, bars = read_log(archive.path, Window(), 1000, "live")
    assert (bars, log["policy_version"].to_pylist().count("live")) == (6000, 400)
    assert len(log) == pytest.approx(1000, rel=0.1)


def test_exports_agree_and_spreadsheets_get_no_formula(store, archive, tmp_path):
    events.append(store, [event(1, words=2, prefix="=1+1")])
    archive.sync(store)
    for suffix in ("parquet", "csv", "jsonl"):
        export_log(stream_log(archive.path, Window()), tmp_path / f"log.{suffix}")
    assert read_log(tmp_path / "log.parquet", Window(), 10)[0] == archived(archive)
    assert [json.loads((tmp_path / "log.jsonl").read_text())] == archived(archive).to_pylist()
    (row,) = csv.DictReader((tmp_path / "log.csv").read_text().splitlines())
    assert (row["prefix"], json.loads(row["phrases"])) == ("'=1+1", ["soup was hot"])
