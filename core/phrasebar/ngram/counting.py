"""Counting n-grams in linear time, one order after another.

Positions sorted by their n-gram, each moved one word left and stably sorted by that word, are
sorted by their (n+1)-gram. So each order costs one counting sort, and suffix links come free.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, allocating_kernel
from phrasebar.ngram.vocabulary import END_ID


class Grams(NamedTuple):
    """The distinct n-grams of one order, sorted. `parent` and `suffix` index the order below."""

    first: Array  # per word, and one more: the first n-gram that begins with it
    parent: Array
    suffix: Array
    times: Array  # how often each was seen


class Text(NamedTuple):
    ids: Array  # each sequence has its start and end marks
    uncounted: Array  # indexes of words at which no n-gram ends


def with_stand_ins(ids: Array, stand_ins: Array, order: int) -> Text:
    """Count some words a second time, as their stand-ins. That is -1 for any other word.

    Each such use is copied with its context, and only the n-grams that end at the stand-in or
    just after it are counted. So nothing else is counted twice, and escapes pruning.
    """
    places = np.flatnonzero((stand_ins >= 0)[ids])
    copies = ids.take(places[:, None] + np.arange(1 - order, 2), mode="wrap")
    copies[:, -2] = stand_ins[ids[places]]
    indexes = len(ids) + np.arange(copies.size + 1)
    contexts = indexes[:-1].reshape(copies.shape)[:, :-2]
    return Text(np.concatenate([ids, copies.ravel(), ids[-1:]]), np.append(contexts, indexes[-1]))


def count_grams(corpus: Text, words: int, order: int) -> Iterator[Grams]:
    """Yield each order's n-grams."""
    text = corpus.ids
    # The empty n-gram occurs after every position.
    positions = np.delete(np.arange(1, len(text) + 1, dtype=np.int32), corpus.uncounted)
    positions, _, first = _extend_left(text, positions, np.zeros_like(positions), words, -1)
    root = np.zeros(words, np.int32)
    grams = Grams(np.arange(words + 1), root, root, np.diff(first).astype(np.int32))
    yield grams
    for _ in range(order - 1):
        found = np.repeat(np.arange(len(grams.times), dtype=np.int32), grams.times)
        positions, found, first = _extend_left(text, positions, found, words, END_ID)
        grams = _collapse(found, first, grams)
        del found
        yield grams


@allocating_kernel
def _extend_left(
    text: Array, positions: Array, grams: Array, words: int, barrier: int
) -> tuple[Array, Array, Array]:
    """Sort occurrences by the word before them, dropping those where it is `barrier`."""
    previous = np.empty(len(positions), np.int32)
    for index in range(len(positions)):
        previous[index] = text[positions[index] - 1]  # position 0 wraps to the last end mark
    sizes = np.zeros(words + 1, np.int64)
    for word in previous:
        sizes[word + 1] += word != barrier
    first = np.cumsum(sizes)
    free = first.copy()
    moved, suffixes = np.empty(first[-1], np.int32), np.empty(first[-1], np.int32)
    for index in range(len(positions)):
        word = previous[index]
        if word != barrier:
            moved[free[word]] = positions[index] - 1
            suffixes[free[word]] = grams[index]
            free[word] += 1
    return moved, suffixes, first


@allocating_kernel
def _collapse(suffixes: Array, starts: Array, below: Grams) -> Grams:
    """Turn runs of occurrences with the same first word and suffix into n-grams."""
    first = np.zeros(len(starts), np.int64)
    # Pages past the last n-gram are never touched, so they cost no memory.
    parent, suffix = np.empty_like(suffixes), np.empty_like(suffixes)
    times = np.empty_like(suffixes)
    size = 0
    for word in range(len(starts) - 1):
        context, last = below.first[word], -1
        for index in range(starts[word], starts[word + 1]):
            if suffixes[index] != last:
                last = suffixes[index]
                while below.suffix[context] != below.parent[last]:
                    context += 1
                parent[size], suffix[size], times[size] = context, last, 0
                size += 1
            times[size - 1] += 1
        first[word + 1] = size
    return Grams(first, parent[:size], suffix[:size], times[:size])
