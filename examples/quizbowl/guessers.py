"""Guessers score every known answer after each word of a question, from the words so far."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, pairwise

import numpy as np
from scipy.sparse import coo_array

from examples.quizbowl.questions import Question, terms
from phrasebar.compiled import Array

STRIDE = 8  # an unfinished sentence is embedded again after this many words
KIND_PRIOR = 2.0  # in mentions


class BagOfWords:
    """The cosine between the question and all that was written of an answer, in tf-idf."""

    def __init__(self, library: Sequence[Question], answers: Mapping[str, int]) -> None:
        self._ids: dict[str, int] = {}
        counts = Counter(
            (self._ids.setdefault(term, len(self._ids)), answers[question.answer])
            for question in library
            for term in terms(" ".join((*question.words, question.answer)))
        )
        rows, columns = np.array(list(counts)).T
        self._idf = np.log((1 + len(answers)) / np.bincount(rows)).astype(np.float32)
        values = np.log1p(list(counts.values())) * self._idf[rows]
        lengths = np.sqrt(np.bincount(columns, values**2))
        # Adding the mean length keeps an answer with one short clue from matching everything.
        values /= (lengths + lengths.mean())[columns]
        self._weights = coo_array((values.astype(np.float32), (rows, columns))).tocsr()

    def scores(self, words: Sequence[str]) -> Array:
        first: dict[int, int] = {}  # where each known term is first heard
        for index, word in enumerate(words):
            for term in filter(self._ids.__contains__, terms(word)):
                first.setdefault(self._ids[term], index)
        ids, places = np.array([*first], int), np.array([*first.values()], int)
        heard = coo_array((self._idf[ids], (places, ids)), (len(words), len(self._idf))).tocsr()
        length = np.sqrt(1 + np.bincount(places, self._idf[ids] ** 2, len(words)).cumsum())
        return np.asarray((heard @ self._weights).toarray().cumsum(axis=0) / length[:, None], "f4")


class Embeddings:
    """The cosine between the mean embedding of the question's sentences and of an answer's."""

    def __init__(
        self, library: Sequence[Question], answers: Mapping[str, int], vectors: Mapping[str, Array]
    ) -> None:
        self._vectors = vectors
        sums = np.zeros((len(answers), len(next(iter(vectors.values())))), np.float32)
        for question in library:
            for _, text, ends in pieces(question.words):
                sums[answers[question.answer]] += vectors[text] if ends else 0
        self._answers = _unit(sums)

    def scores(self, words: Sequence[str]) -> Array:
        finished = np.zeros_like(self._answers[0])
        places, means = [], [finished]
        for index, text, ends in pieces(words):
            places.append(index)
            means.append(finished + self._vectors[text])
            finished = means[-1] if ends else finished
        latest = np.searchsorted(places, np.arange(len(words)), side="right")
        return np.asarray((_unit(np.array(means)) @ self._answers.T)[latest])


class Kinds:
    """ln p(kind | answer) / p(kind), averaged over the kinds asked for, as in "this poet"."""

    def __init__(self, library: Sequence[Question], answers: Mapping[str, int]) -> None:
        self._seen: dict[str, list[int]] = defaultdict(list)
        for question in library:
            for _, kind in _kinds(question.words):
                self._seen[kind].append(answers[question.answer])
        self._totals = np.bincount([*chain(*self._seen.values())], minlength=len(answers))

    def scores(self, words: Sequence[str]) -> Array:
        sums, counts = (
            np.zeros((len(words), len(self._totals)), np.float32),
            np.ones((len(words), 1), "f4"),
        )
        for index, kind in _kinds(words):
            if seen := self._seen.get(kind):
                lift = (
                    np.bincount(seen, minlength=len(self._totals)) * self._totals.sum() / len(seen)
                )
                sums[index:] += np.log(
                    (lift + KIND_PRIOR) / (self._totals + KIND_PRIOR), dtype="f4"
                )
                counts[index:] += 1
        return sums / counts


def _kinds(words: Sequence[str]) -> Iterator[tuple[int, str]]:
    for index, (before, word) in enumerate(pairwise(words), 1):
        if before.lower() in ("this", "these"):
            yield from ((index, kind) for kind in terms(word)[:1])


def pieces(words: Sequence[str]) -> Iterator[tuple[int, str, bool]]:
    """Yield a word's index, its sentence so far, and whether it ends that sentence."""
    start = 0
    for index, word in enumerate(words):
        # An initial or a title, such as "St.", ends no sentence.
        stop = len(word) > 3 and word.rstrip("\"”’')").endswith((".", "?", "!"))
        ends = stop or index == len(words) - 1
        if ends or (index + 1 - start) % STRIDE == 0:
            yield index, " ".join(words[start : index + 1]), ends
        if ends:
            start = index + 1


def _unit(rows: Array) -> Array:
    return np.asarray(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9))
