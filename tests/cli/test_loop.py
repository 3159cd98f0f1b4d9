"""The whole loop, through the command line and real processes."""

import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from redis import Redis

from benchmarks.common import eventually
from benchmarks.faults import Traffic, fail_over, fault_run, sentinel_group
from phrasebar.cli.processes import PHRASEBAR, embedded_redis, free_port
from phrasebar.client import Client
from phrasebar.errors import StoreError
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import REFERENCE
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.text.corpus import Corpus
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import archived, data_file, metric, result

CLEAN = {"lost": 0, "repeated": 0, "wrong": 0}
BARS = 6000  # a server cannot be seeded, and with 2,000 the gate now and then takes a shorter step


def train(model, redis, archive, *arguments, command="train"):
    return result(
        command,
        "--model",
        model,
        "--redis",
        redis,
        "--archive",
        archive.path,
        "--settle",
        0,
        *arguments,
    )


def simulate(text, model, server, *arguments):
    return result("simulate", text, "--model", model, "--server", server.address, *arguments)


def assert_learns(model, text, url, servers, archive, gain):
    before = simulate(text, model, servers[0], "--bars", BARS)
    with (
        Client(servers[0].address, deadline=10) as one,
        Client(servers[-1].address, deadline=10) as two,
        ThreadPoolExecutor() as threads,
    ):
        training, first_seen = threads.submit(train, model, url, archive), {}
        while not training.done() or (
            len(first_seen) < 2 and training.result()["live"] != REFERENCE.version
        ):
            for client in (one, two):
                if client.suggest("The ", writer_id="").policy_version != REFERENCE.version:
                    first_seen.setdefault(client, time.time())
            time.sleep(0.02)
    assert training.result()["decision"] == "published"
    after = simulate(text, model, servers[-1], "--seed", 1)
    assert after["policy_version"] == training.result()["live"]
    assert after["words_per_bar"] > gain * before["words_per_bar"]
    return max(first_seen.values()) - result("policy", "show", "--redis", url)["published_at"]


def test_writers_answer_the_trainer_publishes_and_two_servers_swap(
    model, held_out, redis, start_server, archive
):
    servers = [start_server(), start_server()]
    assert_learns(model, held_out, redis.address, servers, archive, gain=1.2)
    record = result("policy", "show", "--redis", redis.address)
    assert (record["parent"], record["evidence"]["writers"]) == (REFERENCE.version, 50)
    assert record["evidence"]["gain_low"] > 0
    eventually(
        lambda: metric(servers[0], "phrasebar_job_decision", task="train", decision="published")
    )
    status = result("status", "--redis", redis.address)
    assert (status["live"], status["backlog"]) == (record["version"], 2000)
    assert status["acceptance"][REFERENCE.version]["bars"] == BARS

    assert result("policy", "rollback", "--redis", redis.address)["live"] == REFERENCE.version
    assert train(model, redis.address, archive)["decision"] == "paused"
    result("policy", "resume", "--redis", redis.address)
    dry = train(model, redis.address, archive, "--dry-run")
    assert (dry["decision"], dry["live"]) == ("would_publish", REFERENCE.version)


def test_the_loop_on_real_reviews(redis, start_server, archive, tmp_path):
    build_model(Corpus([data_file("reviews/train.txt.gz")]), model := tmp_path / "reviews.model")
    servers = [start_server(model=model), start_server(model=model)]
    print(
        "swapped in",
        assert_learns(
            model, data_file("reviews/dev.txt.gz"), redis.address, servers, archive, gain=1.8
        ),
    )


def test_a_revised_outcome_counts_once_across_runs(model, redis, client, archive):
    ticket = client.suggest("").ticket
    for revision, words in enumerate((0, 3, 2)):
        for _ in range(2):
            client.report([Outcome(ticket=ticket, words_accepted=words, revision=revision)])
        run = train(model, redis.address, archive)
        assert (run["decision"], run["evidence"]["bars"]) == ("declined", 1)
        assert "too few writers" in run["reason"]
    assert archived(archive)["words_accepted"].to_pylist() == [2]
    assert train(model, redis.address, archive, "--settle", 600)["decision"] == "nothing_to_do"


