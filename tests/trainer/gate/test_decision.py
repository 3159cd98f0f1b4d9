from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.gate import LIMITS, Fussy, few_ignored, noise, one_accepts_all, only_acceptances
from phrasebar.errors import ModelError
from phrasebar.ngram.build import build_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import Interval
from phrasebar.trainer.estimation.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.estimation.importance_weights import extrapolated
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet
from phrasebar.trainer.estimation.rewards import keystrokes_saved, word_accepted
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.methods import OBJECTIVES
from phrasebar.trainer.gate.decision import Withdrawals, fit_and_judge
from phrasebar.trainer.gate.gain import (
    Baseline,
    FoldFit,
    doubly_robust_gain,
    folds,
    held_out_log_ratios,
)
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.offline import (
    read_queries,
    sample_contexts,
    simulate_log,
    true_reward,
)
from phrasebar.trainer.simulation.population import Population
from phrasebar.trainer.simulation.typist import Passage, measure_savings
from phrasebar.trainer.simulation.writers import Writer
from phrasebar.trainer.thresholds import EXPLORATION_FLOOR, FOLDS
from tests.corpus import FRENCH, reviews


def judge(lexicon, log, live=REFERENCE, objective="default", reward=word_accepted):
    return fit_and_judge(LoggedBatch(lexicon, log, reward), live, OBJECTIVES[objective])


@pytest.mark.parametrize(
    ("kind", "objective"),
    [
        ("long-words", "paper"),
        ("long-words", "default"),
        ("adjectives", "default"),
        ("put-off", "default"),
    ],
)
def test_it_publishes_a_true_gain_and_goes_on_exploring(
    lexicon, lines, simulate, random, kind, objective
):
    verdict = judge(lexicon, log := simulate(kind, 2500), objective=objective)
    queries = read_queries(lexicon, sample_contexts(lines, 1500, random))
    writer = Writer(lexicon, kind)
    before, after = (
        true_reward(Sampler(lexicon, p), writer, queries, random)
        for p in (REFERENCE, verdict.candidate)
    )
    assert verdict.publish
    assert after > 1.1 * before
    assert (
        trust_region.exploration(LoggedBatch(lexicon, log), verdict.candidate) >= EXPLORATION_FLOOR
    )


def test_writers_who_all_fall_in_one_fold_teach_nothing(lexicon, simulate):
    log = simulate(bars=2400, writers=120)
    assert not judge(lexicon, log.filter(folds(log, FOLDS) == 0), objective="paper").publish


def test_logs_of_several_policies_train_together(lexicon, simulate):
    live = Policy(weights={"lm": 2, "long_word": 1})
    log = pa.concat_tables([simulate(bars=1500), simulate(bars=800, policy=live)])
    verdict = judge(lexicon, log, live)
    assert (verdict.publish, verdict.evidence["bars_fitted"], verdict.evidence["bars_judged"]) == (
        True,
        2300,
        800,
    )


def test_typists_teach_it_to_save_keystrokes(lexicon, lines, simulate, random):
    learned = judge(lexicon, simulate("typist", 5000), reward=keystrokes_saved).candidate
    passages = [Passage(lexicon, line) for line in lines]
    before, after = (
        measure_savings(Sampler(lexicon, p), passages, random).keystrokes_saved
        for p in (REFERENCE, learned)
    )
    assert after > before + 0.003


def test_word_weights_that_predict_better_get_a_canary_of_their_own(lexicon, lines):
    """The fit itself finds nothing here, so only the likelihood can speak for them."""
    text = [f"{line[:30]} hunter" for line in lines]
    log, _ = Population(lexicon, text, "typist", 100).simulate(DEFAULT, 6000)
    batch = LoggedBatch(lexicon, log, keystrokes_saved, DEFAULT.timing)
    fresh, after_a_rollback = (
        fit_and_judge(batch, DEFAULT, lambda _, parent: parent, Withdrawals(count=count))
        for count in (0, 1)
    )
    assert (fresh.publish, fresh.canary_share, after_a_rollback.publish) == (True, 0.5, False)
    assert fresh.candidate.words["hunter"] > 0


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (noise, "no sure gain"),
        (only_acceptances, "almost no ignored"),
        (few_ignored, "not a fair sample"),
        (partial(few_ignored, share=0.5), "not a fair sample"),
        (lambda rows, _: rows[:200], "too few bars"),
    ],
)
def test_it_declines_a_misleading_log(lexicon, simulate, random, spoil, reason):
    log = simulate("put-off", 4000, live := Policy(weights={"lm": 0.8}))
    objective = "default" if spoil is noise else "paper"  # the other checks ignore the fit
    verdict = judge(lexicon, schema.from_rows(spoil(log.to_pylist(), random)), live, objective)
    assert not verdict.publish
    assert reason in verdict.reason


