"""N-grams as a forward trie in flat arrays.

A node is an n-gram. Node 0 is the empty one, node 1 + w is word w, and longer n-grams follow
by order. A node's children are adjacent and sorted by word. A state is the node of the longest
known context.
"""

import math
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel

ROOT = 0
LN10 = math.log(10)


class Trie(NamedTuple):
    word: Array  # per node: its last word
    log10_prob: Array  # per node: that word's probability after the others
    suffix: Array  # per node: the node without its oldest word
    log10_backoff: Array  # per context, which is any node below the highest order
    children: Array  # per context, and one more: its first child
    deficits: Array  # sorted nodes that are less likely than backing off would make them


class Level(NamedTuple):
    """The n-grams of one order, sorted. `parent` and `suffix` index the level below."""

    parent: Array
    suffix: Array
    word: Array
    log10_prob: Array
    log10_backoff: Array


def assemble(levels: list[Level]) -> Trie:
    """Join levels, unigrams first, into one trie."""
    starts = np.cumsum([0, 1] + [len(level.word) for level in levels]).tolist()
    children, deficits = [], []
    for order, level in enumerate(levels):
        contexts = np.arange(starts[order + 1] - starts[order], dtype=level.parent.dtype)
        children.append(starts[order + 1] + np.searchsorted(level.parent, contexts))
        if order:
            below = levels[order - 1]
            backed_off = below.log10_prob[level.suffix].astype(float)
            backed_off += below.log10_backoff[level.parent]
            deficits.append(starts[order + 1] + np.flatnonzero(level.log10_prob < backed_off))

    def join(columns: list[Array], dtype: type) -> Array:
        return np.concatenate(columns, dtype=dtype, casting="unsafe")

    root = np.zeros(1)
    return Trie(
        join([root] + [level.word for level in levels], np.int32),
        join([root] + [level.log10_prob for level in levels], np.float32),
        join([root] + [level.suffix + starts[k] for k, level in enumerate(levels)], np.int32),
        join([root] + [level.log10_backoff for level in levels[:-1]], np.float32),
        join([*children, np.array(starts[-1:])], np.int32),
        join([*deficits, np.zeros(0)], np.int32),
    )


def parents(trie: Trie, nodes: Array) -> Array:
    """Each node without its last word."""
    return np.searchsorted(trie.children, nodes.astype(np.int32), side="right") - 1


@kernel
def lower_bound(values: Array, low: int, high: int, target: int) -> int:
    """The first index in sorted `values[low:high]` that holds at least `target`."""
    if low == high or values[low] >= target:
        return low
    if values[high - 1] < target:
        return high
    size = high - low
    while size > 1:
        half = size >> 1
        low += half * (values[low + half] < target)
        size -= half
    return low + 1


@kernel
def seek(trie: Trie, context: int, low: int, high: int, word: int) -> int:
    """Among the context's children `low:high`, the first whose word is at least `word`."""
    if context == ROOT:
        return min(max(1 + word, low), high)
    return lower_bound(trie.word, low, high, word)


@kernel
def child(trie: Trie, context: int, word: int) -> int:
    """The node for `word` after `context`, or ROOT if that n-gram is unknown."""
    end = trie.children[context + 1]
    node = seek(trie, context, trie.children[context], end, word)
    return node if node < end and trie.word[node] == word else ROOT


@kernel
def step(trie: Trie, state: int, word: int) -> tuple[float, int]:
    """ln p0(word | state) = ln p(longest match) + Σ ln backoff(longer contexts); the next state."""
    log10 = 0.0
    node = child(trie, state, word)
    while node == ROOT:
        log10 += trie.log10_backoff[state]
        state = trie.suffix[state]
        node = child(trie, state, word)
    log10 += trie.log10_prob[node]
    return log10 * LN10, node if node < len(trie.log10_backoff) else trie.suffix[node]


@kernel
def range_probability(trie: Trie, state: int, first: int, stop: int) -> float:
    """Σ p0(w | state) for words in `first:stop`: what each context adds to its backoff."""
    total, scale = 0.0, 1.0
    while True:
        backoff = 0.0 if state == ROOT else 10.0 ** trie.log10_backoff[state]
        low = seek(trie, state, trie.children[state], trie.children[state + 1], first)
        for node in range(low, seek(trie, state, low, trie.children[state + 1], stop)):
            backed_off = backoff * 10.0 ** trie.log10_prob[trie.suffix[node]]
            total += scale * (10.0 ** trie.log10_prob[node] - backed_off)
        if state == ROOT:
            return total
        state, scale = trie.suffix[state], scale * backoff


@kernel
def depth(trie: Trie, node: int) -> int:
    """The number of words in a node."""
    words = 0
    while node != ROOT:
        node = trie.suffix[node]
        words += 1
    return words


@kernel
def score_sequence(trie: Trie, words: Array, log_probs: Array) -> None:
    """Fill `log_probs` with ln p0 of each word, given those before it."""
    state = ROOT
    for index in range(len(words)):
        log_probs[index], state = step(trie, state, words[index])


@kernel
def step_each(trie: Trie, states: Array, words: Array, log_probs: Array) -> None:
    """`step` for each state and its word. The states are replaced by the next."""
    for index in range(len(words)):
        log_probs[index], states[index] = step(trie, states[index], words[index])


@kernel
def bound_next_words(trie: Trie, included: Array, bounds: Array) -> None:
    """For each context, the log10 probability that no included word exceeds after it."""
    for context in range(len(bounds)):
        best = -np.inf
        if context != ROOT:
            best = trie.log10_backoff[context] + bounds[trie.suffix[context]]
        for node in range(trie.children[context], trie.children[context + 1]):
            if trie.log10_prob[node] > best and included[trie.word[node]]:
                best = trie.log10_prob[node]
        bounds[context] = best
