"""The whole loop, through the command line and real processes."""

import itertools
import subprocess

from redis import Redis

from benchmarks.common import eventually
from benchmarks.faults import Traffic, fail_over, fault_run, sentinel_group
from phrasebar.cli.local.processes import PHRASEBAR, embedded_redis, free_port
from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.server.security.writer_tokens import mint
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.text.corpus import Corpus
from phrasebar.trainer.simulation.offline import read_queries, sample_contexts, true_reward
from phrasebar.trainer.simulation.population import Population
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import archived, data_file, metric, publish, result

CLEAN = {"lost": 0, "repeated": 0, "wrong": 0}
BARS = 1000
QUICKLY = ("--objective", "paper")  # for tests of what is around the fit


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


def assert_learns(model, text, url, servers, archive, *options, gain):
    """From the reference policy. Return the decisions that led to the new one."""
    publish(Store(url), REFERENCE)
    eventually(lambda: metric(servers[0], "phrasebar_policy_info", version=REFERENCE.version))
    before = simulate(text, model, servers[0], "--bars", BARS)
    runs = [train(model, url, archive, *options)]
    while runs[-1]["decision"] in ("canary", "waiting") and len(runs) < 4:
        eventually(lambda: metric(servers[0], "phrasebar_policy_info", role="canary"))
        simulate(text, model, servers[0], "--bars", BARS, "--seed", 10 + len(runs))
        runs.append(train(model, url, archive, *options))
    live = runs[-1]["live"]
    if read_registry(Store(url)).canary:  # the run that promoted it has started the next
        update_registry(Store(url), lambda state: state.ending_canary(as_worse=False))
    for server in servers:
        eventually(lambda: not metric(server, "phrasebar_policy_info", role="canary"))  # noqa: B023
        eventually(lambda: metric(server, "phrasebar_policy_info", version=live, role="live"))  # noqa: B023
    after = simulate(text, model, servers[-1], "--bars", BARS, "--seed", 2)
    assert after["policy_version"] == live != REFERENCE.version
    assert after["words_per_bar"] > gain * before["words_per_bar"]
    return [run["decision"] for run in runs]


def test_writers_answer_the_trainer_publishes_and_two_servers_swap(
    model, held_out, redis, start_server, archive
):
    servers = [start_server(), start_server()]
    decisions = assert_learns(model, held_out, redis.address, servers, archive, gain=1.2)
    assert decisions == ["canary", "promoted"]
    record = result("policy", "show", "--redis", redis.address)
    assert (record["parent"], record["reward"]) == (REFERENCE.version, "words")
    assert record["evidence"]["gain_low"] > 0
    eventually(
        lambda: metric(servers[0], "phrasebar_job_decision", task="train", decision="promoted")
    )
    status = result("status", "--redis", redis.address)
    assert (status["live"], status["backlog"]) == (record["version"], BARS)
    assert BARS < status["acceptance"][REFERENCE.version]["bars"] < 2 * BARS

    assert result("policy", "rollback", "--redis", redis.address)["live"] == REFERENCE.version
    assert train(model, redis.address, archive)["decision"] == "paused"
    result("policy", "resume", "--redis", redis.address)
    assert "since the last rollback" in train(model, redis.address, archive)["reason"]
    simulate(held_out, model, servers[0], "--bars", BARS, "--seed", 3)
    dry = train(model, redis.address, archive, "--dry-run", *QUICKLY)
    assert (dry["decision"], dry["live"]) == ("would_publish", REFERENCE.version)


def test_the_loop_on_real_reviews(redis, start_server, archive, tmp_path):
    lines = itertools.islice(Corpus([data_file("reviews/train.txt.gz")]), 5000)
    build_model(lines, model := tmp_path / "reviews.model")
    servers = [start_server(model=model)]
    text = data_file("reviews/dev.txt.gz")
    assert_learns(model, text, redis.address, servers, archive, gain=1.8)


