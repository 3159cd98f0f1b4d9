"""The terms that a fit maximises. Each gives a value per bar, and its gradient in ln(p/q)."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.thresholds import M
from phrasebar.trainer.weighting import Weighting, truncated


def tip(sample: Sample, weighting: Weighting, rewards: Array, ratios: Array) -> tuple[float, Array]:
    """Σ r · min(p/q, M). With the "phrase" weighting this is Eq. 4."""
    log_weights = weighting.log_weights(sample, ratios)
    terms = rewards * truncated(log_weights, M)
    return terms.sum(), weighting.backward(sample, terms * (log_weights < np.log(M)))


def divergence(sample: Sample, ratios: Array) -> tuple[float, Array]:
    """KL(p ‖ q) per bar, as Σ (w · ln w − w + 1) over words, with w = p/q."""
    weights = truncated(ratios, 1e6)
    return (weights * ratios - weights + 1).sum() / len(sample), weights * ratios / len(sample)
