"""Signs that a log is not a fair record of what was shown."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer import log as logs
from phrasebar.trainer.gain import Prediction
from phrasebar.trainer.sample import Sample

_FEWEST_IGNORED = 0.01
_IMPLAUSIBLE = 1e-4
_LARGEST_Z = 3.5


def plausible_writers(sample: Sample) -> Array:
    """For each bar, False if its writer never ignored one, over too many for that to be chance."""
    accepted = logs.column(sample.log, "words_accepted") > 0
    bars, acceptances = np.bincount(sample.writer), np.bincount(sample.writer, accepted)
    usual = np.median(acceptances / bars)
    return np.asarray(((acceptances < bars) | (usual**bars > _IMPLAUSIBLE))[sample.writer])


def omits_ignored(sample: Sample, included: Array) -> bool:
    return bool(np.mean(logs.column(sample.log, "words_accepted")[included] == 0) < _FEWEST_IGNORED)


def favours_the_accepted(sample: Sample, live: Prediction) -> bool:
    """Whether the reported bars look likelier to be accepted than the live policy's usually are.

    Under fair reporting a logged bar is just another draw for its request, whatever writers do.
    """
    same_model = logs.column(sample.log, "model_version") == sample.lexicon.model.version
    excess = (live.logged - live.redrawn)[same_model]
    return bool(excess.sum() > _LARGEST_Z * np.sqrt(excess @ excess))
