from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.errors import ConfigError, PolicyError, StoreError
from phrasebar.policy.policy import Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.store.connection import Store
from phrasebar.store.pseudonyms import cohort_of
from phrasebar.store.registry import Canary, Registry
from phrasebar.store.registry_io import read_registry, update_registry

FIRST, SECOND = Policy(weights={"lm": 3}), Policy(weights={"lm": 4})


def test_rollbacks_walk_back_through_parents_and_pause():
    state = Registry().publishing(FIRST, {}).publishing(SECOND, {}).rolling_back()
    assert (state.live, state.paused) == (FIRST.version, True)
    assert state.rolling_back().live == DEFAULT.version
    assert state.rolling_back(SECOND.version[:6]).live == SECOND.version
    assert not state.resuming().paused
    with pytest.raises(PolicyError, match="nothing to roll back to"):
        state.rolling_back().rolling_back()


def test_a_rollback_ends_a_canary_and_leaves_the_live_policy():
    state = Registry().publishing(FIRST, {}).publishing(SECOND, {}, 0.1).rolling_back()
    assert (state.live, state.canary) == (FIRST.version, None)


def test_rollbacks_retrace_a_policy_that_was_published_twice():
    state = Registry().publishing(FIRST, {}).publishing(SECOND, {}).publishing(FIRST, {})
    stored_without_history = state.model_dump_json(exclude={"history"}).encode()
    for back in (state, Registry.parse(stored_without_history)):
        path = [(back := back.rolling_back()).live for _ in range(3)]
        assert path == [SECOND.version, FIRST.version, DEFAULT.version]


@given(st.lists(st.sampled_from([None, FIRST, SECOND, DEFAULT])))
def test_a_rollback_always_undoes_the_last_change_not_yet_undone(steps):
    state, lives = Registry(), [DEFAULT.version]
    for policy in steps:
        if policy:
            state = state.publishing(policy, {})
            lives += [policy.version] * (policy.version != lives[-1])
        elif len(lives) > 1:
            state, lives = state.rolling_back(), lives[:-1]
        assert state.live == lives[-1]


def test_a_policy_keeps_its_reward_and_its_version():
    state = Registry().publishing(FIRST, {}).publishing(FIRST.with_reward("letters"), {})
    assert (state.live, state.policy(state.live).reward) == (FIRST.version, "letters")
    assert state.rolling_back().live == DEFAULT.version


@pytest.mark.parametrize("share", [0.01, 0.2])
def test_each_canary_takes_its_own_share_of_writers_from_enough_cohorts(share):
    writers = [(cohort_of(str(number)), str(number)) for number in range(20_000)]
    canaries = [Canary(version="v", share=share, since=0, salt=salt) for salt in range(10)]
    chosen = [{writer for writer in writers if canary.includes(*writer)} for canary in canaries]
    assert sum(map(len, chosen)) / 10 == pytest.approx(share * len(writers), rel=0.15)
    assert min(len({cohort for cohort, _ in some}) for some in chosen) > 15
    assert len(chosen[0] & chosen[1]) < len(chosen[0]) / 2


def test_concurrent_publishers_lose_nothing(store):
    def publish(lm):
        update_registry(store, lambda state: state.publishing(Policy(weights={"lm": lm}), {}))

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(publish, range(3, 9)))
    records = read_registry(store).records
    assert [record.parent for record in records[1:]] == [record.version for record in records[:-1]]
    assert len(records) == 7


def test_errors_never_quote_the_password(redis):
    with pytest.raises(ConfigError) as malformed:
        Store("redis://:hush-hush@host:port")
    with pytest.raises(StoreError) as refused:
        read_registry(Store(redis.address.replace("//", "//nobody:hush-hush@")))
    assert "hush-hush" not in f"{malformed.value} {refused.value}"


def test_the_baseline_is_the_last_policy_that_reached_everyone_by_hand():
    trained = Registry().publishing(FIRST, {}, by_trainer=True)
    assert (trained.baseline.version, trained.baseline.since_ms) == (
        DEFAULT.version,
        trained.live_ms,
    )
    assert len(trained.baseline.cohorts) == 13
    assert (
        trained.publishing(SECOND, {}, 0.5, by_trainer=True).promoting().baseline
        == trained.baseline
    )
    assert trained.publishing(SECOND, {}, 0.5).baseline == trained.baseline
    for state in (trained.publishing(SECOND, {}), trained.publishing(SECOND, {}, 0.5).promoting()):
        assert (state.baseline.version, state.baseline.since_ms) == (SECOND.version, 0)
        assert state.baseline.cohorts != trained.baseline.cohorts
        assert state.rolling_back().baseline.version == FIRST.version
    assert not trained.holding_back(0).baseline.cohorts


def test_a_stored_registry_implies_its_baseline():
    state = Registry().publishing(FIRST, {"source": "operator"})
    state = state.publishing(SECOND, {"source": "train"}, by_trainer=True)
    stored = Registry.parse(state.model_dump_json(exclude={"baseline"}).encode())
    assert (stored.baseline.version, stored.baseline.since_ms) == (FIRST.version, state.live_ms)


@pytest.mark.parametrize("source", ["operator", "train"])
def test_a_stored_canary_is_the_trainers_only_if_its_record_says_so(source):
    state = Registry().publishing(FIRST, {"source": source}, 0.5)
    stored = state.model_dump_json(exclude={"baseline": True, "canary": {"by_trainer"}})
    assert Registry.parse(stored.encode()).canary.by_trainer == (source == "train")


def test_a_year_of_word_weights_leaves_the_registry_small_and_able_to_roll_back():
    state = Registry().publishing(FIRST.with_words({"lol": 1}), {})
    for night in range(365):
        before, policy = state, SECOND.with_words({"lol": 2 + night / 10})
        state = state.publishing(policy, {}, by_trainer=True)
        assert not state.has_lost(before)
    assert Registry().publishing(FIRST, {}).has_lost(state)
    assert len(state.records) == 12
    assert state.policy(state.baseline.version).words == {"lol": 1}
    while state.history:
        state = state.rolling_back()
    assert state.live == state.baseline.version == DEFAULT.version