def test_weight_lost_to_truncation_goes_to_the_heaviest_phrases():
    weights = extrapolated(np.log([0.1] * 940 + [15.0] * 60), np.ones(1000), 10)
    assert weights.mean() == pytest.approx(1)
    assert weights[:940] == pytest.approx(0.1)


@pytest.mark.parametrize("limit", ["sated", "spoilt"])
def test_it_stops_short_of_phrases_that_spoil_the_whole_bar(lexicon, lines, random, limit):
    writer, reference = Fussy(lexicon, LIMITS[limit]), Sampler(lexicon, REFERENCE)
    queries = read_queries(lexicon, sample_contexts(lines, 4000, random))
    log = simulate_log(reference, writer, queries, random)
    greedy = Policy(weights={"lm": 2, "long_word": 4})
    verdict = fit_and_judge(LoggedBatch(lexicon, log), REFERENCE, lambda *_: greedy)
    before, whole_way, published = (
        true_reward(Sampler(lexicon, policy), writer, queries, random)
        for policy in (REFERENCE, greedy, verdict.candidate)
    )
    assert whole_way < before
    assert verdict.publish
    assert published > before


def estimated_gain(batch, fold_fit):
    ratios, live = held_out_log_ratios(batch, [fold_fit]), Baseline.of(batch, REFERENCE, [fold_fit])
    return doubly_robust_gain(batch, np.ones(len(batch)), [fold_fit], ratios, live)


def test_a_short_step_is_proven_by_logged_reward_and_a_long_one_needs_a_canary(lexicon, simulate):
    batch = LoggedBatch(lexicon, simulate(bars=4000))
    short, long = (
        fit_and_judge(batch, REFERENCE, lambda *_, policy=policy: policy)
        for policy in (Policy(weights={"lm": 2, "long_word": weight}) for weight in (0.3, 4))
    )
    assert (short.publish, short.canary_share) == (True, None)
    assert (long.publish, long.canary_share) == (True, 0.5)


def test_a_new_model_does_not_make_the_live_policy_differ_from_itself(lexicon, lines, tmp_path):
    earlier = Lexicon(build_model(reviews(3000), tmp_path / "m", order=2))
    batch = LoggedBatch(
        lexicon, Population(earlier, lines, "long-words").simulate(REFERENCE, 1000)[0]
    )
    everyone = np.ones(len(batch))
    fold_fit = FoldFit(REFERENCE, TrainingSet(RewardFeatures(batch), everyone), everyone > 0)
    assert estimated_gain(batch, fold_fit) == Interval(0, 0, 0)


def test_a_model_of_another_language_is_named(simulate, tmp_path):
    with pytest.raises(ModelError, match="does not match the log"):
        judge(Lexicon(build_model(FRENCH, tmp_path / "m")), simulate(bars=600))


def test_whole_bar_weights_overrule_a_reward_model_that_misses_the_spoiling(lexicon, lines, random):
    writer, reference = Fussy(lexicon, LIMITS["spoilt"]), Sampler(lexicon, REFERENCE)
    queries = read_queries(lexicon, sample_contexts(lines, 30_000, random))
    batch = LoggedBatch(lexicon, simulate_log(reference, writer, queries, random))
    candidate, everyone = Policy(weights={"lm": 2, "long_word": 1.5}), np.ones(len(batch))
    untaught = TrainingSet(RewardFeatures(batch), everyone * 1e-12)
    gain = estimated_gain(batch, FoldFit(candidate, untaught, everyone > 0))
    before, after = (
        true_reward(s, writer, queries[:10_000], random)
        for s in (reference, Sampler(lexicon, candidate))
    )
    by_phrase = evaluate(batch, phrase_log_weights(batch, candidate, "phrase"))
    assert gain.low < after - before < gain.high < by_phrase.at(10).self_normalised.value - before


def test_a_writer_who_accepts_everything_is_set_aside(lexicon, simulate, random):
    verdict = judge(
        lexicon, schema.from_rows(one_accepts_all(simulate("neutral").to_pylist(), random))
    )
    assert verdict.evidence["cohorts_set_aside"] == 1
    assert verdict.candidate.weights["lm"] > 2
