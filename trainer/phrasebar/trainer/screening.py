"""Signs that a log is not a fair record of what was shown."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.trainer import log as logs
from phrasebar.trainer.sample import Sample

_FEWEST_IGNORED = 0.01
_IMPLAUSIBLE = 1e-4
_LARGEST_Z = 4.5
_NUDGE = 1e-4


def plausible_writers(sample: Sample) -> Array:
    """For each bar, False if its writer never ignored one, over too many for that to be chance."""
    accepted = logs.column(sample.log, "words_accepted") > 0
    bars, acceptances = np.bincount(sample.writer), np.bincount(sample.writer, accepted)
    usual = np.median(acceptances / bars)
    return np.asarray(((acceptances < bars) | (usual**bars > _IMPLAUSIBLE))[sample.writer])


def skew(sample: Sample, included: Array, logger: Policy) -> str | None:
    """Say why the included bars, all drawn by `logger`, cannot be all that it showed.

    Under fair reporting ∂ ln q / ∂ weights has mean 0. Reporting that favours accepted bars
    favours likely words, which shows in the derivative for `lm`.
    """
    if np.mean(logs.column(sample.log, "words_accepted")[included] == 0) < _FEWEST_IGNORED:
        return "almost no ignored bars were reported"
    ratios, _ = sample.log_ratios(logger.vector)
    nudged, _ = sample.log_ratios(logger.vector + _NUDGE * np.eye(len(logger.vector))[0])
    same_model = logs.column(sample.log, "model_version") == sample.lexicon.model.version
    scores = sample.per_bar((nudged - ratios)[:, 0])[included & same_model]
    if abs(scores.sum()) > _LARGEST_Z * np.sqrt(scores @ scores):
        return "the reported bars are not a fair sample of those drawn"
    return None
