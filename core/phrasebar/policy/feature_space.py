"""Policies as vectors for one model: the weights of FEATURES, then of some words and pairs."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID
from phrasebar.policy.advice import ADVISERS
from phrasebar.policy.features import FEATURES, MARK_MATRIX, WORD_FEATURES, word_matrix
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy


class Biases(NamedTuple):
    """Weights as the kernels look them up; or a gradient in the same layout."""

    lm: float
    word: Array  # by id
    marks: Array  # by set of marks
    advisers: Array
    pair: Array  # by number; 0 is no pair


class FeatureSpace:
    """A key is a word, or a word after another. Keys are numbered from 1."""

    def __init__(self, lexicon: Lexicon, keys: Iterable[str] = ()) -> None:
        self.lexicon, self.keys = lexicon, sorted(set(keys))
        ids, size = lexicon.vocabulary.ids, len(lexicon.vocabulary)
        self.number_of_word = np.zeros(size, np.int32)
        self.pairs = list[tuple[int, int, int]]()  # the earlier word, the later, and the number
        for number, key in enumerate(self.keys, 1):
            *before, word = (ids.get(part, END_ID) for part in key.split())
            if END_ID in (*before, word) or word == UNKNOWN_ID:
                continue  # this model lacks it
            if before:
                self.pairs.append((before[0], word, number))
            else:
                self.number_of_word[word] = number
        self.pairs.sort()

    def number_of_pair(self, before: Array, word: Array) -> Array:
        """0 for those that are not keys."""
        size = len(self.lexicon.vocabulary)
        earlier, later, numbers = np.array([*self.pairs, (size, 0, 0)]).T
        codes, wanted = earlier * size + later, before * size + word
        at = np.searchsorted(codes, wanted)
        return np.asarray(numbers[at] * (codes[at] == wanted))

    def vector(self, policy: Policy) -> Array:
        if not policy.words.keys() <= set(self.keys):
            raise ValueError("the policy weighs words that this space lacks")
        return np.concatenate([policy.vector, [policy.words.get(key, 0.0) for key in self.keys]])

    def padded(self, weights: Array) -> Array:
        """From the weights of FEATURES alone."""
        return np.concatenate([weights, np.zeros(len(self.keys))])

    def policy(self, parent: Policy, vector: Array) -> Policy:
        words = dict(zip(self.keys, vector[len(FEATURES) :].tolist(), strict=True))
        return parent.with_words(words).with_vector(vector[: len(FEATURES)])

    def biases(self, vector: Array) -> Biases:
        edges = [1 + len(WORD_FEATURES), len(FEATURES) - len(ADVISERS), len(FEATURES)]
        first, marks, advisers, by_key = np.split(vector, edges)
        by_number = np.concatenate([[0], by_key])
        by_word = word_matrix(self.lexicon.vocabulary) @ first[1:] + by_number[self.number_of_word]
        return Biases(float(first[0]), by_word, MARK_MATRIX @ marks, advisers, by_number)

    def gradient(self, pulls: Biases) -> Array:
        """The transpose of `biases`."""
        by_number = pulls.pair + np.bincount(self.number_of_word, pulls.word, len(pulls.pair))
        by_feature = pulls.word @ word_matrix(self.lexicon.vocabulary)
        parts = [pulls.lm], by_feature, pulls.marks @ MARK_MATRIX, pulls.advisers, by_number[1:]
        return np.concatenate(parts)
