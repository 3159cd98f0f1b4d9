"""ln p of every logged word under any weights, and the exact gradient.

What could have been drawn does not depend on the weights, so it is listed once. Each evaluation
then sums each distinct span once, over only the n-grams that the log touched.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID
from phrasebar.policy import options, sums
from phrasebar.policy.features import MARK_BITS, MARK_MATRIX, split_weights, word_matrix
from phrasebar.policy.options import MARKS, OFFERED, Limits, Space
from phrasebar.policy.query import PERSONAL_WORD, Lexicon, Query
from phrasebar.policy.surplus import fill_surplus, terms_of
from phrasebar.trainer import log as logs

IMPOSSIBLE = -1e3  # ln p of a word that could not have been drawn; finite, to keep NaN out
_BUFFER = 1 << 20

Backward = Callable[[Array], Array]


class Draws(NamedTuple):
    """One entry per logged word."""

    word: Array
    marks: Array
    log_base: Array
    size: Array  # its number of options; 0 if it was not among them


class _Options(NamedTuple):
    """Every draw's options, end to end."""

    key: Array  # a span as low << 32 | high, or a single word as ~(word << MARK_BITS | marks)
    log_base: Array


class Scorer:
    """The log must have passed `check_shape`."""

    def __init__(self, lexicon: Lexicon, log: logs.Log) -> None:
        self._vocabulary = lexicon.vocabulary
        total = len(logs.column(log, "log_propensities"))
        self.draws = Draws(*(np.zeros(total, dtype) for dtype in ("i4", "i4", "f8", "i4")))
        chunks = list(_list_options(lexicon, log, self.draws))
        keys = np.unique(np.concatenate([distinct for distinct, _, _ in chunks]))
        self._options = _Options(
            np.concatenate(
                [np.searchsorted(keys, d).astype(np.int32)[which] for d, which, _ in chunks]
            ),
            np.concatenate([log_base for _, _, log_base in chunks]),
        )
        singles, spans = ~keys[keys < 0], keys[keys >= 0]
        self._single_words, self._single_marks = singles >> MARK_BITS, singles & MARKS

        low, high = spans >> 32, spans & 0xFFFFFFFF
        edges = np.zeros(len(lexicon.model.trie.word) + 1, np.int32)
        np.add.at(edges, low, 1)
        np.add.at(edges, high, -1)
        touched = np.flatnonzero(edges.cumsum(out=edges))
        self._terms = terms_of(lexicon.model.trie, touched)
        self._spans = np.searchsorted(touched, np.stack([low, high], axis=1))
        self._tree, self._pulled_tree = sums.empty_tree(len(touched)), sums.empty_tree(len(touched))
        self._slopes, self._scales = np.empty(len(touched)), np.empty(len(self._options.key))

    def score(self, weights: Array) -> tuple[Array, Backward]:
        """ln p = t · ln p0 + b − ln Z for each word; and c ↦ ∂ Σ c · ln p / ∂ weights.

        The second is good until the next call.
        """
        vocabulary, draws, spans = self._vocabulary, self.draws, self._spans
        lm, word_bias, mark_bias = split_weights(weights, vocabulary)
        (tree, leaves), slopes, scales = self._tree, self._slopes, self._scales
        fill_surplus(self._terms, lm, np.exp(word_bias) * vocabulary.offered, leaves, slopes)
        sums.sum_up(tree)
        singles = np.exp(word_bias[self._single_words] + mark_bias[self._single_marks])
        values = np.concatenate([singles, np.empty(len(spans))])
        _sum_spans(tree, spans, values[len(singles) :])
        np.exp(np.multiply(self._options.log_base, lm, out=scales), out=scales)
        totals = np.empty(len(draws.size))
        _sum_options(self._options.key, scales, values, draws.size, totals)
        possible = totals > 1e-300
        totals[~possible] = 1
        log_mass = lm * draws.log_base + word_bias[draws.word] + mark_bias[draws.marks]

        def backward(coefficients: Array) -> Array:
            coefficients = coefficients * possible
            pulls = np.zeros(len(values))  # ∂ Σ c · ln Z / ∂ values
            through_scales = _pull(
                self._options, scales, values, draws.size, coefficients / totals, pulls
            )
            pulled_tree, pulled_leaves = self._pulled_tree
            pulled_tree.fill(0)
            _spread_spans(pulled_tree, spans, pulls[len(singles) :])
            sums.push_down(pulled_tree)
            single_pulls = pulls[: len(singles)] * singles

            words, marks = len(vocabulary), len(MARK_MATRIX)
            by_word = np.bincount(draws.word, coefficients, words)
            through_spans = _collect(self._terms.word, pulled_leaves, leaves, slopes, by_word)
            by_word -= np.bincount(self._single_words, single_pulls, words)
            by_marks = np.bincount(draws.marks, coefficients, marks)
            by_marks -= np.bincount(self._single_marks, single_pulls, marks)
            by_lm = (coefficients * draws.log_base).sum() - through_scales - through_spans
            return np.concatenate(
                [[by_lm], by_word @ word_matrix(vocabulary), by_marks @ MARK_MATRIX]
            )

        return np.where(possible, log_mass - np.log(totals), IMPOSSIBLE), backward


