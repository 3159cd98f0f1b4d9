import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from benchmarks.common import eventually
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.client import Client, ClientError
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.store.connection import Store
from phrasebar.store.registry import Record
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.v1.suggestion_pb2 import OUTCOME_STATUS_STORED, Outcome, ReportOutcomesRequest
from tests.corpus import reviews
from tests.relay import Relay
from tests.support import archived, metric, publish, result, stored_events, ticket_of

LEARNED = Policy(weights={"lm": 3, "long_word": 1})


def assert_serves_but_refuses_outcomes(client, policy):
    response = client.suggest("")
    assert (len(response.suggestions), response.policy_version) == (3, policy.version)
    with pytest.raises(ClientError, match="UNAVAILABLE: Redis"):
        client.report(outcomes := [Outcome(ticket=response.ticket)])
    return outcomes


def test_redis_stalled_then_full(client, redis, store):
    publish(store, LEARNED, client)
    redis.process.send_signal(signal.SIGSTOP)
    try:
        assert_serves_but_refuses_outcomes(client, LEARNED)
    finally:
        redis.process.send_signal(signal.SIGCONT)
    with store.primary("") as admin:
        admin.config_set("maxmemory", 1)
        outcomes = assert_serves_but_refuses_outcomes(client, LEARNED)
        admin.config_set("maxmemory", 0)
    assert client.report(outcomes) == [OUTCOME_STATUS_STORED]


def test_reports_share_a_write_and_outlive_a_caller_who_hangs_up(client, store):
    with store.primary("") as admin:
        admin.config_resetstat()
    requests = [
        ReportOutcomesRequest(outcomes=[Outcome(ticket=client.suggest("").ticket)])
        for _ in range(40)
    ]
    calls = [client.stub.ReportOutcomes.future(request) for request in requests]
    for call in calls[::2]:
        call.cancel()
    assert all(call.result(10).statuses == [OUTCOME_STATUS_STORED] for call in calls[1::2])
    stored = {event.ticket.id for event in stored_events(store)}
    assert stored >= {ticket_of(request.outcomes[0]).id for request in requests[1::2]}
    with store.primary("") as admin:
        assert admin.info("commandstats")["cmdstat_eval"]["calls"] < 20


def test_redis_down_at_start_and_later(start_server, redis, store, tmp_path):
    publish(store, LEARNED)
    redis.process.kill()
    server = start_server()
    with Client(server.address, deadline=10) as client:
        outcomes = assert_serves_but_refuses_outcomes(client, DEFAULT)
        assert (
            metric(server, "phrasebar_redis_up") == metric(server, "phrasebar_policy_synced") == 0
        )
        with embedded_redis(tmp_path / "redis", port=int(redis.address.rpartition(":")[2])):
            eventually(lambda: client.suggest("").policy_version == LEARNED.version)
            assert client.report(outcomes) == [OUTCOME_STATUS_STORED]
        eventually(lambda: metric(server, "phrasebar_redis_up") == 0)
        assert_serves_but_refuses_outcomes(client, LEARNED)


def test_a_wiped_redis_changes_nothing_and_is_restored(server, client, store, archive):
    publish(store, LEARNED, client)
    client.report([Outcome(ticket=client.suggest("").ticket)])
    eventually(lambda: metric(server, "phrasebar_backlog_events") == 1)
    archive.sync(store)
    before = read_registry(store)
    with store.primary("") as admin:
        admin.flushall()
    eventually(lambda: metric(server, "phrasebar_backlog_events") == 0)
    assert client.suggest("").policy_version == LEARNED.version
    archive.sync(store)
    assert read_registry(store) == before


@pytest.mark.parametrize("command", [["resume"], ["publish", "keystrokes", "--canary", 0.5]])
def test_a_command_after_a_wipe_does_not_lose_the_live_policy(
    server, client, redis, store, archive, command
):
    publish(store, LEARNED, client)
    archive.sync(store)
    with store.primary("") as admin:
        admin.flushall()
    if canary := result("policy", *command, "--redis", redis.address)["canary"]:
        eventually(lambda: metric(server, "phrasebar_policy_info", role="canary"))
    assert client.suggest("", writer_id="").policy_version == LEARNED.version
    archive.sync(store)
    state = read_registry(store)
    assert (state.live, bool(state.canary)) == (LEARNED.version, bool(canary))


@pytest.mark.parametrize("weights", [{"lm": 2, "colour": 1}, {"lm": 80}, {"lm": 3}])
def test_a_bad_or_altered_policy_is_refused(server, client, store, weights):
    publish(store, LEARNED, client)
    bad = Record(version="bad", policy={"weights": weights}, parent=LEARNED.version)
    changes = {"live": "bad", "history": (LEARNED.version,)}
    update_registry(
        store, lambda state: state.model_copy(update=changes | {"records": (*state.records, bad)})
    )
    eventually(lambda: metric(server, "phrasebar_policy_refused") == 1)
    assert client.suggest("").policy_version == LEARNED.version
    update_registry(store, lambda state: state.rolling_back())
    eventually(lambda: metric(server, "phrasebar_policy_refused") == 0)


