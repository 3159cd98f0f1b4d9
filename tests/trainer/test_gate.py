from functools import partial

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.gate import LIMITS, Fussy, few_ignored, noise, one_accepts_all, only_acceptances
from phrasebar.errors import ConflictError, ModelError
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.presets import PRESETS
from phrasebar.policy.query import Lexicon
from phrasebar.policy.sampler import Sampler
from phrasebar.store.registry import read_registry
from phrasebar.trainer import log as logs
from phrasebar.trainer import restraint
from phrasebar.trainer.acceptance import Appearance, TrainingSet
from phrasebar.trainer.estimators import Interval
from phrasebar.trainer.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.fitting import OBJECTIVES
from phrasebar.trainer.gain import Baseline, Trial, doubly_robust_gain, held_out_log_ratios
from phrasebar.trainer.gate import fit_and_judge, folds
from phrasebar.trainer.population import Population
from phrasebar.trainer.report import write_report
from phrasebar.trainer.rewards import keystrokes_saved, word_accepted
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.simulation import read_queries, sample_contexts, simulate_log, true_reward
from phrasebar.trainer.thresholds import EXPLORATION_FLOOR, FOLDS
from phrasebar.trainer.training import Plan, Trainer
from phrasebar.trainer.typist import measure_savings
from phrasebar.trainer.weighting import extrapolated
from phrasebar.trainer.writers import Writer
from tests.corpus import FRENCH, reviews
from tests.support import publish


def judge(lexicon, log, live=REFERENCE, objective="default", reward=word_accepted):
    return fit_and_judge(Sample(lexicon, log, reward), live, OBJECTIVES[objective])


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
    verdict = judge(lexicon, log := simulate(kind, 4000), objective=objective)
    queries = read_queries(lexicon, sample_contexts(lines, 3000, random))
    writer = Writer(lexicon, kind)
    before, after = (
        true_reward(Sampler(lexicon, p), writer, queries, random)
        for p in (REFERENCE, verdict.candidate)
    )
    assert verdict.publish
    assert after > 1.1 * before
    assert restraint.exploration(Sampler(lexicon, verdict.candidate), log) >= EXPLORATION_FLOOR


def test_writers_who_all_fall_in_one_fold_teach_nothing(lexicon, simulate):
    log = simulate(bars=2400, writers=120)
    assert not judge(lexicon, log.filter(folds(log, FOLDS) == 0)).publish


def test_logs_of_several_policies_train_together(lexicon, simulate):
    live = Policy(weights={"lm": 2, "long_word": 1})
    verdict = judge(
        lexicon, pa.concat_tables([simulate(bars=1500), simulate(bars=800, policy=live)]), live
    )
    assert (verdict.publish, verdict.evidence["bars_fitted"], verdict.evidence["bars_judged"]) == (
        True,
        2300,
        800,
    )


def test_typists_teach_it_to_save_keystrokes(lexicon, lines, simulate, random):
    learned = judge(lexicon, simulate("typist", 8000), reward=keystrokes_saved).candidate
    before, after = (
        measure_savings(Sampler(lexicon, p), lines, random).keystrokes_saved
        for p in (REFERENCE, learned)
    )
    assert after > before + 0.003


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
    verdict = judge(lexicon, logs.from_rows(spoil(log.to_pylist(), random)), live)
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
    verdict = fit_and_judge(Sample(lexicon, log), REFERENCE, lambda *_: greedy.vector)
    before, whole_way, published = (
        true_reward(Sampler(lexicon, policy), writer, queries, random)
        for policy in (REFERENCE, greedy, verdict.candidate)
    )
    assert whole_way < before
    assert verdict.publish
    assert published > before


def estimated_gain(sample, trial):
    ratios, live = held_out_log_ratios(sample, [trial]), Baseline.of(sample, REFERENCE, [trial])
    return doubly_robust_gain(sample, np.ones(len(sample)), [trial], ratios, live)


