"""Files written by earlier releases must go on opening. Add a folder for each new version."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from phrasebar.client import Client
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE
from phrasebar.server.security.keys import Keyring, local_key_file
from phrasebar.store import events
from phrasebar.store.registry import Registry
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.evaluation import phrase_log_weights
from phrasebar.trainer.logs import archive_files, schema
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.logs.events import parse_event
from phrasebar.trainer.logs.reader import Window, read_log
from phrasebar.v1.event_pb2 import Event, Ticket
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import ROOT, archived, program, result, stored_events

HERE = Path(__file__).parent
RELEASE = "1fc4c37"


@pytest.mark.parametrize("folder", sorted(Path(__file__).parent.glob("v*")), ids=lambda f: f.name)
def test_a_stored_bar_still_has_ratio_one_under_its_stored_model_and_policy(folder):
    event = (folder / "event").read_bytes()
    signed = Keyring(["k" * 16]).verify((folder / "ticket").read_bytes())
    assert Ticket.FromString(signed) == Event.FromString(event).ticket
    log, _ = read_log(folder / "log.parquet", Window(), 10)
    row = parse_event(event)
    if row["erasure_tag"]:
        row["issued_ms"] -= row["issued_ms"] % schema.DAY_MS
    assert log == schema.from_rows([row])

    registry = Registry.parse((folder / "registry.json").read_bytes())
    policy = registry.policy(registry.live)
    batch = LoggedBatch(Lexicon(load_model(folder / "model")), log, timing=policy.timing)
    assert np.abs(phrase_log_weights(batch, policy, "bar")).max() < 1e-9


def test_an_archive_of_format_1_opens_whole_trains_and_is_erased_from(
    model, redis, store, client, tmp_path
):
    """Forty simulated writers wrote it on the test model, and one of them was erased."""
    archive = Archive(shutil.copytree(HERE / "archives/v1", tmp_path / "archive"))
    place = ("--archive", archive.path, "--redis", redis.address)
    stored = pq.read_table(archive.files()[0]).sort_by("id")
    # Its archiver set aside the events of servers that were upgraded first.
    client.report([Outcome(ticket=client.suggest("").ticket)])
    (new,) = (event.SerializeToString() for event in stored_events(store))
    with store.primary("") as admin:
        admin.flushall()
    later = pa.table({"event": [new], "cause": ["from a later release"]})
    archive_files.write(archive.files("set-aside")[0].parent, [later])

    def old_rows():
        log = archived(archive).rename_columns({"cohort": "writer"}).sort_by("id")
        return log.filter(schema.Columns(log).erasure_tag == "").select(stored.column_names)

    assert old_rows().to_pylist() == stored.to_pylist()
    run = result("train", "--model", model, *place, "--window", "36500d", "--settle", 0)
    assert (run["decision"] in ("canary", "published"), run["evidence"]["bars"]) == (True, 781)
    assert old_rows().to_pylist() == stored.to_pylist()
    assert len(result("policy", "list", "--redis", redis.address)["records"]) == 4

    (tmp_path / "keys").write_text("k" * 16 + "\n" + local_key_file().read_text())
    erase = ("erase", "simulated-7", *place, "--key-file", tmp_path / "keys")
    assert (result(*erase), len(old_rows())) == ({"erased": 21}, 760)


def test_an_event_of_format_1_is_archived(store, archive):
    events.append(store, [(HERE / "v1/event").read_bytes()])
    archive.sync(store, retention_days=36_500)
    stored, _ = read_log(HERE / "v1/log.parquet", Window(), 10)
    assert archived(archive).drop_columns("issued_ms") == stored.drop_columns("issued_ms")


def test_the_released_client_works_with_this_server(server, store, tmp_path):
    tar = subprocess.run([program("git"), "archive", RELEASE], cwd=ROOT, capture_output=True)
    if tar.returncode:
        pytest.skip("the release is not in this clone's history")
    subprocess.run(["tar", "-x"], input=tar.stdout, cwd=tmp_path, check=True)
    code = f"""
import sys
sys.path[:0] = ["client", "proto"]
from phrasebar import client
assert client.__file__.startswith({str(tmp_path)!r})
with client.Client({server.address!r}, deadline=10) as connection:
    keyboard = connection.keyboard()
    assert keyboard.wait() and keyboard.accept(0, words=2)
"""
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=60)
    assert max(event.words_accepted for event in stored_events(store)) == 2


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_stored_registry_keeps_the_reference_policy_live(start_server, store, archive, mirrored):
    stored = json.loads((HERE / "v1/registry.json").read_text())
    stored |= {"live": REFERENCE.version, "records": stored["records"][:1]}
    with store.primary("") as admin:
        admin.hset("phrasebar:registry", mapping={"digest": "1", "document": json.dumps(stored)})
    for _ in range(2 * mirrored):
        archive.sync(store)
    with Client(start_server().address, deadline=10) as client:
        assert client.suggest("").policy_version == REFERENCE.version
