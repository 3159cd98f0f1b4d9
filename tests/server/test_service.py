import asyncio
import contextlib
from collections import Counter

import grpc
import psutil
import pytest
from grpc import StatusCode
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.common import eventually
from phrasebar.client import AsyncClient, Client, ClientError
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import DEFAULT
from phrasebar.server import limits
from phrasebar.store.registry_io import update_registry
from phrasebar.v1 import suggestion_pb2 as api
from phrasebar.v1.suggestion_pb2 import Outcome, SuggestRequest
from tests.support import metric, result, stored_events, ticket_of


def test_with_nothing_published_the_default_is_served(client):
    response = client.suggest("The food ")
    assert (response.policy_version, len(response.suggestions)) == (DEFAULT.version, 3)


def test_a_reference_bar_is_three_phrases_of_six_words(shared_client):
    response = shared_client.suggest("The food ", request_id="7")
    assert (response.request_id, response.policy_version) == ("7", REFERENCE.version)
    assert [(s.slot, len(s.words)) for s in response.suggestions] == [(0, 6), (1, 6), (2, 6)]
    assert all(
        s.log_propensity == pytest.approx(sum(s.log_propensities)) for s in response.suggestions
    )
    assert ticket_of(response).log_propensities == [
        p for s in response.suggestions for p in s.log_propensities
    ]


def test_a_stream_answers_in_order(shared_client):
    requests = (SuggestRequest(request_id=str(number)) for number in range(50))
    assert [r.request_id for r in shared_client.stub.SuggestStream(requests)] == [
        str(n) for n in range(50)
    ]


def test_a_ticket_keeps_only_the_context_that_the_model_used(shared_client):
    assert ticket_of(shared_client.suggest("Lobster friendly why the ")).context == "the"


def test_a_kept_phrase_keeps_its_slot_and_its_word(client, store):
    response = client.suggest("Thank", continuing={"slot": 1, "next_word": "you"})
    assert [suggestion.slot for suggestion in response.suggestions] == [0, 2]
    assert all(suggestion.words[0] != "you" for suggestion in response.suggestions)
    outcomes = [Outcome(ticket=response.ticket, slot=slot, words_accepted=2) for slot in (1, 2)]
    assert client.report(outcomes) == [api.OUTCOME_STATUS_NOT_SHOWN, api.OUTCOME_STATUS_STORED]
    assert [event.phrase for event in stored_events(store)] == [1]


def test_one_bad_outcome_blocks_no_other(client, store):
    ticket = client.suggest("").ticket
    outcomes = [
        Outcome(ticket=ticket[::-1]),
        Outcome(ticket=ticket, words_accepted=7),
        Outcome(ticket=ticket),
    ]
    expected = [
        api.OUTCOME_STATUS_BAD_TICKET,
        api.OUTCOME_STATUS_NOT_SHOWN,
        api.OUTCOME_STATUS_STORED,
    ]
    assert client.report(outcomes) == expected
    assert len(stored_events(store)) == 1


@given(st.integers(0, 10_000), st.integers(1, 255), st.binary(max_size=40))
def test_no_changed_ticket_is_taken(shared_client, place, flip, noise):
    changed = bytearray(ticket := shared_client.suggest("").ticket)
    changed[place % len(ticket)] ^= flip
    forged = [bytes(changed), ticket[: place % len(ticket)], noise, ticket + noise + b"x"]
    assert set(shared_client.report([Outcome(ticket=t) for t in forged])) == {
        api.OUTCOME_STATUS_BAD_TICKET
    }


def test_metrics_count_a_revised_and_repeated_outcome_once(reference, server, client):
    ticket = client.suggest("").ticket
    for revision, words in enumerate((0, 3, 2)):
        client.report([Outcome(ticket=ticket, words_accepted=words, revision=revision)] * 2)
    names = (
        "tickets",
        "bars_shown",
        "bars_accepted",
        "words_accepted",
        "words_undone",
        "words_shown",
    )
    assert [metric(server, f"phrasebar_{n}_total", version=REFERENCE.version) for n in names] == [
        1,
        1,
        1,
        3,
        1,
        18,
    ]
    assert metric(server, "phrasebar_outcomes_total", status="stored") == 6
    assert metric(server, "phrasebar_request_seconds_count", method="Suggest") == 1


def test_status_does_not_count_an_acceptance_that_was_undone(reference, client, redis):
    kept, undone = (client.suggest("").ticket for _ in range(2))
    client.report([Outcome(ticket=ticket, words_accepted=1) for ticket in (kept, undone)])
    client.report([Outcome(ticket=undone, revision=1)])

    def rate():
        rates = result("status", "--redis", redis.address)["acceptance"]
        return rates.get(REFERENCE.version, {}).get("acceptance_rate")

    eventually(lambda: rate() == 0.5)


