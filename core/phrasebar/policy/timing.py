"""When to suggest, and how much: each drawn phrase is cut to the length of least predicted cost.

A bar whose phrases are all cut to nothing is a wait. The features come from the base model and
never from the policy's weights, so a change of weights leaves the timing of any given bar alone.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.ngram.trie import LN10
from phrasebar.policy import options
from phrasebar.policy.drawing import Tables, build_tables, weigh
from phrasebar.policy.features import BASE_WEIGHTS, USED, letters
from phrasebar.policy.options import Limits, Space
from phrasebar.policy.query import Lexicon, Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS
from phrasebar.policy.timing_features import LENGTHS, TIMING_FEATURES
from phrasebar.text.tokens import UNKNOWN


class Choice(NamedTuple):
    shown: list[int]
    probability: float
    explored_phrase: int | None


class Timer:
    """Computes the features, for one model."""

    def __init__(self, lexicon: Lexicon) -> None:
        self.lexicon = lexicon
        self._base = build_tables(lexicon, BASE_WEIGHTS)
        self._letters = letters(lexicon.vocabulary)
        # Compile now and not in a request; in a space of its own, since requests may be running.
        limits, none = lexicon.limits(Query([UNKNOWN])), np.zeros((0, 1), np.int64)
        space, rows = lexicon.new_space(), np.zeros((0, len(TIMING_FEATURES)))
        _fill_features(
            space, self._base, self._letters, limits, none, none.ravel(), (0, 0, 0), rows
        )

    @staticmethod
    @lru_cache(maxsize=2)
    def of(lexicon: Lexicon) -> "Timer":
        return Timer(lexicon)

    def features(
        self, query: Query, limits: Limits, words: Array, lengths: Array, after_accepting: bool
    ) -> Array:
        """A row for each phrase, in the order of TIMING_FEATURES."""
        rows = np.zeros((len(lengths), len(TIMING_FEATURES)))
        situation = (len(query.prefix), int(after_accepting), len(query.passed_over))
        _fill_features(
            self.lexicon.space, self._base, self._letters, limits, words, lengths, situation, rows
        )
        return rows

    def features_of(
        self, query: Query, phrases: Sequence[Sequence[int]], after_accepting: bool
    ) -> Array:
        words = np.zeros((MAX_SLOTS, MAX_WORDS), np.int64)
        for row, phrase in zip(words, phrases, strict=False):
            row[: len(phrase)] = phrase
        lengths = np.array([len(phrase) for phrase in phrases], np.int64)
        return self.features(query, self.lexicon.limits(query), words, lengths, after_accepting)


def best_lengths(features: Array, costs: Array, lengths: Sequence[int]) -> list[int]:
    actions = features.dot(costs.T).argmin(axis=1).tolist()
    return [min(LENGTHS[action], length) for action, length in zip(actions, lengths, strict=True)]


def choose(
    best: list[int], lengths: Sequence[int], exploration: float, random: np.random.Generator
) -> Choice:
    """ε-greedy: with probability `exploration`, one random phrase gets a random length."""
    shown, phrase = best, None
    if best and random.random() < exploration:
        phrase, action = divmod(int(random.integers(len(best) * len(LENGTHS))), len(LENGTHS))
        shown = best.copy()
        shown[phrase] = min(LENGTHS[action], lengths[phrase])
    return Choice(shown, probability(shown, best, lengths, exploration), phrase)


def probability(
    shown: Sequence[int], best: Sequence[int], lengths: Sequence[int], exploration: float
) -> float:
    """The chance that `choose` gives `shown`."""
    changed = [phrase for phrase in range(len(best)) if shown[phrase] != best[phrase]]
    if len(changed) > 1:
        return 0.0
    ways = sum([_ways(shown[phrase], lengths[phrase]) for phrase in changed or range(len(best))])
    return (1 - exploration) * (not changed) + exploration * ways / (len(best) * len(LENGTHS) or 1)


@lru_cache(maxsize=256)
def _ways(shown: int, length: int) -> int:
    return sum(min(option, length) == shown for option in LENGTHS)


@kernel
def _fill_features(
    space: Space,
    base: Tables,
    letters: Array,
    limits: Limits,
    words: Array,
    lengths: Array,
    situation: tuple[int, int, int],
    rows: Array,
) -> None:
    typed, after_accepting, passed_over = situation
    start, used = options.begin(space, limits.context)
    size = options.list_first(space, limits, start, used, words[:0, 0])
    total = weigh(space, base, size) + 1e-300
    for slot in range(len(lengths)):
        row, first = rows[slot], words[slot, 0]
        log_base, marks, state = options.take(space, size, start, first)
        reach = min(math.exp(log_base + base.mark_bias[marks]) / total, 1.0)
        confidence = reach * (letters[first] > 0)
        row[0] = 1
        row[1] = min(typed, 5) / 5
        row[2] = after_accepting
        row[3] = min(passed_over, 6) / 6
        row[4], row[5] = confidence, math.sqrt(confidence)
        row[6] = confidence * min(max(letters[first] - typed, 0), 8) / 4
        row[7] = confidence * min(-LN10 * space.trie.log10_prob[1 + first] / 10, 2)
        row[8], row[9] = confidence * (typed == 0), confidence * (typed == 1)
        row[10], row[11] = confidence * after_accepting, confidence * (marks & USED > 0)
        for index in range(1, lengths[slot]):
            log_base, state = options.advance(space, state, words[slot, index])
            reach *= min(math.exp(log_base), 1.0)
            row[11 + min(index, 4)] += reach * (letters[words[slot, index]] > 0)
            row[15 + min(index, 2)] += reach * min(letters[words[slot, index]], 8) / 4
