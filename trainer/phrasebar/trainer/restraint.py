"""Limits on a fitted policy: it must go on exploring, and stay where the log can judge it."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import LM_RANGE, Policy
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import effective_size
from phrasebar.trainer.objectives import M
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.weighting import WEIGHTINGS, truncated

# Nats per drawn word. A six-word phrase is then one of at least 11 equally likely ones, on average.
EXPLORATION_FLOOR = 0.4
# The share of a candidate's phrases that must be within M of the log, which is their mean weight.
# The rest is the reward model's guess, and that can be badly wrong.
COVERAGE = 0.45
FEWEST_EFFECTIVE = 60
SMALLEST_EFFECTIVE_SHARE = 0.005
_PROBES = 1000


def restrain(sample: Sample, influence: Array, parent: Policy, fits: Array) -> Array:
    """Pull fits, one per row, back alike until their mean is within both limits.

    The limits go by what was drawn and never by what was accepted, so they may look at held-out
    bars.
    """
    fits = fits * _softening(sample, parent.with_vector(fits.mean(axis=0)))
    share = _reach(sample, influence, parent, fits.mean(axis=0))
    if share == 1:
        return fits
    fits = parent.vector + share * (fits - parent.vector)
    return fits * _softening(sample, parent.with_vector(fits.mean(axis=0)))


def exploration(sampler: Sampler, log: logs.Log) -> float:
    """Mean −ln p per word, for full bars drawn after the log's contexts."""
    random = np.random.default_rng(0)
    contexts = log["context"].take(random.integers(len(log), size=_PROBES)).to_pylist()
    bars = (sampler.draw(Query(context.split()), 3, 6, random) for context in contexts)
    drawn = [value for bar in bars for phrase in bar.log_propensities for value in phrase]
    return -sum(drawn) / max(len(drawn), 1)


def _softening(sample: Sample, policy: Policy) -> float:
    """The factor on all weights that lifts exploration to the floor."""
    factor, lowest = 1.0, LM_RANGE[0] / policy.weights["lm"]
    while True:
        nats = exploration(
            Sampler(sample.lexicon, policy.with_vector(factor * policy.vector)), sample.log
        )
        if nats >= EXPLORATION_FLOOR or factor <= lowest:
            return factor
        factor = max(factor * max(0.97 * nats / EXPLORATION_FLOOR, 0.5), lowest)


def _reach(sample: Sample, influence: Array, parent: Policy, weights: Array) -> float:
    """How much of the way from the parent to `weights` the log can still judge."""
    counted = influence[sample.bar]
    needed = max(FEWEST_EFFECTIVE, SMALLEST_EFFECTIVE_SHARE * counted.sum())

    def measure(share: float) -> tuple[float, float]:
        ratios, _ = sample.log_ratios(parent.vector + share * (weights - parent.vector))
        phrase, joint = (
            counted * truncated(WEIGHTINGS[name].log_weights(sample, ratios)[:, -1], M)
            for name in ("phrase", "joint")
        )
        return phrase.sum(), effective_size(joint)

    least_covered = COVERAGE * measure(0)[0]
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(7):
        covered, effective = measure(share)
        low, high = (
            (share, high) if covered >= least_covered and effective >= needed else (low, share)
        )
        if low == 1:
            break
        share = (low + high) / 2
    return low
