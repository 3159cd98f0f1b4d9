"""Two estimates of how much more reward per bar a candidate would earn than the live policy."""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer.acceptance import Appearance, TrainingSet, expected_rewards
from phrasebar.trainer.estimators import Interval, clustered_mean
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.thresholds import FEWEST_COHORTS, OVERRULING_LEVEL, M
from phrasebar.trainer.weighting import WEIGHTINGS, extrapolated, truncated

DOUBLY_ROBUST = "doubly robust TIP (M = 10, truncated weight restored) on held-out cohorts"
WHOLE_BAR = "logged reward under whole-bar importance weights, on held-out cohorts"

_MOST_REDRAWN = 10_000  # per fold; beyond this their noise is nothing beside the writers'


class Trial(NamedTuple):
    """One fold's fit, and the bars that it never saw."""

    policy: Policy
    training: TrainingSet
    held_out: Array


class Prediction(NamedTuple):
    """r̂ for a random share of the held-out bars, scaled up to stand for them all. Others have 0."""

    redrawn: Array
    logged: Array


class Baseline(NamedTuple):
    """The live policy, as the trials see it."""

    prediction: Prediction
    log_ratios: Array  # 0, unless another model drew the bar

    @classmethod
    def of(cls, sample: Sample, live: Policy, trials: list[Trial]) -> "Baseline":
        prediction = predict(sample, [trial._replace(policy=live) for trial in trials])
        return cls(prediction, sample.log_ratios(live.vector)[0])


def held_out_log_ratios(sample: Sample, trials: list[Trial]) -> Array:
    """ln(p/q) for each word, under the fit that never saw its bar."""
    ratios = np.zeros(sample.drawn.shape)
    for trial in trials:
        rows = trial.held_out[sample.bar]
        ratios[rows] = sample.log_ratios(trial.policy.vector)[0][rows]
    return ratios


def whole_bar_gain(sample: Sample, influence: Array, ratios: Array) -> Interval:
    """Σ (w − 1) · r / n, where w is p/q of the whole bar, untruncated. It needs no reward model.

    It is unbiased, and where the log seldom shows the candidate's bars it usually errs low. That
    holds only if the live policy's own weight is 1, so bars of other models are left out.
    """
    influence = influence * (
        logs.column(sample.log, "model_version") == sample.lexicon.model.version
    )
    if len(np.unique(sample.cohort[influence > 0])) < FEWEST_COHORTS:
        return Interval(np.nan, -np.inf, np.inf)
    weights = truncated(WEIGHTINGS["bar"].log_weights(sample, ratios)[:, -1], np.inf)
    gains = sample.per_bar((weights - 1) * sample.rewards.sum(axis=1))
    return clustered_mean(gains, sample.cohort, influence)


def doubly_robust_gain(
    sample: Sample, influence: Array, trials: list[Trial], ratios: Array, live: Baseline
) -> Interval:
    """mean r̂(candidate's bar) − mean r̂(live policy's bar) + Σ (w − w_live) · (r − r̂) / n.

    The first two terms score bars newly drawn in the logged contexts, with their slots competing.
    Phrase weights are trusted unless whole-bar weights, which are noisier, find surely less: the
    reward model has then missed something that the slots do to one another. Per-word weights
    would be tighter, but cannot undo the model's errors about later words, which fits exploit.
    """
    errors, counted = np.zeros(len(sample.bar)), influence[sample.bar]
    for trial in trials:
        rows = trial.held_out[sample.bar]
        errors[rows] = (sample.rewards - trial.training.expected).sum(axis=1)[rows]
    direct = predict(sample, trials).redrawn - live.prediction.redrawn

    def gains(weighting: str) -> Array:
        new, old = (
            extrapolated(WEIGHTINGS[weighting].log_weights(sample, r)[:, -1], counted, M)
            for r in (ratios, live.log_ratios)
        )
        return np.asarray(direct + sample.per_bar((new - old) * errors))

    usual, whole = gains("phrase"), gains("bar")
    overruled = clustered_mean(whole - usual, sample.cohort, influence, OVERRULING_LEVEL).high < 0
    return clustered_mean(whole if overruled else usual, sample.cohort, influence)


def predict(sample: Sample, trials: list[Trial]) -> Prediction:
    """Every policy draws on the same random numbers, so that near ones mostly draw alike."""
    redrawn, logged = np.zeros((2, len(sample)))
    for policy, training, held_out in trials:
        if not held_out.any():
            continue
        random = np.random.default_rng(0)
        bars = random.permutation(np.flatnonzero(held_out))[:_MOST_REDRAWN]
        drawn, origin = sample.redraw(Sampler(sample.lexicon, policy), bars, random)
        rewards = expected_rewards(Appearance(drawn), training.reward_model)
        scale = held_out.sum() / len(bars)
        redrawn[bars[origin]] = scale * drawn.per_bar(rewards.sum(axis=1))
        logged[bars] = scale * sample.per_bar(training.expected.sum(axis=1))[bars]
    return Prediction(redrawn, logged)
