"""ln p of every logged word under any weights, and the exact gradient.

What could have been drawn does not depend on the weights, so it is listed once. Each evaluation
then sums each distinct span once, over only the n-grams that the log touched.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from phrasebar.compiled import Array, kernel
from phrasebar.ngram.vocabulary import UNKNOWN_ID
from phrasebar.policy.advice import ADVISERS
from phrasebar.policy.feature_space import Biases, FeatureSpace
from phrasebar.policy.features import MARK_BITS
from phrasebar.policy.kernels import candidates, sum_tree
from phrasebar.policy.kernels.batches import Phrases, Queries, pack, unpack
from phrasebar.policy.kernels.candidates import (
    MARKS,
    OFFERED,
    TAG_BITS,
    TAGS,
    Constraints,
    Workspace,
)
from phrasebar.policy.kernels.decoder import Decoder, padded
from phrasebar.policy.kernels.excess_mass import fill_excess_mass, terms_of
from phrasebar.policy.kernels.exponential import exp_in_place
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query

__all__ = ["IMPOSSIBLE", "BaseScorer", "Phrases", "Queries", "Rescorer", "encode_queries"]

IMPOSSIBLE = -1e3  # ln p of a word that could not have been drawn; finite, to keep NaN out
_BUFFER = 1 << 20
_LISTED = np.dtype(
    [("key", "i8"), ("log_base", "f8"), ("evidence", "f8", (len(ADVISERS),)), ("is_advised", "?")],
    align=True,
)

Backward = Callable[[Array], Array]


class Draws(NamedTuple):
    """One entry per logged word."""

    word: Array
    marks: Array
    pair: Array
    log_base: Array
    size: Array  # its number of candidates; 0 if it was not among them
    evidence: Array  # a column for each adviser


class _Candidates(NamedTuple):
    """Every draw's candidates, end to end."""

    key: Array  # a span as low << 32 | high, or a single word as ~(word << TAG_BITS | tag)
    log_base: Array


class _Chunk(NamedTuple):
    """Some draws' candidates, in less memory."""

    keys: Array  # distinct
    which: Array  # per candidate, an index into them
    log_base: Array
    advised: Array  # the places, among all chunks, of the candidates that have evidence
    evidence: Array


class BaseScorer:
    """ln p0 of the words of any phrases."""

    def __init__(self, lexicon: Lexicon) -> None:
        self._decoder = Decoder(lexicon)

    def score(self, query: Query, phrases: Sequence[Sequence[int]]) -> tuple[Array, Array, Array]:
        """With a row for each phrase: its words, which of them are not padding, and their ln p0."""
        words, lengths = padded(phrases)
        context, log_probs = self._decoder.constraints(query).context, np.empty(words.shape)
        candidates.base_log_probs(self._decoder.workspace, context, words, log_probs)
        return words, np.arange(words.shape[1]) < lengths[:, None], log_probs


def encode_queries(lexicon: Lexicon, queries: Iterable[Query]) -> Queries:
    return pack(map(Decoder(lexicon).constraints, queries))


