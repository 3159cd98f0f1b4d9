import os
import time

import pytest

from phrasebar.client import Client
from phrasebar.store import events
from phrasebar.v1.event_pb2 import Event
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import archived, refusal, result, ticket_of


@pytest.fixture
def erase(redis, archive):
    return "erase", "leaver", "--archive", archive.path, "--redis", redis.address


def outcomes(client, writers=("leaver", "stayer")):
    return [Outcome(ticket=client.suggest("", writer_id=writer).ticket) for writer in writers]


def test_it_reaches_redis_the_archive_and_late_reports_and_spares_the_cohort(
    client, store, archive, erase
):
    def ticket(writer):
        return ticket_of(client.suggest("", writer_id=writer))

    cohort = ticket("leaver").cohort
    writers = ("leaver", next(w for w in map(str, range(10_000)) if ticket(w).cohort == cohort))
    client.report(outcomes(client, writers))
    archive.sync(store)
    client.report(outcomes(client, writers))
    bad = Event(format=2, ticket=ticket("leaver"), words_accepted=99)
    events.append(store, [bad.SerializeToString()])
    late, from_a_fast_clock = outcomes(client, writers), Event(format=2, ticket=ticket("leaver"))
    from_a_fast_clock.ticket.issued_ms += 120_000

    assert result(*erase) == {"erased": 3}
    assert (events.backlog(store), archive.files("set-aside")) == (0, [])
    client.report(late)
    events.append(store, [from_a_fast_clock.SerializeToString()])
    archive.sync(store)
    assert len(archived(archive)) == 3


def test_nothing_is_left_in_redis_files(client, store, archive, erase, tmp_path):
    def on_disk():
        return b"".join(path.read_bytes() for path in (tmp_path / "redis").rglob("*.aof*"))

    with store.primary("") as admin:
        admin.config_set("rdbcompression", "no")
        tag = ticket_of((theirs := outcomes(client))[0]).erasure_tag.encode()
        client.report(theirs)
        archive.sync(store)
        assert tag in on_disk()
        result(*erase)
        assert tag not in on_disk()

        client.report(theirs)  # late, and with a live entry behind it as it is deleted
        delete = events.delete
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(
                events, "delete", lambda *given: (events.append(store, [b"live"]), delete(*given))
            )
            archive.sync(store)
        assert events.rewrite_append_only_files(store)
        assert (tag in on_disk(), b"live" in on_disk()) == (False, True)


def test_a_key_that_wrote_nothing_or_not_everything_is_an_error(
    start_server, store, archive, erase, tmp_path
):
    for name in ("a", "b", "c", "ab"):
        (tmp_path / name).write_text("\n".join(letter * 16 for letter in name))
    for name in "ab":
        with Client(start_server("--key-file", tmp_path / name).address, deadline=10) as client:
            client.report(outcomes(client))
    archive.sync(store)
    elsewhere = os.environ | {"XDG_STATE_HOME": str(tmp_path / "state")}
    assert "wrote nothing here" in refusal(*erase, env=elsewhere)
    assert not (tmp_path / "state").exists()
    assert "wrote nothing here" in refusal(*erase, "--key-file", tmp_path / "c")
    assert "erased 1, but 1 other key" in refusal(*erase, "--key-file", tmp_path / "a")
    assert result(*erase, "--key-file", tmp_path / "ab") == {"erased": 1}


def test_it_goes_on_past_a_damaged_file_and_an_absent_redis(client, redis, store, archive, erase):
    client.report(outcomes(client))
    archive.sync(store)
    (archive.files()[0].parent / f"{'0' * 32}.parquet").write_bytes(b"PAR1")
    redis.process.kill()
    assert "Redis" in refusal(*erase, code=75)
    assert len(archived(archive)) == 1


def test_the_hash_is_forgotten_once_no_earlier_ticket_could_be_kept(store, archive):
    archive.sync(store)
    with archive.changing_settings() as settings:
        settings.erased = {str(days): int(1000 * (time.time() - days * 86400)) for days in (31, 33)}
    archive.sync(store)
    assert list(archive.settings().erased) == ["31"]
