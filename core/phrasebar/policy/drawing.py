"""Drawing bars exactly from Eq. 3: p(w|h) = exp(t · ln p0(w|h) + b(w)) / Z(h)."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.policy import options, sums
from phrasebar.policy.features import split_weights
from phrasebar.policy.options import Limits, Space
from phrasebar.policy.query import Lexicon
from phrasebar.policy.surplus import fill_surplus, terms_of

_CHUNK = 1 << 15  # nodes at a time, so that the temporaries stay in the processor's cache


class Tables(NamedTuple):
    """One policy's weights, applied to one model."""

    lm: float
    word_bias: Array
    mark_bias: Array
    tree: Array  # sums of d(h, w), by node
    masses: Array  # room for the mass of each option


class Slate(NamedTuple):
    """Where the kernel writes a bar: one row per slot, filled up to its length."""

    words: Array
    log_propensities: Array
    lengths: Array


def build_tables(
    lexicon: Lexicon, weights: Array, rest: Callable[[], None] = lambda: None
) -> Tables:
    """One pass over the model, mostly without the interpreter lock. It rests between chunks."""
    trie = lexicon.model.trie
    lm, word_bias, mark_bias = split_weights(weights, lexicon.vocabulary)
    boost = np.exp(word_bias) * lexicon.vocabulary.offered
    tree, values = sums.empty_tree(len(trie.word))
    unused_slopes = np.empty(_CHUNK)
    for start in range(0, len(values), _CHUNK):
        nodes = np.arange(start, min(start + _CHUNK, len(values)))
        fill_surplus(
            terms_of(trie, nodes),
            lm,
            boost,
            values[start : start + _CHUNK],
            unused_slopes[: len(nodes)],
        )
        rest()
    sums.sum_up(tree)
    return Tables(lm, word_bias, mark_bias, tree, np.empty(len(lexicon.space.options)))


@kernel
def draw_bar(
    space: Space, tables: Tables, limits: Limits, uniforms: Array, bar: Slate
) -> tuple[int, int]:
    """Return the number of phrases, and how many words of the context the model used."""
    start, used = options.begin(space, limits.context)
    for slot in range(len(uniforms)):
        state, length = start, 0
        for uniform in uniforms[slot]:
            if length:
                size = options.list_later(space, limits, state, used + length)
            else:
                size = options.list_first(space, limits, state, used, bar.words[:slot, 0])
            total = weigh(space, tables, size)
            if not total > 1e-300:
                break
            word = _choose(space, tables, size, uniform * total)
            log_base, marks, state = options.take(space, size, state, word)
            log_mass = tables.lm * log_base + tables.word_bias[word] + tables.mark_bias[marks]
            bar.words[slot, length] = space.history[used + length] = word
            bar.log_propensities[slot, length] = min(log_mass - math.log(total), 0.0)
            length += 1
        if not length:
            return slot, used
        bar.lengths[slot] = length
    return len(uniforms), used


@kernel
def weigh(space: Space, tables: Tables, size: int) -> float:
    """Z = Σ spans backoff^t · Σ d + Σ single words p0^t · exp(b). Each term goes in `masses`."""
    total, log_base, scale = 0.0, 0.0, 1.0
    for index in range(size):
        option = space.options[index]
        if option["log_base"] != log_base:  # the spans of one context share it
            log_base, scale = option["log_base"], math.exp(tables.lm * option["log_base"])
        if option["low"] < option["high"]:
            factor = sums.range_sum(tables.tree, option["low"], option["high"])
        else:
            factor = math.exp(tables.word_bias[option["word"]] + tables.mark_bias[option["marks"]])
        tables.masses[index] = factor * scale
        total += tables.masses[index]
    return total


@kernel
def _choose(space: Space, tables: Tables, size: int, point: float) -> int:
    """The word that owns `point`, somewhere in the options' total mass."""
    index, point = sums.pass_over(tables.masses, 0, size, point, 0)
    option = space.options[index]
    if option["low"] == option["high"]:
        return int(option["word"])
    within = (point + tables.masses[index]) * math.exp(-tables.lm * option["log_base"])
    return int(space.trie.word[sums.find(tables.tree, option["low"], option["high"], within)])
