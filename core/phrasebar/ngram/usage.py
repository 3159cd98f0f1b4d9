"""What a corpus shows of how its words are written: spacing and sentence ends.

`text` is the corpus as indexes into `typed`, its distinct tokens; `normal` has their model words.
"""

from collections import Counter

import numpy as np
import regex

from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import END_ID
from phrasebar.text import tokens
from phrasebar.text.segmentation import starts_unspaced

_MARK = regex.compile(r"[\p{Term}…]")
_FULL_STOP = regex.compile(r"\p{STerm}")
_ENDING_SHARE = 0.8  # of a mark's uses that a capital or a line's end follows
_DOTTED_SHARE = 0.3  # of an abbreviation's uses that have its full stop
_LOG_LIKELIHOOD_RATIO = 9.0  # for an abbreviation, against an ordinary word


def spaced_punctuation(text: Array, chunks: list[str]) -> frozenset[str]:
    """The marks that more often stand alone than end a chunk, as ! and ? do in French."""
    alone: Counter[str] = Counter()
    for chunk, times in zip(chunks, np.bincount(text, minlength=len(chunks)).tolist(), strict=True):
        if chunk[-1] in "!?;:":
            alone[chunk[-1]] += times if len(chunk) == 1 else -times
    return frozenset(mark for mark, lead in alone.items() if lead > 0)


def is_ideographic(text: Array, normal: list[str]) -> bool:
    """Whether most words take no space before them, whatever they follow."""
    lead = [w[0].isalpha() and (1 if starts_unspaced(w) else -1) for w in normal]
    return bool(np.bincount(text, minlength=len(normal)) @ lead > 0)


def sentence_marks(
    text: Array, typed: list[str], normal: list[str], forms: dict[str, str]
) -> tuple[frozenset[str], frozenset[str]]:
    """The marks that end a sentence, and the words after which a full stop often does not.

    The evidence is the case of the next word, unless that word usually has a capital anyway.
    """
    words, word_of = np.unique(np.array(normal, object), return_inverse=True)
    telling = np.array([w[0].isalpha() and not forms.get(w, w)[0].isupper() for w in normal])
    capital = telling & np.array([token[0].isupper() for token in typed])
    lower, is_mark = telling & ~capital, np.array([bool(_MARK.fullmatch(w)) for w in normal])
    at = np.flatnonzero(is_mark[text])
    before, mark, after = word_of[text[at - 1]], word_of[text[at]], text[at + 1]

    def count(keys: Array, included: Array) -> Array:
        return np.bincount(keys[included], minlength=len(words))

    ended, went_on = count(mark, capital[after] | (after == END_ID)), count(mark, lower[after])
    ends = set(words[(ended > 1) & (ended >= _ENDING_SHARE * (ended + went_on))])
    ends |= tokens.FULL_STOPS | set(filter(_FULL_STOP.fullmatch, words))

    dot = (words == ".")[mark]
    uses = np.bincount(word_of, np.bincount(text, minlength=len(typed)))
    tries, hits = count(before, dot & telling[after]), count(before, dot & lower[after])
    rate = (hits / tries.clip(min=1)).clip(1e-9, 1 - 1e-9)
    usual = ((hits.sum() - hits) / (tries.sum() - tries).clip(min=1)).clip(0.01, 0.99)
    evidence = hits * np.log(rate / usual) + (tries - hits) * np.log((1 - rate) / (1 - usual))
    is_abbreviation = (rate > 2 * usual) & (evidence > _LOG_LIKELIHOOD_RATIO)
    is_abbreviation &= count(before, dot) >= _DOTTED_SHARE * uses
    return frozenset(ends), frozenset(filter(str.isalpha, words[is_abbreviation]))
