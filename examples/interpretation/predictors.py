"""Guessing what has not been said yet: the next word, and the final verb."""

import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from examples.interpretation.pairs import Words
from examples.terminal import progress
from phrasebar.compiled import Array
from phrasebar.ngram.build import build_model
from phrasebar.ngram.trie import ROOT, step, step_each
from phrasebar.ngram.vocabulary import END_ID, START_ID, UNKNOWN_ID
from phrasebar.trainer.search.hashing import hash_text

NEXT_WORDS, VERBS = 2000, 300  # only the commonest are guessed
BUCKETS, RATE = 1 << 17, 0.15


class Guess(NamedTuple):
    word: str
    probability: float


class NextWord:
    """Phrasebar's own n-gram model."""

    def __init__(self, sentences: Sequence[Words]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            lines = map(" ".join, sentences)
            model = build_model(lines, Path(folder, "model"), 4, tokenized=True, blocklist=())
        self._trie, self._words = model.trie, model.vocabulary.words
        self._ids = {word: word_id for word_id, word in enumerate(self._words)}
        commonest = np.argsort(-model.vocabulary.log10_unigram)
        self._candidates = commonest[commonest > END_ID][:NEXT_WORDS]

    def guess(self, heard: Words) -> Guess:
        state = step(self._trie, ROOT, START_ID)[1]
        for word in heard:
            state = step(self._trie, state, self._ids.get(word, UNKNOWN_ID))[1]
        log_probs = np.empty(len(self._candidates))
        step_each(self._trie, np.full(len(log_probs), state), self._candidates, log_probs)
        return Guess(self._words[self._candidates[log_probs.argmax()]], np.exp(log_probs.max()))


class FinalVerb:
    """Logistic regression on the words and word pairs heard. One class takes all rare verbs."""

    def __init__(self, verb_final: Sequence[Words], random: np.random.Generator) -> None:
        self._verbs = [verb for verb, _ in Counter(s[-1] for s in verb_final).most_common(VERBS)]
        ids = {verb: index for index, verb in enumerate(self._verbs)}
        self._weights = np.zeros((BUCKETS, len(ids) + 1), np.float32)
        order = np.concatenate([random.permutation(len(verb_final)) for _ in range(6)])
        for number, index in enumerate(progress(order.tolist(), "learning verbs")):
            words = verb_final[index]
            features = _features(words[: random.integers(len(words) // 2, len(words))])
            gradient = self._probabilities(features)
            gradient[ids.get(words[-1], -1)] -= 1
            self._weights[features] -= 2 * RATE * (1 - number / len(order)) * gradient

    def guess(self, heard: Words) -> Guess:
        probabilities = self._probabilities(_features(heard))[:-1]
        return Guess(self._verbs[probabilities.argmax()], float(probabilities.max()))

    def _probabilities(self, features: list[int]) -> Array:
        scores = self._weights[features].sum(axis=0)
        odds = np.exp(scores - scores.max())
        return np.asarray(odds / odds.sum())


def _features(heard: Words) -> list[int]:
    pairs = map(" ".join, zip(("<s>", *heard), (*heard, "</s>"), strict=True))
    return [hash_text(text) % BUCKETS for text in ("", *heard, *pairs)]
