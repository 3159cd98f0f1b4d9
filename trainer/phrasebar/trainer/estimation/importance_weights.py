"""Importance weights: which words' ratios p/q stand behind each phrase's reward.

A writer sees the whole bar, so only the ratio of the whole bar is unbiased. It is a product of
18 ratios, and too noisy to learn from. The others leave factors out, trading bias for variance.
"""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.estimation.bars import Bars

_FEWEST_HEAVY = 50


class Weighting(NamedTuple):
    """A phrase's weight has the ratios of its own words, and maybe these of the other slots."""

    rival_first: bool
    rival_later: bool

    def of_phrases(self, batch: Bars, ratios: Array) -> Array:
        """The log weight of each phrase."""
        first, whole = ratios[:, 0], ratios.sum(axis=1)
        rivals = batch.of_rivals(self.rival_first * first + self.rival_later * (whole - first))
        return np.asarray(whole + rivals + batch.timing_log_ratios[batch.bar])

    def backward(self, batch: Bars, gradient: Array) -> Array:
        """The transpose of `of_phrases`."""
        rivals = batch.of_rivals(gradient)
        pulled = np.repeat((gradient + self.rival_later * rivals)[:, None], batch.drawn.shape[1], 1)
        pulled[:, 0] = gradient + self.rival_first * rivals
        return pulled


def truncated(log_weights: Array, bound: float) -> Array:
    """min(p/q, M)."""
    return np.asarray(np.exp(np.minimum(log_weights, min(np.log(bound), 300))))


def extrapolated(log_weights: Array, row_weight: Array, bound: float) -> Array:
    """Truncated weights, with all that is missing from their mean shared among the heaviest.

    The heaviest phrases are the log's best view of what lies beyond it. Spreading the missing
    weight over all phrases instead would hide a writer who turns against a policy only there.
    """
    weights = truncated(log_weights, bound)
    order = np.argsort(-np.where(row_weight > 0, log_weights, -np.inf))
    at_bound = int(np.count_nonzero((weights >= bound - 1e-9) & (row_weight > 0)))
    heaviest = order[: max(at_bound, _FEWEST_HEAVY)]
    missing = max(row_weight.sum() - row_weight @ weights, 0)
    weights[heaviest] += missing / row_weight[heaviest].sum()
    return weights


WEIGHTINGS = {
    "phrase": Weighting(False, False),  # the paper's: slots are taken to be independent
    "joint": Weighting(True, False),  # slots compete by their first words
    "bar": Weighting(True, True),
}