def test_some_cohorts_stay_on_the_baseline_until_a_policy_is_published_by_hand(
    client, store, redis
):
    def versions():
        return Counter(client.suggest("", writer_id=str(n)).policy_version for n in range(600))

    update_registry(store, lambda state: state.publishing(REFERENCE, {}, by_trainer=True))
    eventually(lambda: client.suggest("", writer_id="").policy_version == REFERENCE.version)
    assert 15 < versions()[DEFAULT.version] < 50
    assert result("policy", "baseline", 0.5, "--redis", redis.address)["baseline"]["share"] == 0.5
    eventually(lambda: versions()[DEFAULT.version] > 250)
    result("policy", "publish", "reference", "--redis", redis.address)
    eventually(lambda: [*versions()] == [REFERENCE.version])


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("count", 9),
        ("max_words", 13),
        ("writer_id", "w" * 129),
        ("request_id", "r" * 129),
        ("privacy", 7),
        ("continuing", {"slot": 3}),
        ("blocked_words", ["w"] * (limits.MAX_BLOCKED + 1)),
        ("personal_words", ["w"] * (limits.MAX_PERSONAL + 1)),
        ("passed_over_words", ["w"] * (limits.MAX_PASSED_OVER + 1)),
        ("personal_words", ["w" * 65]),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 20 else "",
)
def test_a_request_past_a_limit_is_refused_by_name(shared_client, field, value):
    with pytest.raises(ClientError, match=f"INVALID_ARGUMENT: .*{field}"):
        shared_client.suggest("", **{field: value})


def test_large_messages_and_batches_are_refused(shared_client):
    with pytest.raises(ClientError, match="RESOURCE_EXHAUSTED"):
        shared_client.suggest("x" * limits.MAX_MESSAGE_BYTES)
    with pytest.raises(ClientError, match="at most 1000 outcomes"):
        shared_client.report([Outcome()] * (limits.MAX_OUTCOMES + 1))


def test_limits_on_rate_and_streams(start_server):
    server = start_server("--writer-rate", 0.05, "--max-streams", 1)
    with Client(server.address, deadline=10) as client:
        requests = (SuggestRequest(writer_id=client.writer_id) for _ in range(6))
        assert [r.shed for r in client.stub.SuggestStream(requests)] == [False] * 4 + [True] * 2
        with pytest.raises(ClientError, match="rate limit"):
            client.suggest("")
        eventually(lambda: metric(server, "phrasebar_open_streams") == 0)
        client.writer_id = "another"
        assert client.keyboard().wait()
        second = client.keyboard()
        assert eventually(lambda: second.error).code == StatusCode.RESOURCE_EXHAUSTED


def test_a_flood_is_partly_shed_and_the_server_recovers(server):
    heavy = SuggestRequest(count=8, max_words=12, personal_words=[f"a{n}" for n in range(1000)])

    async def scenario():
        async with AsyncClient(server.address) as client:
            calls = []
            for _ in range(600):
                calls.append(call := client.open_stream())
                await call.write(SuggestRequest())
                await call.read()

            async def flood(call, number):
                shed = []
                for turn in range(4):
                    heavy.blocked_words[:] = [f"{number} {turn}"]  # defeats the cache of word lists
                    await call.write(SuggestRequest.FromString(heavy.SerializeToString()))
                    shed.append((await call.read()).shed)
                return sum(shed)

            shed = await asyncio.gather(*map(flood, calls, range(600), strict=True))
            await asyncio.sleep(1)
            return sum(shed), await flood(calls[0], 0)

    shed, still = asyncio.run(scenario())
    assert (0 < shed < 2400, still) == (True, 0)
    assert metric(server, "phrasebar_requests_total", code="RESOURCE_EXHAUSTED") == shed


def test_a_seed_repeats_the_draws(start_server):
    def bars(seed):
        with Client(start_server("--seed", seed).address, deadline=10) as client:
            return [client.suggest("An", personal_words=["Ana", "Ann"]).suggestions for _ in "abc"]

    assert bars(1) == bars(1) != bars(2)


def test_caches_are_bounded_in_bytes(server, client):
    def resident_after(numbers):
        for number in numbers:
            words = [f"{number}-{n}".ljust(64, "ж") for n in range(limits.MAX_PERSONAL)]
            with contextlib.suppress(ClientError):  # these are heavy enough to be shed
                client.suggest("a", personal_words=words, blocked_words=words[:100])
        return psutil.Process(server.process.pid).memory_info().rss >> 20

    full = resident_after(range(100))
    assert resident_after(range(100, 200)) - full < 30  # uncapped, they would take 140 MiB


def test_health_and_reflection(shared_client):
    name = "phrasebar.v1.SuggestionService"
    with grpc.insecure_channel(shared_client.address) as channel:
        check = health_pb2_grpc.HealthStub(channel).Check(
            health_pb2.HealthCheckRequest(service=name)
        )
        assert check.status == check.SERVING
        assert name in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_one_server_holds_two_thousand_streams(server):
    async def scenario():
        async with AsyncClient(server.address) as client:
            calls = []
            for _ in range(2000):
                calls.append(call := client.open_stream())
                await call.write(SuggestRequest())
                await call.read()
            assert metric(server, "phrasebar_open_streams") == 2000
            for call in calls:
                await call.write(SuggestRequest())
                assert len((await call.read()).suggestions) == 3

    asyncio.run(scenario())
    eventually(lambda: metric(server, "phrasebar_open_streams") == 0)


def test_workers_share_a_port_and_a_metrics_page_but_not_their_draws(reference, start_server):
    server, bars = start_server("--workers", 2), []
    for _ in range(24):
        with Client(server.address, deadline=10) as client:
            bars.append(str(client.suggest("", count=8, max_words=12).suggestions))
    served = [
        metric(server, "phrasebar_requests_total", code="OK", worker=worker) for worker in "01"
    ]
    assert (sum(served), len(set(bars))) == (24, 24)
    assert min(served) > 0
    server.process.terminate()
    assert server.process.wait(20) == 0
