"""Simulated writers: the paper's desirability model.

A writer takes word w with weight p0(w) · exp(D), against the probability of all other words.
D, the desirability, is the mean appeal of the phrase's words, and holds for each of them in turn.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.policy import options
from phrasebar.policy.features import WORD_FEATURES, word_matrix
from phrasebar.policy.query import Lexicon, Query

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
        self._lexicon = lexicon
        matrix, names = word_matrix(lexicon.vocabulary), list(WORD_FEATURES)
        self._appeal = STRENGTH * np.array(KINDS[kind](lambda name: matrix[:, names.index(name)]))

    def chances(self, query: Query, phrases: Sequence[Sequence[int]]) -> Array:
        """At [slot, k], the probability of accepting more than k words of that phrase."""
        lengths = np.array([len(phrase) for phrase in phrases], np.int64)
        words = np.zeros((len(phrases), lengths.max(initial=1)), np.int64)
        for row, phrase in zip(words, phrases, strict=True):
            row[: len(phrase)] = phrase
        chances = np.zeros(words.shape)
        context = self._lexicon.limits(query).context
        _fill_chances(self._lexicon.space, context, words, lengths, self._appeal, chances)
        return chances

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


@kernel
def _fill_chances(
    space: options.Space,
    context: Array,
    words: Array,
    lengths: Array,
    appeal: Array,
    chances: Array,
) -> None:
    start, _ = options.begin(space, context)
    first_total = 1.0
    for slot in range(len(words)):
        state, reached = start, 1.0
        desirability = appeal[0, words[slot, 0]]
        for later in words[slot, 1 : lengths[slot]]:
            desirability += appeal[1, later]
        for k in range(lengths[slot]):
            log_base, state = options.advance(space, state, words[slot, k])
            base = min(math.exp(log_base), 1.0)
            weight = base * math.exp(desirability / lengths[slot])
            if k:
                reached *= weight / (weight + 1 - base)
            else:
                reached, first_total = weight, first_total + weight - base
            chances[slot, k] = reached
    for slot in range(len(words)):
        for k in range(lengths[slot]):
            chances[slot, k] /= first_total
