"""What may be drawn next. Every filter is here, acts before the draw, and ignores the weights.

The sampler and the trainer both read this list, which is why they agree on propensities.
Most words are covered by spans: runs of one context's children. Words that a request treats
specially are held out of the spans, and either listed singly or left out. An advised word that
the model lacks has an id below 0, and is <unk> to the model.
"""

import math
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, entry_kernel, kernel
from phrasebar.ngram.trie import LN10, ROOT, Trie, depth, lower_bound, seek, step
from phrasebar.ngram.vocabulary import PERSONAL_PROBABILITY, START_ID, UNKNOWN_ID
from phrasebar.policy.features import CORRECTION, EXCLUDED, MARK_BITS
from phrasebar.policy.kernels.evidence import applies, fill_evidence

# Properties of a word, as bits.
OFFERED, NEEDS_WORD, RESTARTS, ENDS_SENTENCE = 1, 2, 4, 8

LOG_SLIP = math.log(0.02)  # the chance of a given typo
LOG_PERSONAL = math.log(PERSONAL_PROBABILITY)
LOG_UNKNOWN = math.log(1e-6)  # and of an advised word that the model lacks
# A word's tag is the number of its pair << MARK_BITS | its marks.
TAG_BITS = 31
TAGS, MARKS = (1 << TAG_BITS) - 1, (1 << MARK_BITS) - 1

# A span has nodes low:high, and log_base is the backoff that leads to them.
# A single word has low == high, and log_base is its ln p0; and a row of Workspace.evidence.
CANDIDATE = np.dtype(
    [*((name, "i4") for name in ("low", "high", "word", "tag", "evidence")), ("log_base", "f8")],
    align=True,
)


class Workspace(NamedTuple):
    """A model as the kernels see it, with scratch memory."""

    trie: Trie
    traits: Array  # per word
    later_ranges: Array  # two rows: all words with punctuation, and without
    candidates: Array
    masses: Array  # per candidate
    held: Array  # sorted: word << TAG_BITS | tag
    history: Array  # the context that the model used, then the phrase so far
    evidence: Array  # the advisers' features for advised candidates; row 0 is for all others
    pairs: Array  # later words of the pairs that have weights, packed like `held`
    pair_starts: Array  # per earlier word, and one more


class Constraints(NamedTuple):
    """What restricts one bar."""

    context: Array
    ranges: Array  # where first words come from
    marked: Array  # first words that are treated specially, packed like Workspace.held
    blocked: Array  # packed too, and sorted
    advice: Array
    personal: int  # how many personal words match
    personal_marks: int


@kernel
def advance(workspace: Workspace, state: int, word: int) -> tuple[float, int]:
    """Like `step`, but a model of separate sentences starts afresh after each."""
    word = max(word, UNKNOWN_ID)
    log_base, state = step(workspace.trie, state, word)
    if workspace.traits[word] & RESTARTS:
        _, state = step(workspace.trie, ROOT, START_ID)
    return log_base, state


@kernel
def begin(workspace: Workspace, context: Array) -> tuple[int, int]:
    """Return the state after `context`, and how many of its words that state depends on."""
    state = ROOT
    for word in context:
        _, state = advance(workspace, state, word)
    used = min(max(depth(workspace.trie, state), 1), len(context))
    for index in range(used):
        workspace.history[index] = context[len(context) - used + index]
    return state, used


@kernel
def list_first(
    workspace: Workspace, constraints: Constraints, state: int, length: int, taken: Array
) -> int:
    """List the candidates for a phrase's first word, given the first words before it."""
    held = _hold_always(workspace, constraints, state, length)
    for packed in constraints.marked:
        held = _hold(workspace.held, held, packed)
    last = workspace.history[length - 1]
    for packed in workspace.pairs[workspace.pair_starts[last] : workspace.pair_starts[last + 1]]:
        if covers(constraints.ranges, packed >> TAG_BITS):
            held = _hold(workspace.held, held, packed)
    personal = constraints.personal
    for word in taken:
        if word == UNKNOWN_ID:
            personal -= 1
        elif word > 0:
            held = _hold(workspace.held, held, word << TAG_BITS | EXCLUDED)
    nothing = workspace.history[:0]
    size = _list(workspace, constraints.advice, nothing, state, constraints.ranges, held)
    size = _add_advice(workspace, constraints.advice, nothing, size, taken)
    marks = constraints.personal_marks
    for _ in range(personal):
        size = _add(workspace.candidates, size, 0, 0, UNKNOWN_ID, marks, LOG_PERSONAL)
    return size


@kernel
def list_later(
    workspace: Workspace, constraints: Constraints, state: int, used: int, length: int
) -> int:
    """List the candidates for the word after `length` of the phrase and `used` of the context."""
    advice, phrase = constraints.advice, workspace.history[used : used + length]
    row = 1 if workspace.traits[max(phrase[-1], UNKNOWN_ID)] & NEEDS_WORD else 0
    held = _hold_always(workspace, constraints, state, used + length)
    size = _list(workspace, advice, phrase, state, workspace.later_ranges[row : row + 1], held)
    return _add_advice(workspace, advice, phrase, size, phrase[:0])


@kernel
def _add_advice(workspace: Workspace, advice: Array, phrase: Array, size: int, taken: Array) -> int:
    """Give the advised candidates their evidence, and add those that the model lacks."""
    for entry in range(len(advice)):
        if not applies(advice, entry, phrase):
            continue
        word, index = advice[entry]["word"], 0
        if word < 0 and not _holds(taken, word):
            index, size = size, _add(workspace.candidates, size, 0, 0, word, 0, LOG_UNKNOWN)
        # Single words come before the spans.
        while index < size and not workspace.candidates[index]["high"]:
            candidate, index = workspace.candidates[index], index + 1
            if candidate["word"] == word:
                if not candidate["evidence"]:
                    candidate["evidence"] = 1 + entry
                    for feature in range(workspace.evidence.shape[1]):
                        workspace.evidence[1 + entry, feature] = 0
                row = workspace.evidence[candidate["evidence"]]
                fill_evidence(advice, entry, candidate["log_base"], row)
                break
    return size


