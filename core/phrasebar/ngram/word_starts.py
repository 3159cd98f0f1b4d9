"""Where the word in progress starts, in a script without spaces.

The end of `ฉันไปโรงเรี` could begin a word at several places, or be a finished word. The likeliest
reading under the base model is taken, before anything is drawn, and a ticket stores only that.
"""

import math
from collections.abc import Callable

import numpy as np

from phrasebar.compiled import Array, entry_kernel
from phrasebar.ngram.matching import Matcher
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import ROOT, Trie, range_probability, step
from phrasebar.ngram.vocabulary import PERSONAL_PROBABILITY, UNKNOWN_ID
from phrasebar.text.cursor import Cursor
from phrasebar.text.segmentation import is_run, pieces

_LONGEST_WORD = 16
_LOG_UNKNOWN_LETTER = math.log(0.01)
_PLAIN = 0.02  # the chance that a letter was typed in its plain form


def on_likeliest_word(
    model: Model, matcher: Matcher, cursor: Cursor, begins_personal: Callable[[str], bool]
) -> Cursor:
    """For a cursor in a run. It stays as it is if the run's last word is likeliest finished."""
    vocabulary = model.vocabulary
    ids, chunk_words = vocabulary.ids, vocabulary.tokenizer.chunk_words
    before, run = list(cursor.context), ""
    typed_run = pieces(cursor.earlier[-2 * _LONGEST_WORD :])[-1]
    while is_run(before[-1]) and len(run) < _LONGEST_WORD and len(before) > 1:
        if not typed_run.endswith(before[-1] + run):
            break
        run = before.pop() + run
    context = [ids.get(word, UNKNOWN_ID) for word in before[-model.order :]]

    def log_probability(start: int) -> float:
        tail = run[start:]
        ranges, personal = matcher.ranges(tail), PERSONAL_PROBABILITY * begins_personal(tail)
        if tail and not (len(ranges) or personal):
            return -math.inf
        words = chunk_words(run[:start]) if start else ()
        low, high = matcher.exact_range(tail)
        sequence = np.array([*context, *(ids.get(w, UNKNOWN_ID) for w in words)], np.int32)
        log_p, mass = _score(model.trie, sequence, len(context), low + (tail in ids), high, ranges)
        log_p += _LOG_UNKNOWN_LETTER * sum(len(word) for word in words if word not in ids)
        return log_p + math.log(mass + personal + 1e-300) if tail else log_p

    start = max(range(len(run), -1, -1), key=log_probability)
    if start == len(run) and cursor.context[-1] not in ids:
        start = max(start - len(cursor.context[-1]), 0)  # a slip, or one of the writer's own words
    if start == len(run):
        return cursor
    return cursor._replace(
        context=(*before, *(chunk_words(run[:start]) if start else ())),
        typed=run[start:],
        punctuates=False,
        earlier=cursor.earlier[: start - len(run)],
    )


@entry_kernel
def _score(
    trie: Trie, words: Array, given: int, low: int, high: int, plain_ranges: Array
) -> tuple[float, float]:
    """ln p0 of the words after the first `given`; then p0 that the next is in the ranges."""
    state, log_probability = ROOT, 0.0
    for index, word in enumerate(words):
        log_base, state = step(trie, state, word)
        log_probability += log_base * (index >= given)
    exact, plain = range_probability(trie, state, low, high), 0.0
    for row in range(len(plain_ranges)):
        plain += range_probability(trie, state, plain_ranges[row, 0], plain_ranges[row, 1])
    return log_probability, exact + _PLAIN * plain