def test_a_revised_outcome_counts_once_across_runs(reference, model, redis, client, archive):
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
    reference, model, held_out, redis, server, archive, tmp_path
):
    for long_word, ruling in ((-6, "rolled_back"), (6, "promoted")):
        (tmp_path / "policy.json").write_text(
            Policy(weights={"lm": 3, "long_word": long_word}).to_json()
        )
        version = result(
            "policy", "publish", tmp_path / "policy.json", "--canary", 0.4, "--redis", redis.address
        )["canary"]["version"]
        assert train(model, redis.address, archive)["decision"] == "waiting"
        eventually(lambda: metric(server, "phrasebar_policy_info", version=version))  # noqa: B023
        simulate(held_out, model, server, "--writers", 100, "--bars", 2 * BARS)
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
    assert (len(struck), min(struck.values())) == (6, 1)


def test_the_loop_on_a_three_node_cluster(
    model, hebrew, held_out, start_server, archive, tmp_path, stack
):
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
    names = ["a", "b", "c"]  # whose registries are not all on one node
    server = start_server(*(f"--model={name}={hebrew}" for name in names), redis=url)
    runs = assert_learns(model, held_out, url, [server], archive, *QUICKLY, gain=1.2)
    archive.sync(Store(url))
    assert len(archived(archive)) == BARS * (len(runs) + 1)

    for name in names:
        with Client(server.address, model=name, writer_id="leaver", deadline=10) as client:
            publish(Store(url).of(name), REFERENCE, client)
            client.report([Outcome(ticket=client.suggest("").ticket)])
    assert sum(bool(admin.keys("phrasebar:model:*:registry")) for admin in admins) > 1
    place = ("--archive", archive.path, "--redis", url)
    assert result("erase", "leaver", *place) == {"erased": len(names)}
    assert result("erase", "simulated-0", *place)["erased"]

    with Client(server.address, deadline=10) as client:
        for _ in range(30):  # each goes to a random stream
            client.report([Outcome(ticket=client.suggest("").ticket)])
    assert sum(bool(admin.keys("phrasebar:events:*")) for admin in admins) > 1


def test_the_loop_through_a_sentinel_failover(
    model, held_out, start_server, archive, tmp_path, stack
):
    url, primary, _ = stack.enter_context(sentinel_group(tmp_path))
    server = start_server(redis=url)
    fail_over(traffic := Traffic([server.address]), primary, outcomes=600)
    archive.sync(Store(url))
    assert traffic.audit(archive) == CLEAN
    assert_learns(model, held_out, url, [server], archive, *QUICKLY, gain=1.2)


def test_one_device_that_claims_to_be_a_hundred_writers_does_no_harm(
    reference, model, lexicon, held_out, redis, store, start_server, archive, tmp_path, random
):
    (tmp_path / "writer-keys").write_text(key := "w" * 32)
    (tmp_path / "tokens").write_text(back_end := "b" * 32)
    options = ("--writer-key-file", tmp_path / "writer-keys", "--token-file", tmp_path / "tokens")
    server = start_server(*options, "--writer-rate", 0)
    lines = list(Corpus([held_out]))
    for seed in range(2):
        device = Population(lexicon, lines, "short-words", 100, seed)
        device.visit(server.address, 1400, token=mint(key, "one device", 600), deadline=10)
        honest = Population(lexicon, lines, "long-words", 50, seed)
        honest.visit(server.address, 700, token=back_end, deadline=10)
        train(model, redis.address, archive)
        state = read_registry(store)
        newest = state.records[-1].version
        eventually(lambda: metric(server, "phrasebar_policy_info", version=newest))  # noqa: B023

    queries = read_queries(lexicon, sample_contexts(lines, 2000, random))
    first, *later = (
        true_reward(Sampler(lexicon, state.policy(r.version)), honest._writer, queries, random)
        for r in state.records[1:]
    )
    assert min(later) > first