@kernel
def _holds(words: Array, word: int) -> bool:
    for other in words:  # noqa: SIM110 - numba cannot compile a generator
        if other == word:
            return True
    return False


@kernel
def _hold_always(workspace: Workspace, constraints: Constraints, state: int, length: int) -> int:
    """Hold out blocked words, words that would begin a loop, and the context's deficits."""
    trie, history = workspace.trie, workspace.history
    held = len(constraints.blocked)
    for index in range(held):
        workspace.held[index] = constraints.blocked[index]
    # No word follows itself, and no pair of words comes twice.
    for index in range(length):
        if history[index] == history[length - 1]:
            repeat = max(history[min(index + 1, length - 1)], UNKNOWN_ID)
            held = _hold(workspace.held, held, repeat << TAG_BITS | EXCLUDED)
    while len(trie.deficits) and state != ROOT:
        index = lower_bound(trie.deficits, 0, len(trie.deficits), trie.children[state])
        while index < len(trie.deficits) and trie.deficits[index] < trie.children[state + 1]:
            held = _hold(workspace.held, held, trie.word[trie.deficits[index]] << TAG_BITS)
            index += 1
        state = trie.suffix[state]
    return held


@kernel
def _hold(held: Array, size: int, packed: int) -> int:
    """Insert into sorted `held[:size]`, merging the tags of a word already there."""
    place = lower_bound(held, 0, size, packed & ~TAGS)
    if place < size and held[place] & ~TAGS == packed & ~TAGS:
        held[place] |= packed
        return size
    for index in range(size, place, -1):
        held[index] = held[index - 1]
    held[place] = packed
    return size + 1


@kernel
def _list(
    workspace: Workspace, advice: Array, phrase: Array, state: int, ranges: Array, held: int
) -> int:
    for entry in range(len(advice)):
        if advice[entry]["word"] > 0 and applies(advice, entry, phrase):
            held = _hold(workspace.held, held, advice[entry]["word"] << TAG_BITS)
    size = 0
    for index in range(held):
        word, tag = workspace.held[index] >> TAG_BITS, workspace.held[index] & TAGS
        if tag & EXCLUDED or not workspace.traits[word] & OFFERED:
            continue
        if tag & CORRECTION or covers(ranges, word):
            log_base = step(workspace.trie, state, word)[0] + (LOG_SLIP if tag & CORRECTION else 0)
            size = _add(workspace.candidates, size, 0, 0, word, tag, log_base)
    log_backoff = 0.0
    while True:
        for row in range(len(ranges)):
            size = _add_spans(
                workspace, size, state, ranges[row, 0], ranges[row, 1], held, log_backoff
            )
        if state == ROOT:
            return size
        log_backoff += LN10 * workspace.trie.log10_backoff[state]
        state = workspace.trie.suffix[state]


@kernel
def covers(ranges: Array, word: int) -> bool:
    for row in range(len(ranges)):  # noqa: SIM110 - numba cannot compile a generator
        if ranges[row, 0] <= word < ranges[row, 1]:
            return True
    return False


@kernel
def _add_spans(
    workspace: Workspace,
    size: int,
    context: int,
    first: int,
    stop: int,
    held: int,
    log_backoff: float,
) -> int:
    """Add the context's children with words in `first:stop`, split around the held words."""
    trie = workspace.trie
    low = seek(trie, context, trie.children[context], trie.children[context + 1], first)
    high = seek(trie, context, low, trie.children[context + 1], stop)
    node, index = low, 0
    while node < high:
        # Each list skips ahead to the other's next word, so the shorter one sets the cost.
        index = lower_bound(workspace.held, index, held, trie.word[node] << TAG_BITS)
        if index == held:
            break
        word = workspace.held[index] >> TAG_BITS
        node = seek(trie, context, node, high, word)
        if node < high and trie.word[node] == word:
            if low < node:
                size = _add(workspace.candidates, size, low, node, 0, 0, log_backoff)
            low = node = node + 1
            index += 1
    return _add(workspace.candidates, size, low, high, 0, 0, log_backoff) if low < high else size


@kernel
def _add(
    candidates: Array, size: int, low: int, high: int, word: int, tag: int, log_base: float
) -> int:
    candidate = candidates[size]
    candidate["low"], candidate["high"], candidate["word"] = low, high, word
    candidate["tag"], candidate["evidence"], candidate["log_base"] = tag, 0, log_base
    return size + 1


@kernel
def take(workspace: Workspace, size: int, state: int, word: int) -> tuple[float, int, int, int]:
    """For a word among the `size` candidates: its log_base, tag, evidence and the next state."""
    log_base, state = advance(workspace, state, word)
    for index in range(size):
        candidate = workspace.candidates[index]
        if candidate["low"] == candidate["high"] and candidate["word"] == word:
            return candidate["log_base"], candidate["tag"], candidate["evidence"], state
    return log_base, 0, 0, state


@entry_kernel
def base_log_probs(workspace: Workspace, context: Array, words: Array, log_probs: Array) -> None:
    """Fill in ln p0 of each word of each row, given the context and the words before it."""
    start, _ = begin(workspace, context)
    for slot in range(len(words)):
        state = start
        for index, word in enumerate(words[slot]):
            log_probs[slot, index], state = advance(workspace, state, word)
