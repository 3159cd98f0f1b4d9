"""`phrasebar evaluate`: what a log can say about a policy, and when it can say nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.trainer import estimators
from phrasebar.trainer.estimators import Interval, estimate
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.thresholds import FEWEST_COHORTS, FEWEST_EFFECTIVE, MEAN_WEIGHT_RANGE, M
from phrasebar.trainer.weighting import WEIGHTINGS, truncated

BOUNDS = (1, 2, 5, M, 20, 50, 100, math.inf)


@dataclass(frozen=True)
class AtBound:
    bound: float  # M; infinite for the plain estimate
    tip: Interval
    self_normalised: Interval
    mean_weight: float
    effective_size: float  # in phrases
    share_truncated: float
    lemma_one_margin: float


@dataclass(frozen=True)
class Evaluation:
    bars: int
    cohorts: int
    logged: Interval
    estimates: list[AtBound]
    doubts: list[str]  # why the log cannot support an answer, if it cannot

    def at(self, bound: float) -> AtBound:
        return next(row for row in self.estimates if row.bound == bound)


def phrase_log_weights(sample: Sample, policy: Policy, weighting: str) -> Array:
    ratios, _ = sample.log_ratios(policy.vector)
    return WEIGHTINGS[weighting].log_weights(sample, ratios)[:, -1]


def evaluate(
    sample: Sample,
    log_weights: Array,
    influence: Array | None = None,
    bounds: Sequence[float] = BOUNDS,
) -> Evaluation:
    """Estimates of reward per bar, from a log weight for each phrase."""
    influence = np.ones(len(sample)) if influence is None else influence
    counted = influence[sample.bar]
    bars, cohorts = int(np.count_nonzero(influence)), len(np.unique(sample.cohort[influence > 0]))
    largest_reward = max(sample.rewards.sum(axis=1).max(), sample.drawn.shape[1])
    estimates = []
    for bound in sorted({*bounds, M}):
        weights = truncated(log_weights, bound)
        sums = estimators.by_cohort(sample, weights, influence)
        estimates.append(
            AtBound(
                bound,
                estimate(estimators.plain, sums),
                estimate(estimators.self_normalised, sums),
                estimate(estimators.mean_weight, sums).value,
                estimators.effective_size(weights * counted),
                float(np.average(log_weights > math.log(bound) + 1e-9, weights=counted)),
                estimators.lemma_one_margin(largest_reward, bound, bars),
            )
        )
    usual = next(row for row in estimates if row.bound == M)
    return Evaluation(
        bars, cohorts, estimate(estimators.logged, sums), estimates, _doubts(cohorts, usual)
    )


def _doubts(cohorts: int, usual: AtBound) -> list[str]:
    doubts = []
    if cohorts < FEWEST_COHORTS:
        doubts.append(f"it has {cohorts} cohort(s) of writers, and intervals need {FEWEST_COHORTS}")
    if usual.effective_size < FEWEST_EFFECTIVE:
        doubts.append(
            f"the effective sample size is {usual.effective_size:.0f}, under {FEWEST_EFFECTIVE}"
        )
    low, high = MEAN_WEIGHT_RANGE
    if not low <= usual.mean_weight <= high:
        doubts.append(
            f"the mean weight is {usual.mean_weight:.2f}, not near 1: "
            "the log does not cover what this policy would show"
        )
    return doubts
