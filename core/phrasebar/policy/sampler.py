"""Drawing bars exactly from Eq. 3: p(w|h) = exp(t · ln p0(w|h) + b(w)) / Z(h)."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.policy import options, sums
from phrasebar.policy.features import split_weights
from phrasebar.policy.options import Limits, Space
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import MAX_SLOTS, MAX_WORDS, Lexicon, Query
from phrasebar.policy.surplus import surplus, terms_of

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
    log_base: Array  # ln p0
    lengths: Array


class Bar(NamedTuple):
    """There are fewer phrases than slots once first words run out."""

    phrases: list[list[int]]  # a personal word has the id of <unk>
    log_propensities: list[list[float]]
    shown: list[int]  # words shown of each phrase
    context_used: int  # how many words of the context mattered

    def to_fields(self, lexicon: Lexicon, query: Query) -> dict[str, Any]:
        """The bar and its query, as tickets and archives hold them."""
        words, fields = lexicon.stored_words, query.to_fields()
        fields["context"] = " ".join(query.context[-self.context_used :])
        fields["phrases"] = [" ".join([words[word] for word in phrase]) for phrase in self.phrases]
        fields["log_propensities"] = list(itertools.chain(*self.log_propensities))
        fields["shown"] = self.shown
        return fields


class Sampler:
    """A policy made ready for one model. Samplers of one lexicon share a thread to draw on."""

    def __init__(self, lexicon: Lexicon, policy: Policy) -> None:
        self.lexicon, self.policy, self.version = lexicon, policy, policy.version
        self._tables = build_tables(lexicon, policy.vector)
        shape = (MAX_SLOTS, MAX_WORDS)
        self._slate = Slate(
            np.zeros(shape, np.int64), np.zeros(shape), np.zeros(shape), np.zeros(MAX_SLOTS, np.int64)
        )

    def draw(self, query: Query, count: int, max_words: int, random: np.random.Generator) -> Bar:
        """Draw up to MAX_SLOTS phrases of up to MAX_WORDS words, with different first words."""
        if count > MAX_SLOTS or max_words > MAX_WORDS:
            raise ValueError(f"a bar is at most {MAX_SLOTS} phrases of {MAX_WORDS} words")
        lexicon, slate = self.lexicon, self._slate
        uniforms = random.random((count, max_words))
        count, used = _draw_bar(lexicon.space, self._tables, lexicon.limits(query), uniforms, slate)
        phrases = slate.words[:count, :max_words].tolist()
        log_propensities = slate.log_propensities[:count, :max_words].tolist()
        lengths = slate.lengths[:count].tolist()
        for slot, length in enumerate(lengths):
            if length < max_words:  # a tiny vocabulary can run out of words that make no loop
                del phrases[slot][length:], log_propensities[slot][length:]
        return Bar(phrases, log_propensities, lengths, used)


def build_tables(lexicon: Lexicon, weights: Array) -> Tables:
    """One pass over the model, mostly without the interpreter lock."""
    trie = lexicon.model.trie
    lm, word_bias, mark_bias = split_weights(weights, lexicon.vocabulary)
    boost = np.exp(word_bias) * lexicon.vocabulary.offered
    tree, values = sums.empty_tree(len(trie.word))
    for start in range(0, len(values), _CHUNK):
        nodes = np.arange(start, min(start + _CHUNK, len(values)))
        values[start : start + _CHUNK] = surplus(terms_of(trie, nodes), lm, boost)[0]
    sums.sum_up(tree)
    return Tables(lm, word_bias, mark_bias, tree, np.empty(len(lexicon.space.options)))


@kernel
def _draw_bar(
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
            bar.log_base[slot, length] = log_base
            length += 1
        if not length:
            return slot, used
        bar.lengths[slot] = length
    return len(uniforms), used


@kernel
def weigh(space: Space, tables: Tables, size: int) -> float:
    """Z = Σ spans backoff^t · Σ d + Σ single words p0^t · exp(b). Each term goes in `masses`."""
    total = 0.0
    for index in range(size):
        option = space.options[index]
        if option["low"] < option["high"]:
            factor = sums.range_sum(tables.tree, option["low"], option["high"])
        else:
            factor = math.exp(tables.word_bias[option["word"]] + tables.mark_bias[option["marks"]])
        tables.masses[index] = factor * math.exp(tables.lm * option["log_base"])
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