def test_a_canary_is_promoted_or_rolled_back_by_its_live_reward(
    model, held_out, redis, server, archive, tmp_path
):
    for weights, ruling in (('"lm": 0.2', "rolled_back"), ('"lm": 3, "long_word": 6', "promoted")):
        (tmp_path / "policy.json").write_text(f'{{"weights": {{{weights}}}}}')
        version = result(
            "policy", "publish", tmp_path / "policy.json", "--canary", 0.4, "--redis", redis.address
        )["canary"]["version"]
        assert train(model, redis.address, archive)["decision"] == "waiting"
        simulate(held_out, model, server, "--writers", 100)
        run = train(model, redis.address, archive)
        assert (run["decision"], run["live"]) == (
            ruling,
            version if ruling == "promoted" else REFERENCE.version,
        )


def test_long_running_jobs_outlast_redis_and_stop_on_sigterm(
    model, redis, server, client, archive, tmp_path, stack
):
    common = ("--redis", redis.address, "--archive", archive.path)
    commands = (
        ("archive", "--follow", *common),
        ("train", "--every", "1s", "--model", model, *common),
    )
    jobs = [
        subprocess.Popen([*PHRASEBAR, *c], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        for c in commands
    ]
    for job in jobs:
        stack.callback(job.kill)
    redis.process.kill()
    assert all(any(b"will try again" in line for line in job.stderr) for job in jobs)
    stack.enter_context(
        embedded_redis(tmp_path / "redis", port=int(redis.address.rpartition(":")[2]))
    )
    client.outbox.admit(Outcome(ticket=client.suggest("").ticket))
    assert client.flush()
    eventually(lambda: archive.files() and metric(server, "phrasebar_job_decision", task="train"))
    for job in jobs:
        job.terminate()
        job.communicate(timeout=30)
    assert [job.returncode for job in jobs] == [0, 0]


def test_nothing_acknowledged_is_lost_to_sigkill(model, tmp_path):
    struck, _, audit = fault_run(model, tmp_path, outcomes=2000, pause=0.05)
    assert audit == CLEAN
    assert struck.total() >= 5


def test_the_loop_on_a_three_node_cluster(model, held_out, start_server, archive, tmp_path, stack):
    buses = [free_port() for _ in range(3)]
    nodes = [
        stack.enter_context(
            embedded_redis(
                tmp_path / str(bus), "--cluster-enabled", "yes", "--cluster-port", str(bus)
            )
        )
        for bus in buses
    ]
    admins = [Redis.from_url(node.address) for node in nodes]
    hosts = [node.address[8:] for node in nodes]
    for index, admin in enumerate(admins):
        admin.execute_command(
            "CLUSTER", "ADDSLOTSRANGE", index * 5462, min(index * 5462 + 5461, 16383)
        )
        admin.execute_command("CLUSTER", "MEET", *hosts[0].split(":"), buses[0])
    eventually(
        lambda: all(b"cluster_state:ok" in a.execute_command("CLUSTER", "INFO") for a in admins)
    )
    url = f"redis+cluster://{','.join(hosts)}"
    assert_learns(model, held_out, url, [start_server(redis=url)], archive, gain=1.2)
    assert sum(bool(admin.keys("phrasebar:events:*")) for admin in admins) > 1
    archive.sync(Store(url))
    assert len(archived(archive)) == BARS + 2000  # before the swap, and after


def test_the_loop_through_a_sentinel_failover(
    model, held_out, start_server, archive, tmp_path, stack
):
    url, primary, _ = stack.enter_context(sentinel_group(tmp_path))
    server = start_server(redis=url)
    fail_over(traffic := Traffic([server.address]), primary, outcomes=600)
    archive.sync(Store(url))
    assert traffic.audit(archive) == CLEAN
    assert_learns(model, held_out, url, [server], archive, gain=1.2)


def test_a_write_is_not_acknowledged_until_a_replica_has_it(tmp_path, stack):
    _, primary, replica = stack.enter_context(sentinel_group(tmp_path))
    events.append(store := Store(primary.address), [b"event"])
    replica.process.send_signal(signal.SIGSTOP)
    stack.callback(replica.process.send_signal, signal.SIGCONT)
    with pytest.raises(StoreError, match="no replica"):
        events.append(store, [b"event"])
