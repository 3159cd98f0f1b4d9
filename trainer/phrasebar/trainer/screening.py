"""Signs that a log is not a fair record of what was shown."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.errors import ModelError
from phrasebar.trainer import log as logs
from phrasebar.trainer.gain import Prediction
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.thresholds import (
    FEWEST_IGNORED,
    IMPLAUSIBLE,
    LARGEST_REPORTING_Z,
    MOST_FOREIGN_WORDS,
)


def check_model(sample: Sample) -> None:
    """Raise if another model wrote the whole log, in words that are foreign to this one."""
    model, writers = sample.lexicon.model, set(logs.column(sample.log, "model_version"))
    if model.version in writers or logs.is_imported(sample.log):
        return
    draws = sample.scorer.draws
    foreign = sample.spread((draws.size == 0) | (draws.log_base < -np.log(len(model.vocabulary))))
    unprompted = sample.drawn.copy()  # a prefix can force a word that any model finds unlikely
    unprompted[:, 0] = (logs.column(sample.log, "prefix") == "")[sample.bar]
    if unprompted.any() and (share := foreign[unprompted].mean()) > MOST_FOREIGN_WORDS:
        raise ModelError(
            f"model {model.version} does not match the log, which {', '.join(sorted(writers))} "
            f"wrote: {share:.0%} of its words are foreign to it. Give the servers' --model"
        )


def plausible_cohorts(sample: Sample) -> Array:
    """For each bar, False if its cohort never ignored one, over too many for that to be chance."""
    accepted = logs.column(sample.log, "words_accepted") > 0
    bars, acceptances = np.bincount(sample.cohort), np.bincount(sample.cohort, accepted)
    usual = np.median(acceptances / bars)
    return np.asarray(((acceptances < bars) | (usual**bars > IMPLAUSIBLE))[sample.cohort])


def omits_ignored(sample: Sample, included: Array) -> bool:
    return bool(np.mean(logs.column(sample.log, "words_accepted")[included] == 0) < FEWEST_IGNORED)


def favours_the_accepted(sample: Sample, influence: Array, live: Prediction) -> bool:
    """Whether the reported bars look likelier to be accepted than the live policy's usually are.

    Under fair reporting a logged bar is just another draw for its request, whatever writers do.
    """
    same_model = logs.column(sample.log, "model_version") == sample.lexicon.model.version
    excess = (influence * (live.logged - live.redrawn))[same_model]
    return bool(excess.sum() > LARGEST_REPORTING_Z * np.sqrt(excess @ excess))
