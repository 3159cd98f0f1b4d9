"""Simulated writers: the paper's desirability model.

A writer takes word w with weight p0(w) · exp(D), against the probability of all other words.
D, the desirability, is the mean appeal of the phrase's words, and holds for each of them in turn.
"""

from collections.abc import Callable, Sequence

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.features import WORD_FEATURES, word_matrix
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.rescorer import BaseScorer

STRENGTH = 10.0

Features = Callable[[str], Array]  # a word feature's value for each word id
# For each kind: the appeal of a phrase's first word, and of each word after it.
KINDS: dict[str, Callable[[Features], tuple[Array, Array]]] = {
    "long-words": lambda f: (f("long_word"), f("long_word")),
    "short-words": lambda f: (f("short_word"), f("short_word")),
    "neutral": lambda f: (0 * f("long_word"), 0 * f("long_word")),
    "adjectives": lambda f: (f("pos:ADJ"), f("pos:ADJ")),
    # Tempted by a long word, but put off by more of them: per-word credit misreads this writer.
    "put-off": lambda f: (2 * f("long_word"), -2 * f("long_word")),
}


class Writer:
    def __init__(self, lexicon: Lexicon, kind: str) -> None:
        self._base = BaseScorer(lexicon)
        matrix, names = word_matrix(lexicon.vocabulary), list(WORD_FEATURES)
        self._appeal = STRENGTH * np.array(KINDS[kind](lambda name: matrix[:, names.index(name)]))

    def appeal(self, words: Array, log_base: Array) -> Array:
        """Of each word, with a row for each phrase."""
        return np.column_stack([self._appeal[0, words[:, 0]], self._appeal[1, words[:, 1:]]])

    def chances(self, query: Query, phrases: Sequence[Sequence[int]]) -> Array:
        """At [slot, k], the probability of accepting more than k words of that phrase."""
        words, drawn, log_base = self._base.score(query, phrases)
        appeal = self.appeal(words, log_base) * drawn
        base = np.exp(log_base).clip(max=1) * drawn
        weight = base * np.exp(appeal.sum(axis=1) / drawn.sum(axis=1).clip(min=1))[:, None]
        totals = 1 + weight - base
        totals[:, 0] = 1 + (weight - base)[:, 0].sum()  # first words compete
        return np.asarray((weight / totals).cumprod(axis=1))

    def respond(
        self, query: Query, phrases: Sequence[Sequence[int]], random: np.random.Generator
    ) -> tuple[int, int]:
        """The phrase chosen, and how many of its words are accepted."""
        point = random.random()
        for phrase, chances in enumerate(self.chances(query, phrases).tolist()):
            if point < chances[0]:
                return phrase, sum(point < chance for chance in chances)
            point -= chances[0]
        return 0, 0
