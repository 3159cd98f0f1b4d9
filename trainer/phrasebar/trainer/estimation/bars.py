"""Bars laid out for the mathematics: a row for each phrase, and a column for each word."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.policy.feature_space import FeatureSpace
from phrasebar.policy.rescorer import Phrases, Queries, Rescorer
from phrasebar.trainer.estimation.rewards import Reward


class Drawn(NamedTuple):
    phrases: Phrases
    log_propensities: Array  # per word
    shown: Array  # per phrase


class Bars:
    """Logged or newly drawn. Subclasses give `queries`."""

    queries: Queries

    def __init__(
        self, space: FeatureSpace, drawn: Drawn, words: pa.Array, prefixes: pa.Array, reward: Reward
    ) -> None:
        """`words` spells the drawn words, and `prefixes` has one for each bar."""
        self.space, self.lexicon, self._phrases = space, space.lexicon, drawn.phrases
        self._words, self._prefixes, self._reward = words, prefixes, reward
        self.log_propensities = drawn.log_propensities
        self.phrases = drawn.phrases.counts  # per bar
        self.bar = np.repeat(np.arange(len(self)), self.phrases)  # per phrase
        self.slot = np.arange(len(self.bar)) - (self.phrases.cumsum() - self.phrases)[self.bar]
        self.is_completion = np.asarray(pc.not_equal(prefixes, ""))[self.bar]
        positions = np.arange(drawn.phrases.words.shape[1])
        self.drawn = positions < drawn.phrases.lengths[:, None]
        self.shown = self.drawn & (positions < drawn.shown[:, None])

        phrase, position = np.nonzero(self.drawn)
        typed = pc.if_else(position == 0, prefixes.take(self.bar[phrase]), "")
        self.values = self.spread(reward(self.lexicon, words, typed))  # of each word, if accepted

    def __len__(self) -> int:
        return len(self.phrases)

    def take(self, rows: Array) -> Bars:
        """Some of the bars, with a rescorer of their own. `rows` must rise."""
        phrases, (ids, lengths, counts) = np.isin(self.bar, rows), self._phrases
        words = phrases.repeat(lengths)
        drawn = Drawn(
            Phrases(ids[phrases], lengths[phrases], counts[rows]),
            self.log_propensities[words],
            self.shown[phrases].sum(axis=1),
        )
        part = Bars(
            self.space, drawn, self._words.filter(words), self._prefixes.take(rows), self._reward
        )
        part.queries, part.timing_log_ratios = self.queries.take(rows), self.timing_log_ratios[rows]
        return part

    @cached_property
    def rescorer(self) -> Rescorer:
        return Rescorer(self.space, self.queries, self._phrases)

    @cached_property
    def timing_log_ratios(self) -> Array:
        """For each bar, ln(p / q) of the lengths shown, given what was drawn."""
        return np.zeros(len(self))

    def per_bar(self, per_phrase: Array) -> Array:
        return np.bincount(self.bar, per_phrase, len(self))

    def of_rivals(self, per_phrase: Array) -> Array:
        """For each phrase, the sum over the other phrases of its bar."""
        return np.asarray(self.per_bar(per_phrase)[self.bar] - per_phrase)

    def log_ratios(self, weights: Array) -> tuple[Array, Callable[[Array], Array]]:
        """ln(p / q) for each word, with q as drawn; and a way back from its gradient."""
        log_probs, backward = self.rescorer.score(weights)
        ratios = self.spread(log_probs - self.log_propensities)
        return ratios, lambda gradient: backward(gradient[self.drawn])

    def spread(self, per_word: Array) -> Array:
        """From one value per drawn word to rows and columns, with 0 past each phrase's end."""
        grid = np.zeros(self.drawn.shape, per_word.dtype)
        grid[self.drawn] = per_word
        return grid
