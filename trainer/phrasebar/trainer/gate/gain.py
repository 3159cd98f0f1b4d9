"""Two estimates of how much more reward per bar a candidate would earn than the live policy."""

import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.estimators import Interval, clustered_mean
from phrasebar.trainer.estimation.importance_weights import WEIGHTINGS, extrapolated, truncated
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet, predict_rewards
from phrasebar.trainer.logs import schema
from phrasebar.trainer.thresholds import FEWEST_COHORTS, FOLDS, OVERRULING_LEVEL, M

DOUBLY_ROBUST = "predicted reward, corrected by reweighted logged reward (doubly robust TIP)"
WHOLE_BAR = "logged reward alone, reweighted by whole bars"
LIKELIHOOD = "the likelihood of what held-out writers took"

_LARGE_LOG = 600_000  # drawn words
_MOST_REDRAWN = 6000  # per fold; beyond this their noise is nothing beside the writers'


class FoldFit(NamedTuple):
    """One fold's fit, and the bars that it never saw."""

    policy: Policy
    training: TrainingSet
    held_out: Array


class Prediction(NamedTuple):
    """r̂ for a random share of the held-out bars, scaled up to stand for them all. Others have 0."""

    redrawn: Array
    logged: Array


class Baseline(NamedTuple):
    """The live policy, under each fold's reward model."""

    prediction: Prediction
    log_ratios: Array  # 0, unless another model drew the bar

    @classmethod
    def of(cls, batch: LoggedBatch, live: Policy, fold_fits: list[FoldFit]) -> Baseline:
        prediction = predict(batch, [fold_fit._replace(policy=live) for fold_fit in fold_fits])
        return cls(prediction, batch.ratios_of(live))


def folds(log: schema.Log, count: int) -> Array:
    """Each row's fold. A cohort stays in the same one from run to run."""
    return np.array([zlib.crc32(cohort.encode()) % count for cohort in schema.Columns(log).cohort])


def split(
    features: RewardFeatures[LoggedBatch], policy: Policy, included: Array, judging: Array
) -> list[FoldFit]:
    """For each fold, the included bars outside it and the judging ones in it. Nothing is fitted."""
    batch, parts = features.batch, []
    fold, rough = folds(batch.log, FOLDS), _offsets_of(batch, policy)
    for held in (fold == number for number in range(FOLDS)):
        if (rest := included & ~held).any():
            training = TrainingSet(features, capped_sample_weight(batch.cohort, rest), rough)
            parts.append(FoldFit(policy, training, judging & held))
    return parts


def side_by_side[Result](
    work: Callable[[FoldFit], Result], fold_fits: list[FoldFit]
) -> Iterator[Result]:
    """`map`, on threads: the kernels let go of the interpreter lock.

    Each further thread keeps some 300 MB, so this one works too, and a large log gets only one.
    """
    own = 1 + any(fold.training.batch.drawn.sum() > _LARGE_LOG for fold in fold_fits)
    with ThreadPoolExecutor(FOLDS) as threads:
        others = threads.map(work, fold_fits[own:])
        yield from map(work, fold_fits[:own])
        yield from others


def _offsets_of(batch: LoggedBatch, policy: Policy) -> Array:
    """By number: the offsets that its word weights stand for."""
    weights = [0, *(policy.words.get(key, 0) for key in batch.space.keys)]
    return np.asarray(np.divide(weights, policy.weights["lm"]))


def held_out_errors(batch: LoggedBatch, fold_fits: list[FoldFit]) -> Array:
    """r − r̂ for each phrase, under the reward model that never saw its bar."""
    errors, rewards = np.zeros(len(batch.bar)), batch.rewards.sum(axis=1)
    for fold_fit in fold_fits:
        rows = fold_fit.held_out[batch.bar]
        errors[rows] = (rewards - fold_fit.training.predicted_rewards)[rows]
    return errors


def held_out_log_ratios(batch: LoggedBatch, fold_fits: list[FoldFit]) -> Array:
    """ln(p/q) for each word, under the fit that never saw its bar."""
    ratios = np.zeros(batch.drawn.shape)
    for fold_fit in fold_fits:
        rows = fold_fit.held_out[batch.bar]
        ratios[rows] = batch.ratios_of(fold_fit.policy)[rows]
    return ratios


