"""Interpolated modified Kneser-Ney estimation, with the conventions of KenLM's lmplz."""

import itertools
from collections.abc import Sequence

import numpy as np

from phrasebar.compiled import Array, allocating_kernel
from phrasebar.ngram.counting import Grams, Text, count_grams
from phrasebar.ngram.trie import Level, Trie, assemble
from phrasebar.ngram.vocabulary import START_ID

_SMALL_CORPUS_DISCOUNTS = np.array([0, 0.5, 1, 1.5])


def estimate(text: Text, words: int, prune: Sequence[int]) -> Trie:
    """Estimate order `len(prune)`, dropping each k-gram seen at most `prune[k - 1]` times."""
    levels: list[Level] = []
    kept_as = np.zeros(1, np.int32)  # for each n-gram of the order below, its index if kept
    lower = np.array([1 / (words - 1)])  # unigrams back off to all words but the start mark
    orders = itertools.chain(count_grams(text, words, len(prune)), [None])
    for threshold, (grams, longer) in zip(prune, itertools.pairwise(orders), strict=True):
        if grams is None or not len(grams.times):
            break
        counts = _adjusted_counts(grams, longer, unigrams=not levels)
        keep = grams.times > (threshold if levels else -1)
        if not keep.any():
            break
        prob, backoff = _interpolate(grams, counts, keep, _discounts(counts), kept_as, lower)
        parent, suffix = kept_as[grams.parent[keep]], kept_as[grams.suffix[keep]]
        if levels:
            levels[-1].log10_backoff[:] = np.log10(backoff)
            word = levels[-1].word[suffix]
        else:
            prob[START_ID] = 1
            word = np.arange(words, dtype=np.int32)
        log10_prob = np.log10(prob).astype(np.float32)
        levels.append(Level(parent, suffix, word, log10_prob, np.zeros_like(log10_prob)))
        kept_as, lower = np.cumsum(keep, dtype=np.int32) - 1, prob
    return assemble(levels)


def _adjusted_counts(grams: Grams, longer: Grams | None, unigrams: bool) -> Array:
    """a(g) = the number of distinct words seen before g; its own count where none can be."""
    counts = grams.times.copy() if longer is None else _tally(longer.suffix, len(grams.times))
    opening = slice(grams.first[START_ID], grams.first[START_ID + 1])
    counts[opening] = 0 if unigrams else grams.times[opening]
    return counts


def _discounts(counts: Array) -> Array:
    """D(k) = k − (k + 1) · Y · n(k+1) / n(k), with Y = n(1) / (n(1) + 2 n(2))."""
    n = _tally(counts, 5).astype(float)
    if not n[1:].all():
        return _SMALL_CORPUS_DISCOUNTS
    k = np.arange(1, 4)
    discounts = k - (k + 1) * n[1] / (n[1] + 2 * n[2]) * n[2:] / n[1:4]
    return np.append(0, discounts) if (discounts > 0).all() else _SMALL_CORPUS_DISCOUNTS


@allocating_kernel
def _tally(values: Array, size: int) -> Array:
    """Like np.bincount, without its two 64-bit copies, and for values below `size` only."""
    tally = np.zeros(size, np.int32)
    for value in values:
        if value < size:
            tally[value] += 1
    return tally


@allocating_kernel
def _interpolate(
    grams: Grams, counts: Array, keep: Array, discounts: Array, kept_as: Array, lower: Array
) -> tuple[Array, Array]:
    """p(w|h) = (a(hw) − D) / Σ a(h·) + backoff(h) · p(w|h′), for the kept n-grams.

    backoff(h) is the share of Σ a(h·) that discounts and pruning took away.
    """
    prob, backoff = np.empty(keep.sum()), np.ones(len(lower))
    size = end = 0
    while end < len(counts):
        start, total, taken = end, 0.0, 0.0
        while end < len(counts) and grams.parent[end] == grams.parent[start]:
            total += counts[end]
            taken += discounts[min(counts[end], 3)] if keep[end] else counts[end]
            end += 1
        for gram in range(start, end):
            if keep[gram]:
                own = counts[gram] - discounts[min(counts[gram], 3)]
                prob[size] = (own + taken * lower[kept_as[grams.suffix[gram]]]) / total
                backoff[kept_as[grams.parent[gram]]] = taken / total
                size += 1
    return prob, backoff
