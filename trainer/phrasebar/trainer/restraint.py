"""Limits on a fitted policy: it must go on exploring, and stay where the log can judge it."""

from collections.abc import Callable

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import LM_RANGE, Policy
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import effective_size
from phrasebar.trainer.evaluation import Evaluation, evaluate, phrase_log_weights
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.thresholds import (
    COVERAGE,
    EXPLORATION_FLOOR,
    FEWEST_EFFECTIVE,
    SMALLEST_EFFECTIVE_SHARE,
    USUAL_WEIGHTING,
    M,
)
from phrasebar.trainer.weighting import WEIGHTINGS, truncated

_PROBES = 1000


def restrain(
    sample: Sample, parent: Policy, fits: Array, allows: Callable[[Policy], bool]
) -> Array:
    """Pull fits, one per row, back alike until their mean explores enough and is allowed.

    The limits go by what was drawn and never by what was accepted, so they may look at held-out
    bars.
    """
    fits = fits * _softening(sample, parent.with_vector(fits.mean(axis=0)))
    share = _reach(parent, fits.mean(axis=0), allows)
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


def coverage_limit(sample: Sample, influence: Array, parent: Policy) -> Callable[[Policy], bool]:
    """Whether enough of a policy's phrases are within M of the log, beside the parent's."""
    counted = influence[sample.bar]
    needed = max(FEWEST_EFFECTIVE, SMALLEST_EFFECTIVE_SHARE * counted.sum())

    def measure(policy: Policy) -> tuple[float, float]:
        ratios, _ = sample.log_ratios(policy.vector)
        phrase, usual = (
            counted * truncated(WEIGHTINGS[name].log_weights(sample, ratios)[:, -1], M)
            for name in ("phrase", USUAL_WEIGHTING)
        )
        return phrase.sum(), effective_size(usual)

    least_covered = COVERAGE * measure(parent)[0]

    def allows(policy: Policy) -> bool:
        covered, effective = measure(policy)
        return bool(covered >= least_covered and effective >= needed)

    return allows


def as_evaluated(sample: Sample, influence: Array, policy: Policy) -> Evaluation:
    """What `phrasebar evaluate` would say of it, at M."""
    return evaluate(sample, phrase_log_weights(sample, policy, USUAL_WEIGHTING), influence, [M])


def _reach(parent: Policy, weights: Array, allows: Callable[[Policy], bool]) -> float:
    """How much of the way from the parent to `weights` is allowed, by bisection."""
    low, high, share = 0.0, 1.0, 1.0
    for _ in range(7):
        policy = parent.with_vector(parent.vector + share * (weights - parent.vector))
        low, high = (share, high) if allows(policy) else (low, share)
        if low == 1:
            break
        share = (low + high) / 2
    return low
