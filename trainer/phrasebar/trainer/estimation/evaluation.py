"""`phrasebar evaluate`: what a log can say about a policy, and when it can say nothing."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from phrasebar.compiled import Array
from phrasebar.errors import ModelError
from phrasebar.policy.policy import Policy
from phrasebar.trainer import thresholds
from phrasebar.trainer.estimation import estimators
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import Interval, estimate
from phrasebar.trainer.estimation.importance_weights import WEIGHTINGS, truncated
from phrasebar.trainer.thresholds import FEWEST_COHORTS, FEWEST_EFFECTIVE, USUAL_WEIGHTING, M

BOUNDS = (1, 2, 5, M, 20, 50, 100, math.inf)


@dataclass(frozen=True)
class AtBound:
    bound: float  # M; infinite for plain IPS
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


def phrase_log_weights(batch: LoggedBatch, policy: Policy, weighting: str) -> Array:
    return WEIGHTINGS[weighting].of_phrases(batch, batch.with_words(policy.words).ratios_of(policy))


def evaluate(
    batch: LoggedBatch,
    log_weights: Array,
    sample_weight: Array | None = None,
    bounds: Sequence[float] = BOUNDS,
) -> Evaluation:
    """Estimates of reward per bar, from a log weight for each phrase."""
    sample_weight = np.ones(len(batch)) if sample_weight is None else sample_weight
    row_weight = sample_weight[batch.bar]
    bars, cohorts = int(np.count_nonzero(sample_weight)), batch.count_cohorts(sample_weight)
    largest_reward = max(batch.rewards.sum(axis=1).max(), batch.drawn.shape[1])
    estimates = []
    for bound in sorted({*bounds, M}):
        weights = truncated(log_weights, bound)
        sums = estimators.by_cohort(batch, weights, sample_weight)
        estimates.append(
            AtBound(
                bound,
                estimate(estimators.ips, sums),
                estimate(estimators.snips, sums),
                estimate(estimators.mean_weight, sums).value,
                estimators.effective_size(weights * row_weight),
                float(np.average(log_weights > math.log(bound) + 1e-9, weights=row_weight)),
                estimators.lemma_one_margin(largest_reward, bound, bars),
            )
        )
    doubts = _doubts(cohorts, next(row for row in estimates if row.bound == M))
    return Evaluation(bars, cohorts, estimate(estimators.logged, sums), estimates, doubts)


def evaluate_at_m(batch: LoggedBatch, sample_weight: Array, policy: Policy) -> Evaluation:
    """What `phrasebar evaluate` would say of a policy by default."""
    log_weights = WEIGHTINGS[USUAL_WEIGHTING].of_phrases(batch, batch.ratios_of(policy))
    return evaluate(batch, log_weights, sample_weight, [M])


def check_model(batch: LoggedBatch) -> None:
    """Raise if another model wrote the whole log, in words that are foreign to this one."""
    if batch.same_model.any() or batch.is_imported:
        return
    model, draws = batch.lexicon.model, batch.rescorer.draws
    foreign = batch.spread((draws.size == 0) | (draws.log_base < -np.log(len(model.vocabulary))))
    unprompted = batch.drawn.copy()  # a prefix can force a word that any model finds unlikely
    unprompted[:, 0] = (batch.columns.prefix == "")[batch.bar]
    if unprompted.any() and (share := foreign[unprompted].mean()) > thresholds.MOST_FOREIGN_WORDS:
        others = ", ".join(np.unique(batch.columns.model_version))
        raise ModelError(
            f"model {model.version} does not match the log, which {others} wrote: "
            f"{share:.0%} of its words are foreign to it. Give the servers' --model"
        )


def _doubts(cohorts: int, usual: AtBound) -> list[str]:
    doubts = []
    if cohorts < FEWEST_COHORTS:
        doubts.append(f"it has {cohorts} cohort(s) of writers, and intervals need {FEWEST_COHORTS}")
    if usual.effective_size < FEWEST_EFFECTIVE:
        doubts.append(
            f"the effective sample size is {usual.effective_size:.0f}, under {FEWEST_EFFECTIVE}"
        )
    low, high = thresholds.MEAN_WEIGHT_RANGE
    if not low <= usual.mean_weight <= high:
        doubts.append(
            f"the mean weight is {usual.mean_weight:.2f}, not near 1: "
            "the log does not cover what this policy would show"
        )
    return doubts
