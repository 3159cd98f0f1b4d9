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


def omits_ignored(sample: Sample, included: Array) -> bool:
    return bool(np.mean(logs.column(sample.log, "words_accepted")[included] == 0) < _FEWEST_IGNORED)


def leans_towards(sample: Sample, included: Array, logger: Policy, candidate: Policy) -> bool:
    """Whether bars drawn by `logger` were likelier to be reported if the candidate favours them.

    Under fair reporting ∂ ln q / ∂ weights has mean 0, in any direction, whatever writers do.
    """
    ratios, _ = sample.log_ratios(logger.vector)
    nudged, _ = sample.log_ratios(logger.vector + _NUDGE * (candidate.vector - logger.vector))
    same_model = logs.column(sample.log, "model_version") == sample.lexicon.model.version
    scores = sample.per_bar((nudged - ratios).sum(axis=1))[included & same_model]
    return bool(abs(scores.sum()) > _LARGEST_Z * np.sqrt(scores @ scores))