def encode_phrases(lexicon: Lexicon, phrases: list[str]) -> list[list[int]]:
    """A word that this model lacks becomes the end mark, which is never drawn."""
    ids = lexicon.vocabulary.ids
    return [
        [
            UNKNOWN_ID if word == PERSONAL_WORD else ids.get(word) or END_ID
            for word in phrase.split()
        ]
        for phrase in phrases
    ]


def _list_options(
    lexicon: Lexicon, log: logs.Log, draws: Draws
) -> Iterator[tuple[Array, Array, Array]]:
    """Fill `draws`. Yield chunks of options: distinct keys, an index into them, and log bases."""
    buffer = _Options(np.empty(_BUFFER, np.int64), np.empty(_BUFFER))
    filled = done = 0

    def chunk() -> tuple[Array, Array, Array]:
        distinct, which = np.unique(buffer.key[:filled], return_inverse=True)
        return distinct, which.astype(np.int32), buffer.log_base[:filled].copy()

    for row in logs.rows(log, (*Query._fields, "phrases")):
        limits = lexicon.limits(Query.from_fields(row))
        phrases = encode_phrases(lexicon, row["phrases"])
        words = np.array([word for phrase in phrases for word in phrase])
        shape = np.array([[phrase[0] for phrase in phrases], [len(phrase) for phrase in phrases]])
        while (
            end := _list_bar(lexicon.space, limits, words, shape, draws, done, buffer, filled)
        ) < 0:
            if filled:
                yield chunk()
            else:
                buffer = _Options(*(np.resize(array, 2 * len(array)) for array in buffer))
            filled = 0
        filled, done = end, done + len(words)
    yield chunk()


@kernel
def _list_bar(
    space: Space,
    limits: Limits,
    words: Array,
    shape: Array,
    draws: Draws,
    done: int,
    buffer: _Options,
    filled: int,
) -> int:
    """Walk a bar as the sampler did. Return the buffer's new fill, or -1 if it has no room."""
    start, used = options.begin(space, limits.context)
    firsts, lengths, index = shape[0], shape[1], 0
    for slot in range(len(lengths)):
        state = start
        for length in range(lengths[slot]):
            if length:
                size = options.list_later(space, limits, state, used + length)
            else:
                size = options.list_first(space, limits, state, used, firsts[:slot])
            if filled + size > len(buffer.key):
                return -1
            word, draw, listed = words[index], done + index, False
            for offset, option in enumerate(space.options[:size]):
                if option["low"] < option["high"]:
                    key = option["low"] << 32 | option["high"]
                    listed |= (
                        option["low"] <= 1 + word < option["high"]
                        and space.traits[word] & OFFERED > 0
                    )
                else:
                    key = ~(option["word"] << MARK_BITS | option["marks"])
                    listed |= option["word"] == word
                buffer.key[filled + offset] = key
                buffer.log_base[filled + offset] = option["log_base"]
            draws.log_base[draw], draws.marks[draw], state = options.take(space, size, state, word)
            draws.word[draw] = space.history[used + length] = word
            draws.size[draw] = size * listed
            filled, index = filled + size * listed, index + 1
    return filled


@kernel
def _sum_spans(tree: Array, spans: Array, totals: Array) -> None:
    for index in range(len(spans)):
        totals[index] = sums.range_sum(tree, spans[index, 0], spans[index, 1])


@kernel
def _spread_spans(tree: Array, spans: Array, amounts: Array) -> None:
    for index in range(len(spans)):
        if amounts[index]:
            sums.range_add(tree, spans[index, 0], spans[index, 1], amounts[index])


@kernel
def _collect(words: Array, pulls: Array, values: Array, slopes: Array, by_word: Array) -> float:
    """Take each n-gram's pull off its word's bias. Return their pull on t."""
    slope = 0.0
    for index in range(len(words)):
        by_word[words[index]] -= pulls[index] * values[index]
        slope += pulls[index] * slopes[index]
    return slope


@kernel
def _sum_options(keys: Array, scales: Array, values: Array, sizes: Array, totals: Array) -> None:
    start = 0
    for draw in range(len(sizes)):
        total = 0.0
        for option in range(start, start + sizes[draw]):
            total += scales[option] * values[keys[option]]
        totals[draw], start = total, start + sizes[draw]


@kernel
def _pull(
    listed: _Options, scales: Array, values: Array, sizes: Array, amounts: Array, pulls: Array
) -> float:
    """The transpose of `_sum_options`. Return the part of ∂/∂t that comes through the scales."""
    start, slope = 0, 0.0
    for draw in range(len(sizes)):
        for option in range(start, start + sizes[draw]):
            pull = amounts[draw] * scales[option]
            pulls[listed.key[option]] += pull
            slope += pull * values[listed.key[option]] * listed.log_base[option]
        start += sizes[draw]
    return slope
