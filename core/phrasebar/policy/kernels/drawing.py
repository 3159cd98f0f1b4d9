"""Drawing bars exactly from Eq. 3."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, entry_point, kernel
from phrasebar.ngram.vocabulary import END_ID, UNKNOWN_ID
from phrasebar.policy.feature_space import Biases, FeatureSpace
from phrasebar.policy.features import MARK_BITS
from phrasebar.policy.kernels import candidates, sum_tree
from phrasebar.policy.kernels.batches import Queries, unpack
from phrasebar.policy.kernels.candidates import MARKS, Constraints, Workspace
from phrasebar.policy.kernels.evidence import best_score
from phrasebar.policy.kernels.excess_mass import fill_excess_mass, terms_of
from phrasebar.policy.kernels.stopping import StopRule, is_shown, stops

_CHUNK = 1 << 15  # nodes at a time, so that the temporaries stay in the processor's cache


class Tables(NamedTuple):
    """One policy's weights, applied to one model."""

    biases: Biases
    tree: Array  # sums of d(h, w), by node


class Slate(NamedTuple):
    """Where the kernel writes a bar: one row per slot, filled up to its length."""

    words: Array
    log_propensities: Array
    lengths: Array
    shown: Array  # all of a phrase, or all but the word that stopped it


def build_tables(
    space: FeatureSpace, weights: Array, rest: Callable[[], None] = lambda: None
) -> Tables:
    """One pass over the model, mostly without the interpreter lock. It rests between chunks."""
    trie, biases = space.lexicon.model.trie, space.biases(weights)
    boost = np.exp(biases.word) * space.lexicon.vocabulary.offered
    tree, values = sum_tree.empty_tree(len(trie.word))
    unused_slopes = np.empty(_CHUNK)
    for start in range(0, len(values), _CHUNK):
        nodes = np.arange(start, min(start + _CHUNK, len(values)))
        masses, slopes = values[start : start + _CHUNK], unused_slopes[: len(nodes)]
        fill_excess_mass(terms_of(trie, nodes), biases.lm, boost, masses, slopes)
        rest()
    sum_tree.sum_up(tree)
    return Tables(biases, tree)


@kernel
def _draw_bar(
    workspace: Workspace,
    tables: Tables,
    rule: StopRule,
    constraints: Constraints,
    uniforms: Array,
    bar: Slate,
) -> tuple[int, int]:
    """Return the number of phrases, and how many words of the context the model used."""
    start, used = candidates.begin(workspace, constraints.context)
    advice = constraints.advice
    for slot in range(len(uniforms)):
        state, length, shown, log_reach = start, 0, 0, 0.0
        for uniform in uniforms[slot]:
            if length:
                size = candidates.list_later(workspace, constraints, state, used, length)
            else:
                size = candidates.list_first(
                    workspace, constraints, state, used, bar.words[:slot, 0]
                )
            word, log_propensity, log_base, state = draw_word(
                workspace, tables, size, state, uniform
            )
            if word == END_ID:
                break
            bar.words[slot, length] = workspace.history[used + length] = word
            bar.log_propensities[slot, length] = log_propensity
            if length:
                log_reach += max(log_base, best_score(advice, bar.words[slot, :length], word))
            shown += not length or is_shown(workspace, rule, word, log_reach)
            length += 1
            phrase = bar.words[slot, :length]
            if shown < length or stops(workspace, rule, advice, phrase, state, log_reach):
                break
        if not length:
            return slot, used
        bar.lengths[slot], bar.shown[slot] = length, shown
    return len(uniforms), used


draw_bar = entry_point(_draw_bar)


@kernel
def draw_bars(
    workspace: Workspace,
    tables: Tables,
    rule: StopRule,
    queries: Queries,
    sizes: Array,
    uniforms: Array,
    bars: Slate,
) -> None:
    """Each array has one more axis than for one bar. `sizes` has each one's slots and words."""
    for row in range(len(sizes)):
        bar = Slate(bars.words[row], bars.log_propensities[row], bars.lengths[row], bars.shown[row])
        own = uniforms[row, : sizes[row, 0], : sizes[row, 1]]
        _draw_bar(workspace, tables, rule, unpack(queries, row), own, bar)


@kernel
def draw_word(
    workspace: Workspace, tables: Tables, size: int, state: int, uniform: float
) -> tuple[int, float, float, int]:
    """Eq. 3 over the listed candidates: p(w|h) = exp(t · ln p0(w|h) + b(w)) / Z(h).

    Return the word, ln p, ln p0 and the next state. The word is END_ID if nothing can be drawn.
    """
    total = normaliser(workspace, tables, size)
    if not 1e-300 < total < 1e300:
        return END_ID, 0.0, 0.0, state
    word = _choose(workspace, tables, size, uniform * total)
    log_base, tag, evidence, state = candidates.take(workspace, size, state, word)
    log_mass = tables.biases.lm * log_base + bias(workspace, tables, word, tag, evidence)
    return word, min(log_mass - math.log(total), 0.0), log_base, state


@kernel
def bias(workspace: Workspace, tables: Tables, word: int, tag: int, evidence: int) -> float:
    """b(w): all of a word's features but `lm`, by their weights."""
    biases = tables.biases
    total = biases.word[max(word, UNKNOWN_ID)] + biases.marks[tag & MARKS]
    total += biases.pair[tag >> MARK_BITS]
    for adviser in range(len(biases.advisers) if evidence else 0):
        total += biases.advisers[adviser] * workspace.evidence[evidence, adviser]
    return float(total)


@kernel
def normaliser(workspace: Workspace, tables: Tables, size: int) -> float:
    """Z = Σ spans backoff^t · Σ d + Σ single words p0^t · exp(b). Each term goes in `masses`."""
    total, log_base, scale = 0.0, 0.0, 1.0
    for index in range(size):
        candidate = workspace.candidates[index]
        if candidate["log_base"] != log_base:  # the spans of one context share it
            log_base, scale = (
                candidate["log_base"],
                math.exp(tables.biases.lm * candidate["log_base"]),
            )
        if candidate["low"] < candidate["high"]:
            factor = sum_tree.range_sum(tables.tree, candidate["low"], candidate["high"])
        else:
            word, tag, evidence = candidate["word"], candidate["tag"], candidate["evidence"]
            factor = math.exp(bias(workspace, tables, word, tag, evidence))
        workspace.masses[index] = factor * scale
        total += workspace.masses[index]
    return total


@kernel
def _choose(workspace: Workspace, tables: Tables, size: int, point: float) -> int:
    """The word that owns `point`, somewhere in the candidates' total mass."""
    index, point = sum_tree.pass_over(workspace.masses, 0, size, point, 0)
    candidate = workspace.candidates[index]
    if candidate["low"] == candidate["high"]:
        return int(candidate["word"])
    within = (point + workspace.masses[index]) * math.exp(-tables.biases.lm * candidate["log_base"])
    return int(
        workspace.trie.word[sum_tree.find(tables.tree, candidate["low"], candidate["high"], within)]
    )
