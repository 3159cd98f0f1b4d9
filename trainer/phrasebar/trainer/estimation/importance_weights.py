"""Importance weights: which words' ratios p/q stand behind each word's reward.

A writer sees the whole bar, so only the ratio of the whole bar is unbiased. It is a product of
18 ratios, and too noisy to learn from. The others leave factors out, trading bias for variance.
"""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.estimation.batch import LoggedBatch

_FEWEST_HEAVY = 50


class Weighting(NamedTuple):
    """A word's weight has its own ratio and those before it, and these others raised to a power."""

    later: float  # the words after it in its phrase
    rival_first: float  # the first words of the other slots
    rival_later: float  # their later words

    def log_weights(self, batch: LoggedBatch, ratios: Array) -> Array:
        so_far = ratios.cumsum(axis=1)
        first, whole = ratios[:, 0], so_far[:, -1]
        rivals = batch.of_rivals(self.rival_first * first + self.rival_later * (whole - first))
        shared = self.later * whole + rivals + batch.timing_log_ratios[batch.bar]
        return np.asarray((1 - self.later) * so_far + shared[:, None])

    def of_phrases(self, batch: LoggedBatch, ratios: Array) -> Array:
        """The log weight of each phrase's last word."""
        return self.log_weights(batch, ratios)[:, -1]

    def backward(self, batch: LoggedBatch, gradient: Array) -> Array:
        """The transpose of `log_weights`."""
        from_here = gradient[:, ::-1].cumsum(axis=1)[:, ::-1]
        whole = from_here[:, 0]
        rivals = batch.of_rivals(whole)
        pulled: Array = (1 - self.later) * from_here + (self.later * whole)[:, None]
        pulled[:, 0] += self.rival_first * rivals
        pulled[:, 1:] += self.rival_later * rivals[:, None]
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


# Words are accepted one at a time, so later ones count for less; but the writer did see them.
PER_WORD = Weighting(later=0.3, rival_first=1, rival_later=0)
WEIGHTINGS = {
    "phrase": Weighting(1, 0, 0),  # the paper's: slots are taken to be independent
    "joint": Weighting(1, 1, 0),  # slots compete by their first words
    "bar": Weighting(1, 1, 1),
}
