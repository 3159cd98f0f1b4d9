"""Whole training runs on simulated logs: what goes to everyone, and what has to be measured."""

import time

import numpy as np
import pytest

from benchmarks.gate import Deployment, Fussy, more_in_bar_than
from phrasebar.errors import LogError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.presets import DEFAULT, PRESETS
from phrasebar.policy.sampler import Sampler
from phrasebar.store.registry import Canary, Registry
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.store.status import read_jobs
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import Interval
from phrasebar.trainer.estimation.rewards import keystrokes_saved
from phrasebar.trainer.fitting.methods import OBJECTIVES
from phrasebar.trainer.gate.canary import canary_share, compare_arms, is_better, judge_canary
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.offline import (
    read_queries,
    sample_contexts,
    simulate_log,
    true_reward,
)
from phrasebar.trainer.simulation.population import TYPIST, Population
from phrasebar.trainer.simulation.writers import Writer
from phrasebar.trainer.thresholds import CANARY_ERROR_RATE, GROWTH_BETWEEN_LOOKS
from tests.support import publish, result

GOOD = Policy(weights={"lm": 3, "long_word": 6})


@pytest.fixture
def deployment(reference, lexicon, lines, store, archive):
    return Deployment(lexicon, lines, Writer(lexicon, "long-words"), store, archive, seed=0)


def test_a_dislike_that_the_reward_model_misses_is_caught_by_the_canary(deployment, lexicon):
    deployment.writer = Fussy(lexicon, more_in_bar_than(4))
    first, second = deployment.night(1500), deployment.night(3000)
    assert (first.decision, first.evidence["canary_share"]) == ("canary", 0.5)
    assert (second.decision, second.live) == ("rolled_back", REFERENCE.version)
    assert "since the last rollback" in deployment.night(0).reason
    assert deployment.night(1500, objective="paper").evidence["step"] <= 0.5


def test_the_run_that_promotes_a_canary_fits_again_from_it(deployment, store):
    first = Policy(weights={"lm": 2, "long_word": 1.5})
    update_registry(store, lambda state: state.publishing(first, {}, 0.5, by_trainer=True))
    assert deployment.night(2000, dry_run=True).candidate is None
    run, state = deployment.night(0, objective="paper", canary=0.5), read_registry(store)
    assert (run.decision, run.evidence["next"]["decision"]) == ("promoted", "canary")
    assert state.record(state.canary.version).parent == first.version == run.live
    back = state.rolling_back()
    assert (back.live, back.canary) == (state.record(first.version).parent, None)


def test_a_promotion_stands_and_is_recorded_if_the_next_fit_fails(deployment, store, monkeypatch):
    def fail(*_):
        raise LogError("a damaged file")

    monkeypatch.setitem(OBJECTIVES, "default", fail)
    update_registry(store, lambda state: state.publishing(GOOD, {}, 0.5, by_trainer=True))
    run, job = deployment.night(1500), read_jobs(store)["train"]
    assert (job.decision, run.live, read_registry(store).live) == ("promoted", *[GOOD.version] * 2)
    assert "failed, a damaged file" in job.reason


def test_the_reward_model_narrows_the_interval_of_the_trainers_canary(lexicon, lines):
    soft, sharp = DEFAULT.with_vector(DEFAULT.vector * 0.15), DEFAULT
    logs = []
    for seed, policy in enumerate((soft, sharp)):
        log, _ = Population(lexicon, lines, TYPIST, seed=seed).simulate(policy, 5000)
        logs += [row | {"cohort": f"{row['cohort']} {seed}"} for row in log.to_pylist()]
    batch = LoggedBatch(lexicon, schema.from_rows(logs), keystrokes_saved, DEFAULT.timing)

    def judge(trial, live, by_trainer):
        canary = Canary(version=trial.version, share=0.5, since=time.time(), by_trainer=by_trainer)
        return judge_canary(batch, len(batch), canary, trial, live)

    ours, by_hand = judge(sharp, soft, True), judge(sharp, soft, False)
    narrow, wide = (v.difference.high - v.difference.low for v in (ours, by_hand))
    assert narrow < 0.9 * wide
    assert ours.difference.low < by_hand.difference.value < ours.difference.high
    assert (ours.decision, judge(soft, sharp, True).decision) == ("promoted", "rolled_back")


