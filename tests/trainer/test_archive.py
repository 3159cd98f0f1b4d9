import csv
import json
import time

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.errors import LogError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.store import events
from phrasebar.store.registry import read_registry
from phrasebar.store.status import read_jobs
from phrasebar.trainer import log as logs
from phrasebar.trainer.events import parse_event
from phrasebar.trainer.exporting import export_log
from phrasebar.trainer.paper_log import import_paper_log
from phrasebar.trainer.reading import Window, read_log, stream_log
from phrasebar.trainer.sample import Sample
from phrasebar.v1.event_pb2 import Event, Ticket
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import archived, data_file, publish, result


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
    assert (events.backlog(store), len(archive.files()) < 32) == (0, True)


def test_redis_keeps_what_the_archive_could_not_write(store, archive):
    events.append(store, [event(1)])
    archive.path.mkdir()
    (archive.path / "events").write_text("in the way")
    with pytest.raises(OSError, match="events"):
        archive.sync(store)
    assert events.backlog(store) == 1


def test_bad_events_are_set_aside_whole_and_counted(store, archive):
    bad = [b"\xff\xff", Event(format=2).SerializeToString(), event(1, words=4)]
    events.append(store, [*bad, event(2)])
    assert archive.sync(store) == (1, 3)
    assert pq.read_table(archive.files("set-aside")[0])["event"].to_pylist() == bad
    assert read_jobs(store)["archive"].figures["set_aside"] == 3


@settings(max_examples=400)
@given(
    st.lists(st.tuples(st.integers(0, 60), st.integers(0, 255)), max_size=3), st.binary(max_size=8)
)
def test_a_fuzzed_event_is_refused_or_can_be_scored(lexicon, edits, tail):
    data = bytearray(event(1, words=1, age_days=time.time() / 86400 - 20_000))
    for place, byte in edits:
        data[place % len(data)] = byte
    try:
        row = parse_event(bytes(data) + tail)
    except LogError:
        return
    assert Sample(lexicon, logs.from_rows([row])).log_ratios(REFERENCE.vector)[0].max() < 1e9


def test_retention_is_remembered_by_the_archive(store, archive):
    events.append(store, [event(days, age_days=days) for days in (0, 45, 100)])
    archive.sync(store, retention_days=60)
    archive.sync(store)
    assert len(archived(archive)) == 2
    archive.sync(store, retention_days=30)
    assert len(archived(archive)) == 1


def test_erasing_reaches_redis_the_archive_and_late_reports(client, redis, store, archive):
    def outcomes():
        return [
            Outcome(ticket=client.suggest("", writer_id=writer).ticket)
            for writer in ("leaver", "stayer")
        ]

    client.report(outcomes())
    archive.sync(store)
    client.report(outcomes())
    late = outcomes()
    assert result("erase", "leaver", "--archive", archive.path, "--redis", redis.address) == {
        "erased": 2
    }
    assert events.backlog(store) == 0
    client.report(late)
    archive.sync(store)
    writers = [
        writer for path in archive.files() for writer in pq.read_table(path)["writer"].to_pylist()
    ]
    assert (len(writers), len(set(writers))) == (3, 1)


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


PAPER = """context,words,generation_prob,num_accepted_words,participant_id
the ,soup was,-1.5,2,007
the s,salad .,,0,007
"""


def test_the_papers_csv_however_it_was_saved(lexicon, tmp_path):
    (tmp_path / "clean").write_text(PAPER)
    (tmp_path / "sheet").write_text(
        "\ufeffExport\r\n\r\n"
        + PAPER.replace(",", ";").replace("1.5", "1,5").replace("words;g", "Words;g")
        + ";;;;\r\n",
        "utf-8",
    )
    (clean, account), (sheet, _) = (
        import_paper_log(tmp_path / name, lexicon, "utf-8") for name in ("clean", "sheet")
    )
    assert str(clean.to_pylist()) == str(sheet.to_pylist())
    assert (account.usable, account.without_propensity, account.by_words_accepted) == (
        1,
        1,
        [1, 0, 1],
    )
    assert clean.select(["writer", "passed_over"]).to_pylist()[1] == {
        "writer": "007",
        "passed_over": "soup",
    }
    (tmp_path / "bad").write_text(PAPER.replace("-1.5", "0.2"))
    with pytest.raises(LogError, match=r"line 2: .* logarithm"):
        import_paper_log(tmp_path / "bad", lexicon, "utf-8")


def test_the_human_data_gives_table_1(model, tmp_path):
    account = result(
        "log",
        "import",
        data_file("human/by_suggestion.csv.gz"),
        "--model",
        model,
        "-o",
        tmp_path / "h.parquet",
    )
    assert account["by_words_accepted"] == [27_859, 1397, 306, 130, 91, 68, 107]
    assert (
        result("evaluate", tmp_path / "h.parquet", "--model", model)["bars"]
        == account["rows"] - 149
    )