def test_sigterm_lets_a_report_in_flight_finish(server, client, store):
    outcome = Outcome(ticket=client.suggest("").ticket)
    with store.primary("") as admin, ThreadPoolExecutor() as threads:
        admin.client_pause(1500, all=False)
        report = threads.submit(client.report, [outcome])
        eventually(lambda: any(c["cmd"] == "eval" for c in admin.client_list()))
        server.process.terminate()
        assert report.result() == [OUTCOME_STATUS_STORED]
    assert server.process.wait(20) == 0
    assert len(stored_events(store)) == 1


def test_a_hundred_swaps_under_load(reference, server, client, store, archive, lexicon):
    """No request fails, and each response's propensities are those of the version that it names."""
    policies = [
        Policy(weights={"lm": 1 + number / 20, "long_word": number % 3}) for number in range(100)
    ]
    done = threading.Event()

    def load():
        while not done.wait(0.02):
            responses = [client.suggest("The food was ", writer_id="") for _ in range(10)]
            for response in responses:
                ticket = ticket_of(response)
                assert ticket.policy_version == response.policy_version
                assert ticket.log_propensities == [
                    p for s in response.suggestions for p in s.log_propensities
                ]
            client.report([Outcome(ticket=response.ticket) for response in responses])

    with ThreadPoolExecutor() as threads:
        callers = [threads.submit(load) for _ in range(2)]
        try:
            for policy in policies:
                publish(store, policy, client)
        finally:
            done.set()
        for caller in callers:
            caller.result()
    archive.sync(store)
    log = archived(archive)
    versions = np.array(log["policy_version"])
    assert len(set(versions)) >= 95
    for policy in (policy for policy in policies if policy.version in versions):
        ratios, _ = LoggedBatch(lexicon, log.filter(versions == policy.version)).log_ratios(
            policy.vector
        )
        assert np.abs(ratios).max() < 1e-9
    assert metric(server, "phrasebar_policy_swaps_total") == 1 + 100
    assert not metric(server, "phrasebar_tickets_total", version=REFERENCE.version)  # retired


def test_a_rebuilt_model_rolls_out_beside_the_old(
    client, start_server, store, archive, lexicon, tmp_path
):
    publish(store, LEARNED, client)
    build_model(
        ["Aardvarks adore the food."] * 200 + reviews(500, seed=5), tmp_path / "new.model", order=3
    )
    with Client(start_server(model=tmp_path / "new.model").address, deadline=10) as new:
        assert new.suggest("").policy_version == LEARNED.version
        for issuer, receiver in ((client, new), (new, client)):
            receiver.report(
                [Outcome(ticket=issuer.suggest(text).ticket) for text in ("", "A", "The ")]
            )
    archive.sync(store)
    log = archived(archive)
    assert (len(log), len(set(log["model_version"].to_pylist()))) == (6, 2)
    ratios, backward = LoggedBatch(lexicon, log).log_ratios(LEARNED.vector)
    assert np.isfinite(backward(np.exp(ratios))).all()


def test_writing_over_the_served_model_changes_nothing(start_server, model, tmp_path):
    with Client(start_server(model=shutil.copy(model, tmp_path / "m")).address) as client:
        (tmp_path / "m").write_bytes(b"the start of another model")
        assert client.suggest("thank y").suggestions[0].words[0] == "you"


def test_a_failover_behind_one_address(start_server, redis, store, tmp_path, stack):
    successor = stack.enter_context(embedded_redis(tmp_path / "successor"))
    relay = stack.enter_context(Relay(redis.address))
    server = start_server(redis=f"redis://{relay.address}")
    with Client(server.address, deadline=10) as client:
        client.report([Outcome(ticket=client.suggest("").ticket)])
        with store.primary("") as admin:
            admin.replicaof(*successor.address[8:].split(":"))
        relay.target = successor.address
        client.outbox.admit(Outcome(ticket=client.suggest("").ticket))
        assert client.flush()
    assert len(stored_events(Store(successor.address))) == 1
    assert "read only replica" in server.log.read_text()


def test_a_canary_serves_its_writers_only(client, store):
    publish(store, LEARNED, share=0.3)

    def versions():
        return [client.suggest("", writer_id=str(writer)).policy_version for writer in range(200)]

    eventually(lambda: LEARNED.version in versions())
    assert 30 < versions().count(LEARNED.version) < 90
    assert versions() == versions()
    assert client.suggest("", writer_id="").policy_version == DEFAULT.version
