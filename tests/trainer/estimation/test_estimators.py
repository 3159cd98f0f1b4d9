import itertools

import numpy as np
import pytest
from estimators.bandits import ips, snips

from phrasebar.ngram.build import build_model
from phrasebar.policy.features import FEATURES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.offline import read_queries, sample_contexts, true_reward
from phrasebar.trainer.simulation.writers import Writer
from phrasebar.trainer.thresholds import M
from tests.dense import Dense

NEARBY = Policy(weights={"lm": 2.1, "long_word": 0.2})


def evaluated(lexicon, log, policy=NEARBY, weighting="bar"):
    batch = LoggedBatch(lexicon, log)
    return evaluate(batch, phrase_log_weights(batch, policy, weighting))


def test_only_the_whole_bar_estimator_is_unbiased(tmp_path):
    """Over every bar of two two-word phrases, and every answer to it."""
    lexicon = Lexicon(
        build_model(["we ate dinner", "dinner we ate slowly", "we ate"], tmp_path / "m", order=2)
    )
    dense = Dense(lexicon, tmp_path)
    query = Query(["<s>"])
    writer = Writer(lexicon, "long-words")
    target, rows, chances, truth = Policy(weights={"lm": 1, "long_word": 1.5}), [], [], 0
    for bar in itertools.permutations(itertools.permutations(dense.offered, 2), 2):
        if bar[0][0] == bar[1][0]:
            continue
        logged, wanted = (
            dense.log_propensities(p.weights, query, bar) for p in (REFERENCE, target)
        )
        reached = writer.chances(
            query, [[lexicon.vocabulary.ids[w] for w in phrase] for phrase in bar]
        )
        truth += np.exp(sum(wanted)) * reached.sum()
        for (phrase, last), chance in np.ndenumerate(-np.diff(reached, append=0)):
            outcome = {"phrase": phrase, "words_accepted": last + 1, "cohort": ""}
            rows.append(
                query.to_fields()
                | outcome
                | {"phrases": list(map(" ".join, bar)), "log_propensities": logged, "shown": [2, 2]}
            )
            chances.append(np.exp(sum(logged)) * chance)

    batch = LoggedBatch(lexicon, schema.from_rows(rows))
    expectations = {
        weighting: evaluate(batch, phrase_log_weights(batch, target, weighting), np.array(chances))
        .at(np.inf)
        .tip.value
        * sum(chances)
        for weighting in ("bar", "phrase")
    }
    assert expectations["bar"] == pytest.approx(truth, rel=1e-6)
    assert expectations["phrase"] != pytest.approx(truth, rel=1e-2)


def test_point_estimates_agree_with_vw_estimators(lexicon, simulate):
    batch = LoggedBatch(lexicon, log := simulate(bars=300))
    logged, wanted = (
        np.exp(p.reshape(-1, 18).sum(axis=1))
        for p in (batch.log_propensities, batch.rescorer.score(NEARBY.vector)[0])
    )
    theirs = ips.Estimator(), snips.Estimator()
    for estimator, example in itertools.product(
        theirs, zip(logged, log["words_accepted"].to_pylist(), wanted, strict=True)
    ):
        estimator.add_example(*example)
    ours = evaluated(lexicon, log).at(np.inf)
    assert [ours.tip.value, ours.self_normalised.value] == pytest.approx(
        [estimator.get() for estimator in theirs]
    )


def test_intervals_cover_the_truth(lexicon, lines, simulate, random):
    queries = read_queries(lexicon, sample_contexts(lines, 15_000, random))
    truth = true_reward(Sampler(lexicon, NEARBY), Writer(lexicon, "long-words"), queries, random)
    found = [
        evaluated(lexicon, simulate(bars=300, seed=seed)).at(M).self_normalised
        for seed in range(100)
    ]
    assert 0.9 <= np.mean([interval.low <= truth <= interval.high for interval in found]) < 1


def test_repeating_a_writers_bars_does_not_tighten_an_interval(lexicon, simulate):
    rows = simulate(bars=300).to_pylist()
    once, thrice = (evaluated(lexicon, schema.from_rows(rows * n)).at(M) for n in (1, 3))
    assert thrice.tip.high - thrice.tip.low == pytest.approx(once.tip.high - once.tip.low)
    assert thrice.lemma_one_margin == pytest.approx(once.lemma_one_margin / 3**0.5)


def test_tip_rises_with_m_as_less_is_truncated(lexicon, simulate):
    rows = evaluated(
        lexicon, simulate(), Policy(weights={"lm": 2, "long_word": 2}), "joint"
    ).estimates
    assert (np.diff([row.tip.value for row in rows[:4]]) > 0).all()
    assert rows[0].share_truncated > rows[3].share_truncated > rows[-1].share_truncated == 0


def test_it_says_when_a_log_cannot_support_an_answer(lexicon, simulate):
    assert "1 cohort" in evaluated(lexicon, simulate(writers=1)).doubts[0]
    assert "mean weight" in evaluated(lexicon, simulate(), Policy(weights={"lm": 0.2})).doubts[-1]


def test_no_writer_outweighs_the_cap():
    writer = np.repeat(np.arange(51), [10] * 50 + [5000])
    sample_weight = capped_sample_weight(writer, np.ones(len(writer), bool))
    assert sample_weight[writer == 50].sum() / sample_weight.sum() == pytest.approx(0.04)
    assert (sample_weight[writer < 50] == 1).all()


def test_tip_holds_where_phrases_stop_and_is_silent_on_another_rule(lexicon, simulate):
    logging = Policy(weights={"lm": 2}, timing=DEFAULT.timing)
    target = logging.with_vector(NEARBY.vector + 0.5 * (np.array(FEATURES) == "long_word"))
    log, truth = simulate(bars=10_000, policy=logging), simulate(bars=30_000, policy=target, seed=1)
    batch = LoggedBatch(lexicon, log, timing=target.timing)
    estimate = evaluate(batch, phrase_log_weights(batch, target, "bar")).at(np.inf)
    assert estimate.mean_weight == pytest.approx(1, abs=0.03)
    assert estimate.tip.low < np.mean(truth["words_accepted"]) < estimate.tip.high
    assert evaluated(lexicon, log, REFERENCE).at(M).mean_weight == 0
