"""What each n-gram adds to a word's mass, over what backing off would give it.

    d(h, w) = (p0(w|h)^t − (backoff(h) · p0(w|h′))^t) · exp(b(w))

Summed over h and its suffixes, each scaled by the backoffs on the way, this telescopes to
p0(w|h)^t · exp(b(w)). So Z needs only the n-grams that were seen, never the whole vocabulary.
"""

from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.ngram.trie import LN10, ROOT, Trie, parents
from phrasebar.policy.kernels.exponential import exp_in_place

_NEVER = -1e4  # ln 0, kept finite so that gradients are too


class Terms(NamedTuple):
    """The parts of d that no policy changes, for some nodes."""

    word: Array
    own: Array  # ln p0(w|h)
    backed_off: Array  # ln backoff(h) + ln p0(w|h′)


def terms_of(trie: Trie, nodes: Array) -> Terms:
    """`nodes` must be sorted."""
    terms = Terms(trie.word[nodes], np.empty(len(nodes)), np.empty(len(nodes)))
    if len(nodes):
        _fill_terms(trie, nodes, max(int(parents(trie, nodes[:1])[0]), ROOT), terms)
    return terms


@kernel
def _fill_terms(trie: Trie, nodes: Array, context: int, terms: Terms) -> None:
    for index, node in enumerate(nodes):
        while trie.children[context + 1] <= node:
            context += 1
        own = LN10 * trie.log10_prob[node]
        lower = LN10 * (0.0 + trie.log10_backoff[context] + trie.log10_prob[trie.suffix[node]])
        terms.own[index] = own
        # A deficit would make d negative; candidates.py lists those words one by one instead.
        terms.backed_off[index] = _NEVER if context == ROOT else min(lower, own)


def fill_excess_mass(terms: Terms, lm: float, boost: Array, values: Array, slopes: Array) -> None:
    """Fill in d(h, w) and ∂d/∂t. `boost` is exp(b(w)), or 0 for a word that is never offered."""
    # The two outputs first hold the powers.
    exp_in_place(np.multiply(terms.own, lm, out=values))
    exp_in_place(np.multiply(terms.backed_off, lm, out=slopes))
    _subtract(terms, boost, values, slopes)


@kernel
def _subtract(terms: Terms, boost: Array, values: Array, slopes: Array) -> None:
    for index in range(len(values)):
        own, backed_off, factor = values[index], slopes[index], boost[terms.word[index]]
        values[index] = (own - backed_off) * factor
        slopes[index] = (own * terms.own[index] - backed_off * terms.backed_off[index]) * factor
