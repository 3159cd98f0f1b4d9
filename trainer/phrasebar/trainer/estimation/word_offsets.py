"""How much more or less often writers take each word, or pair, than the reward model expects.

An offset is ln((acceptances + ½) / (expected + ½)) over the bars that showed the word first. That
cannot tell that a word which is taken late should have been offered sooner. But a word was written
at least as often as it was taken, so that count against the model's gives a floor.

The cohorts that say most are winsorised: they count for no more than the next one. So a few writers
can neither plant a word nor leak one.
"""

import numpy as np
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import END_ID
from phrasebar.policy.features import BASE_WEIGHTS
from phrasebar.policy.policy import MOST_PAIRS
from phrasebar.trainer.estimation.bars import Bars
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.thresholds import COHORTS_FOR_A_WORD, COHORTS_WINSORISED

PRIOR = 0.5


def common_keys(batch: LoggedBatch) -> list[str]:
    """The first words that enough cohorts saw, and the pairs that enough of them took."""
    lexicon, cohort, words = batch.lexicon, batch.cohort[batch.bar], batch.first_words
    spelt, size = lexicon.vocabulary.keys, len(lexicon.vocabulary)
    lasts = (
        pc.replace_substring_regex(batch.log["context"], "^.* ", "")
        .combine_chunks()
        .dictionary_encode()
    )
    known = [lexicon.vocabulary.ids.get(word, END_ID) for word in lasts.dictionary.to_pylist()]
    before = np.take(known, np.asarray(lasts.indices))[batch.bar]
    seen = batch.shown[:, 0] & (words > END_ID)
    taken = seen & batch.accepted[:, 0] & (before != END_ID)

    def by_cohorts(codes: Array, rows: Array) -> list[int]:
        once_each = np.unique(codes[rows] * len(batch) + cohort[rows]) // len(batch)
        distinct, cohorts = np.unique(once_each, return_counts=True)
        order = np.argsort(-cohorts, kind="stable")
        return list(distinct[order][cohorts[order] >= COHORTS_FOR_A_WORD])

    followers = dict[int, list[int]]()
    for code in by_cohorts(before * size + words, taken):
        followers.setdefault(code // size, []).append(code % size)
    pairs = (f"{spelt[a]} {spelt[b]}" for a, later in followers.items() for b in later[:MOST_PAIRS])
    return [*(spelt[word] for word in by_cohorts(words, seen)), *pairs]


class Evidence:
    """The shown first words that have a key, grouped by key and cohort."""

    def __init__(self, batch: LoggedBatch, numbers: Array, row_weight: Array) -> None:
        """`numbers` and `row_weight` have an entry for each phrase."""
        self._rows = rows = np.flatnonzero(batch.shown[:, 0] & (numbers > 0) & (row_weight > 0))
        codes = numbers[rows].astype(np.int64) * len(batch) + batch.cohort[batch.bar[rows]]
        cells, self._cell = np.unique(codes, return_inverse=True)
        self._key, self._size = cells // len(batch), len(batch.space.keys) + 1
        self._rank = np.arange(len(cells)) - np.searchsorted(self._key, self._key)
        self._taken = np.bincount(self._cell, batch.accepted[rows, 0])
        self._is_common = np.bincount(self._key, self._taken > 0, self._size) >= COHORTS_FOR_A_WORD

    def floors(self, written: Array) -> Array:
        """By number, given how often the model expects each to be written. Most are −∞."""
        taken = self._by_key(self._taken) - self._outlying(self._taken)
        floors = np.log((taken + PRIOR) / (written + PRIOR))
        return np.where(self._is_common & (floors > 0), floors, -np.inf)

    def log_ratios(self, chances: Array, offsets: Array) -> Array:
        """The next offsets, by number, given each phrase's chance under the present ones."""
        expected = np.bincount(self._cell, chances[self._rows], len(self._key))
        taken, due, surplus = (
            self._by_key(self._taken),
            self._by_key(expected),
            self._taken - expected,
        )

        def log_ratio(taken: Array, due: Array) -> Array:
            return np.asarray(np.log((taken + PRIOR) / (due * np.exp(-offsets) + PRIOR)))

        at_least = log_ratio(taken - self._outlying(surplus), due)
        at_most = log_ratio(taken, due - self._outlying(-surplus))
        return np.asarray(
            at_least.clip(min=0) * self._is_common + at_most.clip(max=0) * (at_least < 0)
        )

    def _by_key(self, per_cell: Array) -> Array:
        return np.bincount(self._key, per_cell, self._size)

    def _outlying(self, per_cell: Array) -> Array:
        """By number: what winsorising its largest positive cells takes off their sum."""
        ranked = per_cell[np.lexsort((-per_cell, self._key))]
        caps = self._by_key(ranked.clip(min=0) * (self._rank == COHORTS_WINSORISED))
        return self._by_key((per_cell - caps[self._key]).clip(min=0))


def expected_counts(starts: Bars, offsets: Array) -> Array:
    """By number: how often the base model, with these offsets, begins these bars with each."""
    rescorer, is_first = starts.rescorer, np.zeros(starts.drawn.shape)
    is_first[starts.slot == 0, 0] = 1
    is_first, size = is_first[starts.drawn], len(offsets)
    # The gradient of ln p is what was drawn less what was expected.
    gradient = rescorer.score(np.concatenate([BASE_WEIGHTS, offsets[1:]]))[1](is_first)
    numbers = (starts.space.number_of_word[rescorer.draws.word], rescorer.draws.pair)
    drawn = sum(np.bincount(n, is_first * (rescorer.draws.size > 0), size) for n in numbers)
    return np.asarray((drawn - gradient[-size:]).clip(min=0))
