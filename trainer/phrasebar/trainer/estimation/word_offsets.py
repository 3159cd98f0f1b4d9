"""How much more or less often writers take each word, or pair, than the reward model expects.

An offset is ln((acceptances + ½) / (expected + ½)) over the bars that showed the word first. That
cannot tell that a word which is taken late should have been offered sooner. But a word was written
at least as often as it was taken, so that count against the model's gives a floor.

The cohorts that say most are winsorised: they count for no more than the next one. So a few writers
can neither plant a word nor leak one.
"""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import END_ID
from phrasebar.policy.features import BASE_WEIGHTS
from phrasebar.policy.policy import MOST_PAIRS, MOST_WORDS
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.thresholds import COHORTS_FOR_A_WORD, COHORTS_WINSORISED

PRIOR = 0.5
_MOST_STARTS = 10_000


def common_keys(batch: LoggedBatch) -> list[str]:
    """The first words that enough cohorts saw or took, and the commonest pairs that they took."""
    spelt, size, taken = batch.lexicon.vocabulary.keys, len(batch.lexicon.vocabulary), batch.wider

    def by_cohorts(codes: Array, bars: Array, rows: Array) -> list[int]:
        cells = Cells(codes[rows], batch.cohort[bars[rows]], 0)
        distinct, cohorts = np.unique(cells.key, return_counts=True)
        order = np.argsort(-cohorts, kind="stable")
        return list(distinct[order][cohorts[order] >= COHORTS_FOR_A_WORD])

    words = by_cohorts(batch.first_words, batch.bar, batch.shown[:, 0])
    words += by_cohorts(taken.word, taken.peer, taken.word > END_ID)
    is_pair, followers = (taken.word > END_ID) & (taken.before != END_ID), dict[int, list[int]]()
    for code in by_cohorts(taken.before * size + taken.word, taken.peer, is_pair)[
        : MOST_WORDS // 2
    ]:
        followers.setdefault(code // size, []).append(code % size)
    pairs = (f"{spelt[a]} {spelt[b]}" for a, later in followers.items() for b in later[:MOST_PAIRS])
    return [*(spelt[word] for word in words if word > END_ID), *pairs]


class Cells:
    """Rows, grouped by key and cohort."""

    def __init__(self, keys: Array, cohort: Array, size: int) -> None:
        cohorts = cohort.max(initial=0) + 1
        cells, self._cell = np.unique(keys.astype(np.int64) * cohorts + cohort, return_inverse=True)
        self.key, self._size = cells // cohorts, size

    def sums(self, per_row: Array | None = None) -> Array:
        return np.bincount(self._cell, per_row, len(self.key))

    def by_key(self, per_cell: Array) -> Array:
        return np.bincount(self.key, per_cell, self._size)

    def is_common(self, taken: Array) -> Array:
        return self.by_key(taken > 0) >= COHORTS_FOR_A_WORD

    def outlying(self, per_cell: Array) -> Array:
        """By key: what winsorising its largest positive cells takes off their sum."""
        ranked = per_cell[np.lexsort((-per_cell, self.key))]
        caps = self.by_key(ranked.clip(min=0) * (_ranks(self.key) == COHORTS_WINSORISED))
        return self.by_key((per_cell - caps[self.key]).clip(min=0))


class Evidence:
    """The shown first words that have a key."""

    def __init__(self, batch: LoggedBatch, numbers: Array, sample_weight: Array) -> None:
        """`numbers` has an entry for each phrase."""
        included = batch.shown[:, 0] & (numbers > 0) & (sample_weight[batch.bar] > 0)
        self._rows = rows = np.flatnonzero(included)
        self._cells = Cells(numbers[rows], batch.cohort[batch.bar[rows]], len(batch.space.keys) + 1)
        self._taken = self._cells.sums(batch.accepted[rows, 0])

    def log_ratios(self, chances: Array, offsets: Array) -> Array:
        """The next offsets, by number, given each phrase's chance under the present ones."""
        cells, expected = self._cells, self._cells.sums(chances[self._rows])
        taken, due, surplus = (
            cells.by_key(self._taken),
            cells.by_key(expected),
            self._taken - expected,
        )
        at_least = _log_ratio(taken - cells.outlying(surplus), due * np.exp(-offsets))
        at_most = _log_ratio(taken, (due - cells.outlying(-surplus)) * np.exp(-offsets))
        raised = at_least.clip(min=0) * cells.is_common(self._taken)
        return np.asarray(raised + at_most.clip(max=0) * (at_least < 0))


class Floors:
    """Acceptances in the wider sample, against how often the base model would write each word."""

    def __init__(self, batch: LoggedBatch, sample_weight: Array) -> None:
        self._batch, self._taken = batch, batch.wider.among(sample_weight)
        own, size = batch.acceptances.among(sample_weight), len(batch.lexicon.vocabulary)
        bars, before = own.peer[own.is_start], own.before[own.is_start]
        # Some starts stand for all. They are stratified by the word before, or rare ones would be
        # missed, and what follows those would seem to be taken far more often than expected.
        order = np.lexsort((np.random.default_rng(0).random(len(bars)), before))
        priority = _ranks(before[order]) / np.sqrt(np.bincount(before)[before[order]])
        some = np.sort(order[np.argsort(priority, kind="stable")[:_MOST_STARTS]])
        wanted = np.bincount(self._taken.before[self._taken.is_start], minlength=size)
        weights = wanted[before[some]] / np.bincount(before[some])[before[some]]
        self._weights = weights * wanted.sum() / max(weights.sum(), 1)
        self._starts = batch.take(bars[some]) if len(some) and batch.is_completion.any() else None

    def given(self, offsets: Array, of_pairs: bool) -> Array:
        """By number, on top of the offsets so far. Most are −∞."""
        space, taken = self._batch.space, self._taken
        numbers = (
            space.number_of_pair(taken.before, taken.word)
            if of_pairs
            else space.number_of_word[taken.word]
        )
        cells = Cells(
            numbers[numbers > 0], self._batch.cohort[taken.peer[numbers > 0]], len(offsets)
        )
        counts, written = cells.sums(), self._expected_counts(offsets)
        floors = _log_ratio(cells.by_key(counts) - cells.outlying(counts), written)
        return np.where(cells.is_common(counts) & (written > 0) & (floors > 0), floors, -np.inf)

    def _expected_counts(self, offsets: Array) -> Array:
        """By number: how often the base model, with these offsets, would begin with each."""
        if not (starts := self._starts):
            return np.zeros(len(offsets))
        rescorer, weights = starts.rescorer, np.zeros(starts.drawn.shape)
        weights[starts.slot == 0, 0] = self._weights
        weights, size = weights[starts.drawn], len(offsets)
        # The gradient of ln p is what was drawn less what was expected.
        gradient = rescorer.score(np.concatenate([BASE_WEIGHTS, offsets[1:]]))[1](weights)
        numbers = (starts.space.number_of_word[rescorer.draws.word], rescorer.draws.pair)
        drawn = sum(np.bincount(n, weights * (rescorer.draws.size > 0), size) for n in numbers)
        return np.asarray((drawn - gradient[-size:]).clip(min=0))


def _log_ratio(taken: Array, expected: Array) -> Array:
    return np.asarray(np.log((taken + PRIOR) / (expected + PRIOR)))


def _ranks(ordered: Array) -> Array:
    """Each value's place among its equals."""
    return np.arange(len(ordered)) - np.searchsorted(ordered, ordered)
