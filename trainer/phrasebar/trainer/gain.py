"""The gate's estimate of how much more reward a candidate would earn than the live policy.

    mean r̂(candidate's bar) − mean r̂(live policy's bar) + Σ (w − 1) · (r − r̂) / n

Self-normalised TIP alone can be fooled: it rises when a policy leaves the log in hard contexts.
The first two terms score bars newly drawn in the logged contexts, with their slots competing.
"""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.acceptance import Appearance, TrainingSet, expected_rewards
from phrasebar.trainer.estimators import Interval, jackknife
from phrasebar.trainer.objectives import M
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.weighting import WEIGHTINGS, extrapolated

ESTIMATOR = "doubly robust TIP (M = 10, truncated weight restored) on held-out writers"

_OVERRULING_LEVEL = 0.99  # stricter than the gate, because each step looks again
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


def held_out_gain(
    sample: Sample, influence: Array, trials: list[Trial], live: Prediction
) -> tuple[Interval, Array]:
    """The gain per bar, and each phrase's ln(p/q) under the fit that its bar judges.

    Phrase weights are trusted unless whole-bar weights, which are noisier, find surely less: the
    reward model has then missed something that the slots do to one another. Per-word weights
    would be tighter, but cannot undo the model's errors about later words, which fits exploit.
    """
    ratios, errors = np.zeros(sample.drawn.shape), np.zeros(len(sample.bar))
    for trial in trials:
        rows = trial.held_out[sample.bar]
        ratios[rows] = sample.log_ratios(trial.policy.vector)[0][rows]
        errors[rows] = (sample.rewards - trial.training.expected).sum(axis=1)[rows]
    direct = predict(sample, trials).redrawn - live.redrawn

    def correction(log_weights: Array) -> Array:
        return sample.per_bar((extrapolated(log_weights, influence[sample.bar], M) - 1) * errors)

    def mean(values: Array, level: float = 0.95) -> Interval:
        sums = np.array([np.bincount(sample.writer, influence * x) for x in (values, 1)])
        return jackknife(lambda total: total[0] / total[1], sums, level)

    by_phrase, by_bar = (
        WEIGHTINGS[name].log_weights(sample, ratios)[:, -1] for name in ("phrase", "bar")
    )
    usual, whole = (direct + correction(log_weights) for log_weights in (by_phrase, by_bar))
    return mean(whole if mean(whole - usual, _OVERRULING_LEVEL).high < 0 else usual), by_phrase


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
