"""Which of a corpus's words are English. German `dick` and French `retard` are not."""

import functools
from collections.abc import Iterable, Sequence

import numpy as np
import regex

from phrasebar.compiled import Array
from phrasebar.ngram.english.tags import english_lexicon
from phrasebar.ngram.vocabulary import START_ID
from phrasebar.text.blocklist import read_blocklist

# Of the words of English prose, the dictionary has 95%; of text messages, 85%; of German, 15%.
_SHARE_OF_CORPUS, _SHARE_OF_LINE = 0.6, 0.7
_LATIN = regex.compile(r"\p{Latin}")


def detect_language(words: Sequence[str], times: Array) -> str:
    """`en` or `und`, for a text that has each of these lower-case words so often."""
    spelt = np.array([word[0].isalpha() for word in words])
    return "en" if times @ _in_dictionary(words) >= _SHARE_OF_CORPUS * (times @ spelt) else "und"


def english_words(text: Array, words: Sequence[str]) -> Array:
    """For each word: whether most of its uses are in lines whose Latin words are English."""
    known, latin = _in_dictionary(words), np.array([bool(_LATIN.match(word)) for word in words])
    starts, uses = np.flatnonzero(text == START_ID), np.bincount(text, minlength=len(words))
    tries, english = np.add.reduceat(latin[text], starts, dtype=np.int32), latin
    for _ in range(2):  # the first round shows that in German, `er war so` is no sign of English
        hits = np.add.reduceat((known & english)[text], starts, dtype=np.int32)
        in_english = np.repeat(hits > _SHARE_OF_LINE * tries, np.diff(starts, append=len(text)))
        english = latin & (2 * np.bincount(text[in_english], minlength=len(words)) > uses)
    return np.asarray(english)


def default_blocklist(language: str, english: Iterable[str]) -> list[str]:
    """For a model of another language, only those that are among its English words."""
    blocked = read_blocklist()
    return blocked if language == "en" else list(set(blocked).intersection(english))


def _in_dictionary(words: Sequence[str]) -> Array:
    dictionary = _dictionary()
    return np.array([word.partition("'")[0] in dictionary for word in words])


@functools.cache
def _dictionary() -> frozenset[str]:
    """Without the names and foreign words that the tagger's lexicon has."""
    entries = english_lexicon().items()
    ordinary = (word for word, tag in entries if word[0].islower() and tag not in ("FW", "NNP"))
    return frozenset(("i", *ordinary, *read_blocklist()))
