"""What a fit maximises. Each objective gives its value at some weights, and its gradient."""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.estimation.bars import Bars
from phrasebar.trainer.estimation.importance_weights import (
    WEIGHTINGS,
    Weighting,
    truncated,
)
from phrasebar.trainer.thresholds import M

KL_PENALTY = 0.004  # of the reward, per nat that a step moves a bar's distribution


class Rewarded(NamedTuple):
    """Bars, and for each phrase a reward that is already divided by its normaliser."""

    batch: Bars
    rewards: Array


def tip_objective(logged: Rewarded, weights: Array) -> tuple[float, Array]:
    """Eq. 4: Σ r · min(p/q, M), where p/q is the ratio of the whole phrase."""
    ratios, backward = logged.batch.log_ratios(weights)
    value, gradient = truncated_sum(logged, WEIGHTINGS["phrase"], ratios)
    return value, backward(gradient)


def doubly_robust_objective(
    advantages: Rewarded, residuals: Rewarded, weights: Array
) -> tuple[float, Array]:
    """Σ Â · min(p/q, M) − KL_PENALTY · KL(p ‖ q)  +  Σ (r − r̂) · min(p/q, M).

    The first two terms are over newly drawn bars, where Â is the reward model's predicted
    advantage. The last is Eq. 4 on logged bars, for whatever reward that model did not predict.
    """
    ratios, backward = advantages.batch.log_ratios(weights)
    direct, direct_gradient = truncated_sum(advantages, WEIGHTINGS["joint"], ratios)
    kl, kl_gradient = kl_divergence(advantages.batch, ratios)
    logged_ratios, logged_backward = residuals.batch.log_ratios(weights)
    correction, correction_gradient = truncated_sum(residuals, WEIGHTINGS["phrase"], logged_ratios)
    gradient = backward(direct_gradient - KL_PENALTY * kl_gradient)
    return direct - KL_PENALTY * kl + correction, gradient + logged_backward(correction_gradient)


def truncated_sum(bars: Rewarded, weighting: Weighting, ratios: Array) -> tuple[float, Array]:
    """Σ r · min(w, M), and its gradient in each word's ln(p/q)."""
    log_weights = weighting.of_phrases(bars.batch, ratios)
    terms = bars.rewards * truncated(log_weights, M)
    return terms.sum(), weighting.backward(bars.batch, terms * (log_weights < np.log(M)))


def kl_divergence(batch: Bars, ratios: Array) -> tuple[float, Array]:
    """KL(p ‖ q) per bar, as Σ (w · ln w − w + 1) over words with w = p/q; and its gradient."""
    weights = truncated(ratios, 1e6)
    return (weights * ratios - weights + 1).sum() / len(batch), weights * ratios / len(batch)