def test_a_short_step_is_proven_by_logged_reward_and_a_long_one_needs_a_canary(lexicon, simulate):
    sample = Sample(lexicon, simulate(bars=4000))
    short, long = (
        fit_and_judge(sample, REFERENCE, lambda *_, policy=policy: policy.vector)
        for policy in (Policy(weights={"lm": 2, "long_word": weight}) for weight in (0.3, 4))
    )
    assert (short.publish, short.canary_share) == (True, None)
    assert (long.publish, long.canary_share) == (True, 0.5)


def test_a_new_model_does_not_make_the_live_policy_differ_from_itself(lexicon, lines, tmp_path):
    earlier = Lexicon(build_model(reviews(3000), tmp_path / "m", order=2))
    sample = Sample(lexicon, Population(earlier, lines, "long-words").simulate(REFERENCE, 1000)[0])
    everyone = np.ones(len(sample))
    trial = Trial(REFERENCE, TrainingSet(Appearance(sample), everyone), everyone > 0)
    assert estimated_gain(sample, trial) == Interval(0, 0, 0)


def test_a_model_of_another_language_is_named(simulate, tmp_path):
    with pytest.raises(ModelError, match="does not match the log"):
        judge(Lexicon(build_model(FRENCH, tmp_path / "m")), simulate(bars=600))


def test_whole_bar_weights_overrule_a_reward_model_that_misses_the_spoiling(lexicon, lines, random):
    writer, reference = Fussy(lexicon, LIMITS["spoilt"]), Sampler(lexicon, REFERENCE)
    queries = read_queries(lexicon, sample_contexts(lines, 30_000, random))
    sample = Sample(lexicon, simulate_log(reference, writer, queries, random))
    candidate, everyone = Policy(weights={"lm": 2, "long_word": 1.5}), np.ones(len(sample))
    untaught = TrainingSet(Appearance(sample), everyone * 1e-12)
    gain = estimated_gain(sample, Trial(candidate, untaught, everyone > 0))
    before, after = (
        true_reward(s, writer, queries, random) for s in (reference, Sampler(lexicon, candidate))
    )
    by_phrase = evaluate(sample, phrase_log_weights(sample, candidate, "phrase"))
    assert gain.low < after - before < gain.high < by_phrase.at(10).self_normalised.value - before


def test_a_writer_who_accepts_everything_is_set_aside(lexicon, simulate, random):
    verdict = judge(
        lexicon, logs.from_rows(one_accepts_all(simulate("neutral").to_pylist(), random))
    )
    assert verdict.evidence["cohorts_set_aside"] == 1
    assert verdict.candidate.weights["lm"] > 2


def test_the_report_stands_alone_and_escapes_its_text(lexicon, simulate, tmp_path):
    verdict = judge(lexicon, simulate())
    page = write_report(tmp_path, lexicon, "published", "<script>", REFERENCE, verdict).read_text(
        "utf-8"
    )
    assert all(
        part in page
        for part in (
            "&lt;script&gt;",
            "<polyline",
            "long_word",
            "before and after",
            verdict.candidate.version,
        )
    )
    assert not any(part in page for part in ("<script", "http", "src="))


def test_a_run_never_publishes_over_a_newer_policy(lexicon, lines, store, archive):
    def text_read_while_an_operator_publishes():
        publish(store, PRESETS["keystrokes"])
        yield from lines[:60]

    with pytest.raises(ConflictError, match="changed during the run"):
        Trainer(lexicon, store, archive, Plan(0, 3600, 1000)).start_timing(
            text_read_while_an_operator_publishes(), 0.1, 0.1
        )
    assert read_registry(store).live == PRESETS["keystrokes"].version


def test_a_writers_chances_follow_the_papers_formula(lexicon):
    query = read_queries(lexicon, ["The food was "])[0]
    phrases = [
        [lexicon.vocabulary.ids[word] for word in phrase]
        for phrase in (["delicious", "."], ["good", "."])
    ]
    base = Writer(lexicon, "neutral").chances(query, phrases)[:, 0]
    desire = np.exp([10 / 2, 0])
    assert Writer(lexicon, "long-words").chances(query, phrases)[:, 0] == pytest.approx(
        base * desire / (1 - base @ (1 - desire))
    )
