"""A policy's reward estimated from another's log. Intervals treat cohorts as clusters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from phrasebar.compiled import Array
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.thresholds import LEVEL


@dataclass(frozen=True)
class Interval:
    value: float
    low: float
    high: float

    @property
    def is_probably_positive(self) -> bool:
        """Whether three quarters of it are above zero."""
        return self.value + self.low > 0

    def __str__(self) -> str:
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


class Totals(NamedTuple):
    """Sums over bars. Each field is a number, or an array with an entry per cohort."""

    bars: Array
    phrases: Array
    reward: Array
    weight: Array
    weighted_reward: Array


def by_cohort(batch: LoggedBatch, weights: Array, sample_weight: Array) -> Array:
    """The fields of Totals as rows, from an importance weight for each phrase."""
    rewards = batch.rewards.sum(axis=1)
    per_bar = (1, batch.phrases, *map(batch.per_bar, (rewards, weights, weights * rewards)))
    return np.array([np.bincount(batch.cohort, sample_weight * values) for values in per_bar])


def logged(totals: Totals) -> Array:
    """Σ r / n: the reward of the policies that wrote the log."""
    return totals.reward / totals.bars


def ips(totals: Totals) -> Array:
    """Inverse propensity scoring, Σ w·r / n. With w = min(p/q, M), this is TIP (Eq. 2)."""
    return totals.weighted_reward / totals.bars


def mean_weight(totals: Totals) -> Array:
    """1 in expectation, if nothing is truncated and the log covers the policy."""
    return totals.weight / totals.phrases


def snips(totals: Totals) -> Array:
    """Self-normalised IPS: Σ w·r / n, divided by the mean weight."""
    return ips(totals) / mean_weight(totals)


def jackknife(statistic: Callable[[Array], Array], sums: Array, level: float = LEVEL) -> Interval:
    """A t interval from leaving out one cluster, which is one column of `sums`, at a time."""
    sums = sums[:, sums.any(axis=0)]
    clusters, total = sums.shape[1], sums.sum(axis=1)
    with np.errstate(all="ignore"):
        value = float(statistic(total))
        variance = statistic(total[:, None] - sums).var() if clusters > 1 else math.nan
    error = math.sqrt((clusters - 1) * variance)
    margin = stdtrit(clusters - 1, (1 + level) / 2) * error if math.isfinite(error) else math.inf
    return Interval(value, float(value - margin), float(value + margin))


def clustered_mean(values: Array, cohort: Array, weights: Array, level: float = LEVEL) -> Interval:
    """Σ weight · value / Σ weight, with an interval that treats each cohort as one observation."""
    sums = np.array([np.bincount(cohort, weights * x) for x in (values, 1)])
    return jackknife(lambda total: total[0] / total[1], sums, level)


def estimate(estimator: Callable[[Totals], Array], sums: Array) -> Interval:
    return jackknife(lambda totals: estimator(Totals(*totals)), sums)


def effective_size(weights: Array) -> float:
    """(Σ w)² / Σ w²."""
    return float(weights.sum() ** 2 / squares) if (squares := weights @ weights) else 0.0


def lemma_one_margin(largest_reward: float, bound: float, bars: int, risk: float = 0.05) -> float:
    """B · M · √(ln(2 / δ) / 2T): Lemma 1.3, for one policy and independent bars."""
    return largest_reward * bound * math.sqrt(math.log(2 / risk) / (2 * bars))
