"""The words that a word is made from, so that blocking one blocks its variants.

A word of any language may be stretched. An English dictionary word is taken apart only at a
regular ending, so `cocktail` and `grape` stand alone. Any other English word may also be two words
run together.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from phrasebar.ngram.english.tags import english_lexicon
from phrasebar.text.tokens import parts

_INFLECTIONS = ("s", "es", "ed", "ing")
_LOOSE_ENDINGS = (*_INFLECTIONS, "in", "en", "er", "ers", "y", "ies", "ier", "iest", "z")
_SHORTEST_STEM = 3
_SHORTEST_HALF = 4  # `ass` and `cum` are in too many words by chance
_SHORTEST_INFIX = 6
_MOST_RUNS = 4
_RUN = re.compile(r"((.)\2+)")
_STRETCH = re.compile(r"(.)\1\1")


def find_roots(
    words: Sequence[str], english: Iterable[bool], blocklist: frozenset[str]
) -> list[list[str]]:
    """For each lower-case word, the other words whose blocking should reach it."""
    real, telltale = _dictionary().union(blocklist, words), _telltale(blocklist)
    found = (
        {root for part in parts(word) for root in _roots(part, is_english, telltale)} & real
        for word, is_english in zip(words, english, strict=True)
    )
    return [sorted(roots - {word}) for word, roots in zip(words, found, strict=True)]


def _roots(word: str, is_english: bool, telltale: re.Pattern[str]) -> Iterator[str]:
    is_stretched = _STRETCH.search(word)
    if not (is_english and word.isascii() and word.isalpha()):
        yield from _unstretched(word) if is_stretched else ()
        return
    if word in _dictionary() and not is_stretched:
        yield from _stems(word, _INFLECTIONS)
        return
    # A letter that is merely doubled proves little: `shiitake`, `woop`.
    spellings = _unstretched(word)
    yield from (s for s in spellings if is_stretched or len(s) >= _SHORTEST_HALF)
    for spelling in spellings if is_stretched else (word,):
        yield from _stems(spelling, _LOOSE_ENDINGS)
        yield from telltale.findall(spelling)
    lexicon = english_lexicon()
    for cut in range(_SHORTEST_STEM, len(word) - _SHORTEST_STEM + 1):
        head, tail = word[:cut], word[cut:]
        for half, other in ((head, tail), (tail, head)):
            if other in lexicon and len(half) >= _SHORTEST_HALF:
                yield half
                yield from _stems(half, _INFLECTIONS)


def _stems(word: str, endings: tuple[str, ...]) -> Iterator[str]:
    for ending in endings if word.endswith(endings) else ():
        stem = word.removesuffix(ending)
        if stem == word or len(stem) < _SHORTEST_STEM or stem[-1] == ending == "s":
            continue
        if ending != "s" and stem + "e" in _dictionary():
            yield stem + "e"  # `spiced` is from `spice` alone
        else:
            yield from (stem, stem[:-1]) if stem[-1] == stem[-2] != "s" else (stem,)


def _unstretched(word: str) -> list[str]:
    """Each way to write its runs of one letter once or twice."""
    pieces = _RUN.split(word, _MOST_RUNS)  # text, a run, its letter, text, and so on
    runs = [(letter, 2 * letter) for letter in pieces[2::3]]
    return [
        "".join(map(str.__add__, pieces[::3], (*way, ""), strict=True))
        for way in itertools.product(*runs)
    ]


@functools.cache
def _dictionary() -> frozenset[str]:
    return frozenset(map(str.lower, english_lexicon()))


@functools.lru_cache(maxsize=2)
def _telltale(blocklist: frozenset[str]) -> re.Pattern[str]:
    """Finds the blocked words that begin no innocent one, and so can be run into anything."""
    stems = tuple(sorted(word for word in blocklist if len(word) >= _SHORTEST_HALF))
    starts = {stem[:_SHORTEST_HALF] for stem in stems}
    innocent = [
        word
        for word in _dictionary()
        if word[:_SHORTEST_HALF] in starts
        and word.isalpha()
        and blocklist.isdisjoint((word, *_unstretched(word), *_stems(word, _LOOSE_ENDINGS)))
    ]
    plain = [re.escape(s) for s in stems if not any(word.startswith(s) for word in innocent)]
    at_edge = "|".join(plain) or "(?!)"
    anywhere = "|".join(stem for stem in plain if len(stem) >= _SHORTEST_INFIX) or "(?!)"
    return re.compile(f"^(?:{at_edge})|(?:{at_edge})$|{anywhere}")
