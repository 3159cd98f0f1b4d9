"""The rule to beat: from some word on, buzz as soon as a measure of confidence is high enough."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from examples.quizbowl.task import Tossup
from phrasebar.compiled import Array

EARLIEST_WORDS = range(0, 120, 10)


def threshold_leads(tossups: Sequence[Tossup], measure: int, earliest: int, levels: Array) -> Array:
    """The lead on each tossup, at each level. If that is never reached, the rule hears it all."""
    rows = []
    for tossup in tossups:
        peaks = np.maximum.accumulate(tossup.confidences[earliest:, measure])
        rows.append(tossup.leads.take(earliest + peaks.searchsorted(levels), mode="clip"))
    return np.array(rows)


def best_threshold(training: Sequence[Tossup]) -> tuple[int, int, Array]:
    """The measure, earliest word and level that score most."""
    confidences = np.concatenate([tossup.confidences for tossup in training])
    levels = np.quantile(confidences, 1 - np.geomspace(1, 1e-4, 200), axis=0).T
    options = []
    for measure, earliest in product(range(len(levels)), EARLIEST_WORDS):
        means = threshold_leads(training, measure, earliest, levels[measure]).mean(axis=0)
        options.append((means.max(), measure, earliest, levels[measure, means.argmax()]))
    return max(options)[1:]
