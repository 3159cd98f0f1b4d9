"""Each word's case, from its uses where nothing forces a capital on it.

`text` is the corpus as indexes into `typed`, its distinct tokens; `normal` has their model words.
"""

from collections import Counter, defaultdict

import numpy as np
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import START_ID
from phrasebar.text import tokens
from phrasebar.text.spellings import Spelling, Spellings

_LEAST_SHARE = 0.02  # of a word's uses, for its second spelling
_PRIOR = 1.0  # uses of each spelling that any context is taken to have had, as expected
_SMALLEST_SHIFT = 0.25
_SIGNS = np.array([1, -1, -1, 1])
# A second spelling is kept if context leaves under this share of the errors, on held-out uses.
# Otherwise it is carelessness, as `i` is for `I`.
_ERRORS_LEFT = 0.8


def learn_case(
    text: Array, typed: list[str], normal: list[str], tokenizer: tokens.Tokenizer
) -> tuple[dict[str, str], Spellings]:
    """Each word's usual form, and how to choose for the words that have two."""
    continues = np.array([word == "," or tokens.is_word(word) for word in normal])
    continues[START_ID] = False
    is_inside = continues[text[:-1]]
    times = np.bincount(text[1:][is_inside], minlength=len(typed))
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for token in np.flatnonzero(times).tolist():
        if tokenizer.fold(typed[token]) == normal[token]:
            seen[normal[token]][tokens.spelling(typed[token])] += int(times[token])
    # Outside Turkish, İ has no small letter but i with a second dot.
    usual = {word: word.replace("i\u0307", "İ") for word in normal if "\u0307" in word}
    pairs = {}
    for word, forms in seen.items():
        usual[word], *others = sorted(forms, key=lambda form: (forms[form], form), reverse=True)
        if others and forms[others[0]] >= _LEAST_SHARE * forms.total() and word[0].isalpha():
            pairs[word] = max(usual[word], others[0]), min(usual[word], others[0])
    sides = np.array(
        [
            pair.index(form) if (pair := pairs.get(word)) and form in pair else -1
            for word, form in zip(normal, map(tokens.spelling, typed), strict=True)
        ],
        np.int8,
    )
    at = 1 + np.flatnonzero(is_inside & (sides >= 0)[text[1:]])
    words, word_of = np.unique(np.array(normal, object), return_inverse=True)
    neighbours = [word_of[text[at + offset]] for offset in (-2, -1, 0, 1)]
    return usual, _fit(neighbours, sides[text[at]] == 1, words.tolist(), pairs, usual)


def _fit(
    neighbours: list[Array],
    capital: Array,
    words: list[str],
    pairs: dict[str, tuple[str, str]],
    usual: dict[str, str],
) -> Spellings:
    """One pass of iterative scaling, from the widest context to the narrowest."""
    far, last, word, following = neighbours
    uses, capitals = (np.bincount(word, w, len(words)) for w in (None, capital))
    bias = np.log((capitals + 0.5) / (uses - capitals + 0.5))
    log_odds, held_out = bias[word], bias[word]  # the second leaves out each use's own evidence

    def shifts(*context: Array) -> list[tuple[list[int], float]]:
        """ln (capitals / expected) − ln (smalls / expected), for each context."""
        keys = np.zeros(len(word), np.int64)
        for column in context:
            keys = keys * len(words) + column
        _, first, group = np.unique(keys, return_index=True, return_inverse=True)
        own = np.array([capital, p := expit(log_odds), ~capital, 1 - p])
        counts = _PRIOR + np.array([np.bincount(group, row) for row in own])
        held_out[:] += _SIGNS @ np.log(counts[:, group] - own)
        shift = (_SIGNS @ np.log(counts)).round(1)
        shift *= abs(shift) >= _SMALLEST_SHIFT
        log_odds[:] += shift[group]
        rows = np.column_stack(context)[first[shift != 0]]
        return list(zip(rows.tolist(), shift[shift != 0].tolist(), strict=True))

    after_any, after = shifts(last), shifts(word, last) + shifts(word, far, last)
    before = shifts(word, following)
    errors = np.bincount(word, (held_out > 0) != capital, len(words))
    is_kept = errors < _ERRORS_LEFT * np.minimum(capitals, uses - capitals)
    kept = {
        n: Spelling(*pairs[words[n]], round(bias[n].item(), 2), {}, {})
        for n in np.flatnonzero(is_kept).tolist()
    }
    for (number, *context), shift in after:
        if number in kept:
            kept[number].after[" ".join(words[n] for n in context)] = shift
    for (number, later), shift in before:
        if number in kept:
            kept[number].before[words[later]] = shift
    return Spellings(
        {usual[words[number]]: spelling for number, spelling in kept.items()},
        {words[number]: shift for (number,), shift in after_any if kept},
    )