class Rescorer:
    def __init__(self, space: FeatureSpace, queries: Queries, phrases: Phrases) -> None:
        """The bars must be within the sizes of shape.py."""
        self._space, lexicon, words = space, space.lexicon, phrases.lengths.sum()
        columns = (np.zeros(words, dtype) for dtype in ("i4", "i4", "i4", "f8", "i4"))
        self.draws = Draws._make([*columns, np.zeros((words, len(ADVISERS)))])
        workspace = Decoder(lexicon, space.pairs).workspace
        chunks = list(_list_candidates(workspace, queries, phrases, self.draws))
        keys, places = np.unique(np.concatenate([c.keys for c in chunks]), return_inverse=True)
        by_chunk = np.split(places.astype(np.int32), np.cumsum([len(c.keys) for c in chunks]))
        self._candidates = _Candidates(
            np.concatenate([own[c.which] for c, own in zip(chunks, by_chunk, strict=False)]),
            np.concatenate([chunk.log_base for chunk in chunks]),
        )
        self._advised = np.concatenate([chunk.advised for chunk in chunks])
        self._evidence = np.concatenate([chunk.evidence for chunk in chunks])
        self._advised_draw = np.searchsorted(self.draws.size.cumsum(), self._advised, "right")
        singles, spans = ~keys[keys < 0], keys[keys >= 0]
        self._singles = singles >> TAG_BITS, singles & MARKS, (singles & TAGS) >> MARK_BITS

        low, high = spans >> 32, spans & 0xFFFFFFFF
        edges = np.zeros(len(lexicon.model.trie.word) + 1, np.int32)
        np.add.at(edges, low, 1)
        np.add.at(edges, high, -1)
        touched = np.flatnonzero(edges.cumsum(out=edges))
        self._terms = terms_of(lexicon.model.trie, touched)
        self._spans = np.searchsorted(touched, np.stack([low, high], axis=1))
        self._tree, self._pulled_tree = (
            sum_tree.empty_tree(len(touched)),
            sum_tree.empty_tree(len(touched)),
        )
        self._slopes, self._scales = np.empty(len(touched)), np.empty(len(self._candidates.key))

    def score(self, weights: Array) -> tuple[Array, Backward]:
        """ln p = t · ln p0 + b − ln Z for each word; and c ↦ ∂ Σ c · ln p / ∂ weights.

        The second is good until the next call.
        """
        draws, spans, biases = self.draws, self._spans, self._space.biases(weights)
        lm, advisers, tables = biases.lm, biases.advisers, (biases.word, biases.marks, biases.pair)
        boost = np.exp(biases.word) * self._space.lexicon.vocabulary.offered
        (tree, leaves), slopes, scales = self._tree, self._slopes, self._scales
        fill_excess_mass(self._terms, lm, boost, leaves, slopes)
        sum_tree.sum_up(tree)
        singles = np.exp(sum(map(np.take, tables, self._singles, strict=True)))
        values = np.concatenate([singles, np.empty(len(spans))])
        _sum_spans(tree, spans, values[len(singles) :])
        np.multiply(self._candidates.log_base, lm, out=scales)
        scales[self._advised] += self._evidence @ advisers
        exp_in_place(scales)
        totals = np.empty(len(draws.size))
        _sum_candidates(self._candidates.key, scales, values, draws.size, totals)
        possible = (totals > 1e-300) & (totals < 1e300)
        totals[~possible] = 1
        log_mass = lm * draws.log_base + sum(map(np.take, tables, draws[:3], strict=True))
        log_mass += draws.evidence @ advisers

        def backward(coefficients: Array) -> Array:
            coefficients = coefficients * possible
            pulls = np.zeros(len(values))  # ∂ Σ c · ln Z / ∂ values
            through_scales = _pull(
                self._candidates, scales, values, draws.size, coefficients / totals, pulls
            )
            pulled_tree, pulled_leaves = self._pulled_tree
            pulled_tree.fill(0)
            _spread_spans(pulled_tree, spans, pulls[len(singles) :])
            sum_tree.push_down(pulled_tree)
            single_pulls = pulls[: len(singles)] * singles

            by_word, by_marks, by_pair = (
                np.bincount(drawn, coefficients, len(table))
                - np.bincount(listed, single_pulls, len(table))
                for table, drawn, listed in zip(tables, draws[:3], self._singles, strict=True)
            )
            through_spans = _collect(self._terms.word, pulled_leaves, leaves, slopes, by_word)
            by_lm = (coefficients * draws.log_base).sum() - through_scales - through_spans
            advised = scales[self._advised] * values[self._candidates.key[self._advised]]
            advised *= (coefficients / totals)[self._advised_draw]
            by_adviser = coefficients @ draws.evidence - advised @ self._evidence
            return self._space.gradient(Biases(by_lm, by_word, by_marks, by_adviser, by_pair))

        return np.where(possible, log_mass - np.log(totals), IMPOSSIBLE), backward


def _list_candidates(
    workspace: Workspace, queries: Queries, phrases: Phrases, draws: Draws
) -> Iterator[_Chunk]:
    """Fill `draws`, and yield their candidates."""
    buffer, done, yielded = np.empty(_BUFFER, _LISTED), (0, 0, 0), 0
    while True:
        before, (done, filled) = done, _list_bars(workspace, queries, phrases, draws, done, buffer)
        listed = buffer[:filled]
        distinct = pa.array(listed["key"]).dictionary_encode()  # hashing is quicker than np.unique
        keys, which = np.array(distinct.dictionary), np.array(distinct.indices)
        advised = np.flatnonzero(listed["is_advised"])
        evidence, log_base = listed["evidence"][advised], listed["log_base"].copy()
        yield _Chunk(keys, which, log_base, yielded + advised, evidence)
        yielded += filled
        if done[0] == len(phrases.counts):
            return
        if done == before:
            buffer = np.empty(2 * len(buffer), _LISTED)


