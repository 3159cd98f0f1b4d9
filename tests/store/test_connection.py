"""Redis as operators really set it up: with replicas, sentinels and restricted users."""

import signal

import pytest
from redis import Redis

from benchmarks.common import eventually
from benchmarks.faults import sentinel_group
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.client import Client
from phrasebar.errors import StoreError
from phrasebar.policy.policy import Policy
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import read_registry
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import ROOT, archived, publish, refusal, result

FIRST, SECOND = Policy(weights={"lm": 3}), Policy(weights={"lm": 4})


@pytest.fixture
def replica(redis, store, tmp_path, stack):
    with store.primary("") as admin:
        admin.config_set("repl-diskless-sync-delay", 0)
        options = ("--replicaof", *redis.address[8:].split(":"))
        replica = stack.enter_context(embedded_redis(tmp_path / "replica", *options))
        for process in (redis.process, replica.process):
            stack.callback(process.kill)  # each would wait for the other
        eventually(lambda: admin.info().get("slave0", {}).get("state") == "online")
        eventually(lambda: admin.set("probe", 1) and admin.wait(1, 100))
    return replica.process


def restricted(redis, *rules):
    Redis.from_url(redis.address).execute_command("ACL SETUSER app on >secret ~*", *rules)
    return redis.address.replace("//", "//app:secret@")


@pytest.mark.parametrize("rules", [["+@all"], ["+@all", "-@dangerous"]])
def test_a_write_is_not_acknowledged_until_a_replica_has_it(redis, replica, rules):
    events.append(store := Store(restricted(redis, *rules)), [b"event"])
    replica.send_signal(signal.SIGSTOP)
    with pytest.raises(StoreError, match="no replica"):
        events.append(store, [b"event"])


def test_a_rollback_that_is_retried_goes_back_one_step(redis, store, replica):
    publish(store, FIRST)
    publish(store, SECOND)
    rollback = ("policy", "rollback", "--redis", redis.address)
    replica.send_signal(signal.SIGSTOP)
    assert "no replica" in refusal(*rollback, code=75)
    replica.send_signal(signal.SIGCONT)
    assert result(*rollback)["live"] == FIRST.version
    assert result(*rollback)["live"] != FIRST.version


def test_the_documented_commands_are_enough(redis, start_server, model, archive):
    page = (ROOT / "docs/operations.md").read_text("utf-8")
    rules = page.partition("ACL SETUSER phrasebar on >PASSWORD ")[2].partition("```")[0].split()
    url = restricted(redis, "resetkeys", *rules)
    place = ("--archive", archive.path, "--redis", url)
    result("policy", "publish", "keystrokes", "--redis", url)
    server = start_server(redis=url)
    with Client(server.address, deadline=10) as client:
        client.report([Outcome(ticket=client.suggest("", writer_id=w).ticket) for w in "ab"])
    assert result("train", "--model", model, *place, "--settle", 0)["decision"] == "declined"
    assert (result("erase", "a", *place), len(archived(archive))) == ({"erased": 1}, 1)
    eventually(lambda: result("status", "--redis", url)["acceptance"])
    refused = {entry["object"] for entry in Redis.from_url(redis.address).acl_log(100)}
    assert not {name for name in refused if not name.startswith("client")}


def test_sentinels_have_their_own_port_and_no_databases(tmp_path, stack):
    assert Store("redis+sentinel://one,two:5/main")._nodes == [("one", 26379), ("two", 5)]
    url, primary, _ = stack.enter_context(sentinel_group(tmp_path))
    publish(Store(f"{url}?db=1"), FIRST)
    assert read_registry(Store(f"{primary.address}/1")).live == FIRST.version
