"""ln p of every logged word under any weights, and the exact gradient.

What could have been drawn does not depend on the weights, so it is listed once. Each evaluation
then sums each distinct span once, over only the n-grams that the log touched.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, entry_kernel, kernel
from phrasebar.ngram.vocabulary import UNKNOWN_ID
from phrasebar.policy.advice import ADVISERS
from phrasebar.policy.features import MARK_BITS, MARK_MATRIX, split_weights, word_matrix
from phrasebar.policy.kernels import candidates, sum_tree
from phrasebar.policy.kernels.candidates import MARKS, OFFERED, Constraints, Workspace
from phrasebar.policy.kernels.decoder import Decoder, padded
from phrasebar.policy.kernels.excess_mass import fill_excess_mass, terms_of
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query

IMPOSSIBLE = -1e3  # ln p of a word that could not have been drawn; finite, to keep NaN out
_BUFFER = 1 << 20
_LISTED = np.dtype(
    [("key", "i8"), ("log_base", "f8"), ("evidence", "f8", (len(ADVISERS),)), ("is_advised", "?")],
    align=True,
)

Backward = Callable[[Array], Array]
Phrases = Sequence[Sequence[int]]


class Draws(NamedTuple):
    """One entry per logged word."""

    word: Array
    marks: Array
    log_base: Array
    size: Array  # its number of candidates; 0 if it was not among them
    evidence: Array  # a column for each adviser


class _Candidates(NamedTuple):
    """Every draw's candidates, end to end."""

    key: Array  # a span as low << 32 | high, or a single word as ~(word << MARK_BITS | marks)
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

    def score(self, query: Query, phrases: Phrases) -> tuple[Array, Array, Array]:
        """With a row for each phrase: its words, which of them are not padding, and their ln p0."""
        words, lengths = padded(phrases)
        context, log_probs = self._decoder.constraints(query).context, np.empty(words.shape)
        candidates.base_log_probs(self._decoder.workspace, context, words, log_probs)
        return words, np.arange(words.shape[1]) < lengths[:, None], log_probs


class Rescorer:
    def __init__(self, lexicon: Lexicon, bars: Iterable[tuple[Query, Phrases]], words: int) -> None:
        """The bars must be within the sizes of shape.py, and hold `words` words in all."""
        self._vocabulary = lexicon.vocabulary
        columns = (np.zeros(words, dtype) for dtype in ("i4", "i4", "f8", "i4"))
        self.draws = Draws._make([*columns, np.zeros((words, len(ADVISERS)))])
        chunks = list(_list_candidates(Decoder(lexicon), bars, self.draws))
        keys = np.unique(np.concatenate([chunk.keys for chunk in chunks]))
        self._candidates = _Candidates(
            np.concatenate(
                [np.searchsorted(keys, c.keys).astype(np.int32)[c.which] for c in chunks]
            ),
            np.concatenate([chunk.log_base for chunk in chunks]),
        )
        self._advised = np.concatenate([chunk.advised for chunk in chunks])
        self._evidence = np.concatenate([chunk.evidence for chunk in chunks])
        self._advised_draw = np.searchsorted(self.draws.size.cumsum(), self._advised, "right")
        singles, spans = ~keys[keys < 0], keys[keys >= 0]
        self._single_words, self._single_marks = singles >> MARK_BITS, singles & MARKS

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
        vocabulary, draws, spans = self._vocabulary, self.draws, self._spans
        lm, word_bias, mark_bias, advisers = split_weights(weights, vocabulary)
        (tree, leaves), slopes, scales = self._tree, self._slopes, self._scales
        fill_excess_mass(self._terms, lm, np.exp(word_bias) * vocabulary.offered, leaves, slopes)
        sum_tree.sum_up(tree)
        singles = np.exp(word_bias[self._single_words] + mark_bias[self._single_marks])
        values = np.concatenate([singles, np.empty(len(spans))])
        _sum_spans(tree, spans, values[len(singles) :])
        np.multiply(self._candidates.log_base, lm, out=scales)
        scales[self._advised] += self._evidence @ advisers
        np.exp(scales, out=scales)
        totals = np.empty(len(draws.size))
        _sum_candidates(self._candidates.key, scales, values, draws.size, totals)
        possible = (totals > 1e-300) & (totals < 1e300)
        totals[~possible] = 1
        log_mass = lm * draws.log_base + word_bias[draws.word] + mark_bias[draws.marks]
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

            words, marks = len(vocabulary), len(MARK_MATRIX)
            by_word = np.bincount(draws.word, coefficients, words)
            through_spans = _collect(self._terms.word, pulled_leaves, leaves, slopes, by_word)
            by_word -= np.bincount(self._single_words, single_pulls, words)
            by_marks = np.bincount(draws.marks, coefficients, marks)
            by_marks -= np.bincount(self._single_marks, single_pulls, marks)
            by_lm = (coefficients * draws.log_base).sum() - through_scales - through_spans
            advised = scales[self._advised] * values[self._candidates.key[self._advised]]
            advised *= (coefficients / totals)[self._advised_draw]
            by_adviser = coefficients @ draws.evidence - advised @ self._evidence
            return np.concatenate(
                [[by_lm], by_word @ word_matrix(vocabulary), by_marks @ MARK_MATRIX, by_adviser]
            )

        return np.where(possible, log_mass - np.log(totals), IMPOSSIBLE), backward


def _list_candidates(
    decoder: Decoder, bars: Iterable[tuple[Query, Phrases]], draws: Draws
) -> Iterator[_Chunk]:
    """Fill `draws`, and yield their candidates."""
    buffer = np.empty(_BUFFER, _LISTED)
    filled = done = yielded = 0

    def chunk() -> _Chunk:
        listed = buffer[:filled]
        keys, which = np.unique(listed["key"], return_inverse=True)
        advised = np.flatnonzero(listed["is_advised"])
        evidence, log_base = listed["evidence"][advised], listed["log_base"].copy()
        return _Chunk(keys, which.astype(np.int32), log_base, yielded + advised, evidence)

    for query, phrases in bars:
        bar = decoder.workspace, decoder.constraints(query), padded(phrases)
        while (end := _list_bar(*bar, draws, done, buffer, filled)) < 0:
            if filled:
                yield chunk()
            else:
                buffer = np.empty(2 * len(buffer), _LISTED)
            filled, yielded = 0, yielded + filled
        filled, done = end, done + sum(map(len, phrases))
    yield chunk()


@entry_kernel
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
                    key = ~(max(candidate["word"], UNKNOWN_ID) << MARK_BITS | candidate["marks"])
                    listed |= candidate["word"] == word
                row, evidence = buffer[filled + offset], candidate["evidence"]
                row["key"], row["log_base"], row["is_advised"] = (
                    key,
                    candidate["log_base"],
                    evidence > 0,
                )
                for adviser in range(len(row["evidence"]) if evidence else 0):
                    row["evidence"][adviser] = workspace.evidence[evidence, adviser]
            draws.log_base[draw], draws.marks[draw], evidence, state = candidates.take(
                workspace, size, state, word
            )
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