@kernel
def _list_bars(
    workspace: Workspace,
    queries: Queries,
    phrases: Phrases,
    draws: Draws,
    done: tuple[int, int, int],
    buffer: Array,
) -> tuple[tuple[int, int, int], int]:
    """Go on until the buffer is full. Return the bars, phrases and words done, and its fill."""
    (bar, first, draw), filled = done, 0
    while bar < len(phrases.counts):
        stop = first + phrases.counts[bar]
        own = phrases.words[first:stop], phrases.lengths[first:stop]
        end = _list_bar(workspace, unpack(queries, bar), own, draws, draw, buffer, filled)
        if end < 0:
            break
        for length in own[1]:
            draw += length
        bar, first, filled = bar + 1, stop, end
    return (bar, first, draw), filled


@kernel
def _list_bar(
    workspace: Workspace,
    constraints: Constraints,
    phrases: tuple[Array, Array],
    draws: Draws,
    done: int,
    buffer: Array,
    filled: int,
) -> int:
    """Walk a bar as the sampler did. Return the buffer's new fill, or -1 if it has no room."""
    start, used = candidates.begin(workspace, constraints.context)
    (words, lengths), draw = phrases, done
    for slot in range(len(lengths)):
        state = start
        for length in range(lengths[slot]):
            if length:
                size = candidates.list_later(workspace, constraints, state, used, length)
            else:
                size = candidates.list_first(workspace, constraints, state, used, words[:slot, 0])
            if filled + size > len(buffer):
                return -1
            word, listed = words[slot, length], False
            for offset, candidate in enumerate(workspace.candidates[:size]):
                if candidate["low"] < candidate["high"]:
                    key = candidate["low"] << 32 | candidate["high"]
                    listed |= (
                        candidate["low"] <= 1 + word < candidate["high"]
                        and workspace.traits[word] & OFFERED > 0
                    )
                else:
                    key = ~(max(candidate["word"], UNKNOWN_ID) << TAG_BITS | candidate["tag"])
                    listed |= candidate["word"] == word
                row, evidence = buffer[filled + offset], candidate["evidence"]
                row["key"], row["log_base"], row["is_advised"] = (
                    key,
                    candidate["log_base"],
                    evidence > 0,
                )
                for adviser in range(len(row["evidence"]) if evidence else 0):
                    row["evidence"][adviser] = workspace.evidence[evidence, adviser]
            draws.log_base[draw], tag, evidence, state = candidates.take(
                workspace, size, state, word
            )
            draws.marks[draw], draws.pair[draw] = tag & MARKS, tag >> MARK_BITS
            for adviser in range(draws.evidence.shape[1]):
                draws.evidence[draw, adviser] = workspace.evidence[evidence, adviser]
            draws.word[draw], workspace.history[used + length] = max(word, UNKNOWN_ID), word
            draws.size[draw] = size * listed
            filled, draw = filled + size * listed, draw + 1
    return filled


@kernel
def _sum_spans(tree: Array, spans: Array, totals: Array) -> None:
    for index in range(len(spans)):
        totals[index] = sum_tree.range_sum(tree, spans[index, 0], spans[index, 1])


@kernel
def _spread_spans(tree: Array, spans: Array, amounts: Array) -> None:
    for index in range(len(spans)):
        if amounts[index]:
            sum_tree.range_add(tree, spans[index, 0], spans[index, 1], amounts[index])


@kernel
def _collect(words: Array, pulls: Array, values: Array, slopes: Array, by_word: Array) -> float:
    """Take each n-gram's pull off its word's bias. Return their pull on t."""
    slope = 0.0
    for index in range(len(words)):
        by_word[words[index]] -= pulls[index] * values[index]
        slope += pulls[index] * slopes[index]
    return slope


@kernel
def _sum_candidates(keys: Array, scales: Array, values: Array, sizes: Array, totals: Array) -> None:
    start = 0
    for draw in range(len(sizes)):
        total = 0.0
        for candidate in range(start, start + sizes[draw]):
            total += scales[candidate] * values[keys[candidate]]
        totals[draw], start = total, start + sizes[draw]


@kernel
def _pull(
    listed: _Candidates, scales: Array, values: Array, sizes: Array, amounts: Array, pulls: Array
) -> float:
    """The transpose of `_sum_candidates`. Return the part of ∂/∂t that comes through the scales."""
    start, slope = 0, 0.0
    for draw in range(len(sizes)):
        for candidate in range(start, start + sizes[draw]):
            pull = amounts[draw] * scales[candidate]
            pulls[listed.key[candidate]] += pull
            slope += pull * values[listed.key[candidate]] * listed.log_base[candidate]
        start += sizes[draw]
    return slope