def whole_bar_gain(batch: LoggedBatch, sample_weight: Array, ratios: Array) -> Interval:
    """Σ (w − 1) · r / n, where w is p/q of the whole bar, untruncated. It needs no reward model.

    It is unbiased, and where the log seldom shows the candidate's bars it usually errs low. That
    holds only if the live policy's own weight is 1, so bars of other models are left out.
    """
    sample_weight = sample_weight * batch.same_model
    if batch.count_cohorts(sample_weight) < FEWEST_COHORTS:
        return Interval(np.nan, -np.inf, np.inf)
    weights = truncated(WEIGHTINGS["bar"].of_phrases(batch, ratios), np.inf)
    gains = batch.per_bar((weights - 1) * batch.rewards.sum(axis=1))
    return clustered_mean(gains, batch.cohort, sample_weight)


def doubly_robust_gain(
    batch: LoggedBatch,
    sample_weight: Array,
    fold_fits: list[FoldFit],
    ratios: Array,
    live: Baseline,
) -> Interval:
    """mean r̂(candidate's bar) − mean r̂(live policy's bar) + Σ (w − w_live) · (r − r̂) / n.

    The first two terms score bars newly drawn in the logged contexts, with their slots competing.
    Phrase weights are trusted unless whole-bar weights, which are noisier, find surely less: the
    reward model has then missed something that the slots do to one another. Per-word weights
    would be tighter, but cannot undo the model's errors about later words, which fits exploit.
    """
    errors, row_weight = held_out_errors(batch, fold_fits), sample_weight[batch.bar]
    direct = predict(batch, fold_fits).redrawn - live.prediction.redrawn

    def gains(weighting: str) -> Array:
        new, old = (
            extrapolated(WEIGHTINGS[weighting].of_phrases(batch, r), row_weight, M)
            for r in (ratios, live.log_ratios)
        )
        return np.asarray(direct + batch.per_bar((new - old) * errors))

    per_bar, by_whole_bar = gains("phrase"), gains("bar")
    excess = clustered_mean(by_whole_bar - per_bar, batch.cohort, sample_weight, OVERRULING_LEVEL)
    if excess.high < 0:
        per_bar = by_whole_bar
    return clustered_mean(per_bar, batch.cohort, sample_weight)


def likelihood_gain(
    batch: LoggedBatch,
    sample_weight: Array,
    included: Array,
    fold_fits: list[FoldFit],
    live: Policy,
) -> Interval:
    """Nats per 1,000 bars: held-out choices under new offsets, over the live policy's.

    The live policy's offsets saw the held-out writers' earlier bars, so the new ones see them too.
    """
    gains, inherited = np.zeros(len(batch)), _offsets_of(batch, live)
    for _, training, held_out in fold_fits:
        offsets, rest = training.reward_model.offsets, included & ~held_out
        if (rest != (training.sample_weight > 0)).any():
            offsets = training.offsets_from(capped_sample_weight(batch.cohort, rest))
        new, old = map(training.log_likelihoods, (offsets, inherited))
        gains[held_out] = (new - old)[held_out]
    return clustered_mean(1000 * gains, batch.cohort, sample_weight)


def predict(batch: LoggedBatch, fold_fits: list[FoldFit]) -> Prediction:
    """Every policy draws on the same random numbers, so that near ones mostly draw alike."""
    redrawn, logged = np.zeros((2, len(batch)))

    def fill(fold_fit: FoldFit) -> None:
        (policy, training, held_out), random = fold_fit, np.random.default_rng(0)
        bars = random.permutation(np.flatnonzero(held_out))[:_MOST_REDRAWN]
        drawn = batch.redraw(Sampler(batch.lexicon, policy), bars, random)
        rewards = predict_rewards(RewardFeatures(drawn), training.reward_model)
        scale = held_out.sum() / len(bars)
        redrawn[bars] = scale * drawn.per_bar(rewards)
        logged[bars] = scale * batch.per_bar(training.predicted_rewards)[bars]

    list(side_by_side(fill, [fold_fit for fold_fit in fold_fits if fold_fit.held_out.any()]))
    return Prediction(redrawn, logged)