def test_near_policies_share_their_bars_and_the_interval_still_covers(lexicon, lines, random):
    trial, writer = Policy(weights={"lm": 2, "long_word": 0.15}), Writer(lexicon, "long-words")
    queries, rows = read_queries(lexicon, sample_contexts(lines, 6000, random)), []
    for side, policy in enumerate((trial, REFERENCE)):
        log = simulate_log(Sampler(lexicon, policy), writer, queries[side::6], random)
        rows += [row | {"cohort": f"{row['cohort']} {side}"} for row in log.to_pylist()]
    batch = LoggedBatch(lexicon, schema.from_rows(rows))
    pooled, plain = (
        judge_canary(batch, len(batch), canary, trial, REFERENCE).difference
        for canary in (
            Canary(version=trial.version, share=0.5, since=time.time(), by_trainer=ours)
            for ours in (True, False)
        )
    )
    after, before = (
        true_reward(Sampler(lexicon, policy), writer, queries, np.random.default_rng(0))
        for policy in (trial, REFERENCE)
    )
    assert 0 < pooled.low < after - before < pooled.high
    assert pooled.high - pooled.low < (plain.high - plain.low) / 3


def test_the_first_candidate_is_one_that_evaluate_can_answer_for(
    deployment, model, archive, tmp_path
):
    (tmp_path / "candidate").write_text(Policy(**deployment.night(2000).candidate).to_json())
    found = result("evaluate", archive.path, "--model", model, "--policy", tmp_path / "candidate")
    assert found["doubts"] == []


def test_nothing_is_promoted_while_paused(deployment, store):
    publish(store, PRESETS["keystrokes"])
    update_registry(store, Registry.rolling_back)
    publish(store, GOOD, share=0.5)
    assert (deployment.night(2000).decision, read_registry(store).live) == (
        "paused",
        REFERENCE.version,
    )
    update_registry(store, Registry.resuming)
    assert deployment.night(0).decision == "promoted"


def test_a_policy_is_trained_and_judged_by_its_own_reward(deployment, store):
    publish(store, GOOD.with_reward("letters"), share=0.5)
    run = deployment.night(2000, reward="keystrokes")
    assert (run.decision, run.evidence["reward"]) == ("promoted", "letters")
    assert deployment.night(0, objective="paper").evidence["reward"] == "letters"


def test_a_look_is_counted_and_needs_more_bars_than_the_last(deployment, store):
    publish(store, Policy(weights={"lm": 2.001}), share=0.5)
    looks = [
        (deployment.night(bars), read_registry(store).canary.looks)[1] for bars in (1000, 50, 500)
    ]
    assert looks == [1, 1, 2]


def test_the_error_rate_holds_over_all_looks_together(random):
    """Each cohort has its own level, and the two sides have the same policy."""
    sizes = (600 * GROWTH_BETWEEN_LOOKS ** np.arange(0, 20, 2)).astype(int)
    wrong = 0
    for _ in range(400):
        cohort = random.integers(40, size=sizes[-1])
        rewards = random.poisson(random.gamma(50, 0.02, 40)[cohort])
        for look, size in enumerate(sizes, 1):
            arms = [cohort[:size] < 20, cohort[:size] >= 20]
            found = compare_arms(cohort[:size], rewards[:size], np.ones(size), arms, look)
            if not found.low <= 0 <= found.high:
                wrong += 1
                break
    assert wrong / 400 <= CANARY_ERROR_RATE


def test_a_likely_gain_is_enough_only_where_a_real_loss_is_ruled_out():
    likely, doubtful, wide = Interval(3, -1, 7), Interval(0.5, -1, 2), Interval(9, -3, 21)
    assert [is_better(interval, 2) for interval in (likely, doubtful, wide)] == [True, False, False]
    assert [is_better(interval, 0) for interval in (likely, Interval(3, 1, 5))] == [False, True]


def test_a_canary_takes_enough_writers_to_be_judged_up_to_half():
    precise, noisy = Interval(1, 0.999, 1.001), Interval(1, 0.9, 1.1)
    cases = ((precise, 256), (precise, 100), (precise, 45), (noisy, 256))
    assert [canary_share(0.1, *case, days=1) for case in cases] == [1 / 8, 1 / 4, 1 / 2, 1 / 2]


def test_with_nothing_published_the_default_is_trained_under_its_own_reward(
    lexicon, lines, store, archive
):
    deployment = Deployment(lexicon, lines, Writer(lexicon, "long-words"), store, archive, seed=0)
    run = deployment.night(6000)
    assert run.decision in ("canary", "published")
    assert run.evidence["reward"] == "keystrokes"
    assert run.candidate["timing"] == PRESETS["default"].to_dict()["timing"]
