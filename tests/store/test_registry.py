from concurrent.futures import ThreadPoolExecutor

import pytest

from phrasebar.errors import ConfigError, PolicyError, StoreError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.store.connection import Store
from phrasebar.store.registry import Canary, Registry, read_registry, update_registry

FIRST, SECOND = Policy(weights={"lm": 3}), Policy(weights={"lm": 4})


def test_rollbacks_walk_back_through_parents_and_pause():
    state = Registry().publishing(FIRST, {}).publishing(SECOND, {}).rolling_back()
    assert (state.live, state.paused) == (FIRST.version, True)
    assert state.rolling_back().live == REFERENCE.version
    assert state.rolling_back(SECOND.version[:6]).live == SECOND.version
    assert not state.resuming().paused
    with pytest.raises(PolicyError, match="nothing to roll back to"):
        state.rolling_back().rolling_back()


def test_a_rollback_ends_a_canary_and_leaves_the_live_policy():
    state = Registry().publishing(FIRST, {}).publishing(SECOND, {}, 0.1).rolling_back()
    assert (state.live, state.canary) == (FIRST.version, None)


def test_each_canary_takes_its_own_share_of_writers():
    writers = [str(number) for number in range(5000)]
    one, two = (
        {w for w in writers if Canary(version="v", share=0.2, since=since).includes(w)}
        for since in (1, 2)
    )
    assert len(one) == pytest.approx(1000, rel=0.1)
    assert len(one & two) == pytest.approx(200, rel=0.25)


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
