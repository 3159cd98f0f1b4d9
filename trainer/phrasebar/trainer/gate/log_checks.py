"""Signs that a log is not a fair record of what was shown."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.gate.gain import Prediction
from phrasebar.trainer.thresholds import FEWEST_IGNORED, IMPLAUSIBLE, LARGEST_REPORTING_Z


def plausible_cohorts(batch: LoggedBatch) -> Array:
    """For each bar, False if its cohort never ignored one, over too many for that to be chance."""
    accepted = batch.columns.words_accepted > 0
    bars, acceptances = np.bincount(batch.cohort), np.bincount(batch.cohort, accepted)
    usual = np.median(acceptances / bars)
    return np.asarray(((acceptances < bars) | (usual**bars > IMPLAUSIBLE))[batch.cohort])


def omits_ignored(batch: LoggedBatch, included: Array) -> bool:
    return bool(np.mean(batch.columns.words_accepted[included] == 0) < FEWEST_IGNORED)


def favours_the_accepted(batch: LoggedBatch, sample_weight: Array, live: Prediction) -> bool:
    """Whether the reported bars look likelier to be accepted than the live policy's usually are.

    Under fair reporting a logged bar is just another draw for its request, whatever writers do.
    """
    excess = (sample_weight * (live.logged - live.redrawn))[batch.same_model]
    return bool(excess.sum() > LARGEST_REPORTING_Z * np.sqrt(excess @ excess))
