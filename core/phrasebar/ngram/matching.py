"""Which words a typed prefix may stand for: completions, and corrections of one slip."""

import heapq
import unicodedata
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from phrasebar.cache import Cache
from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import Vocabulary

_SHORTEST_CORRECTED, _SHORTEST_MISSPELT = 3, 5
# With more completions than this, the prefix is plausible and the bar is better spent on them.
_FEW_COMPLETIONS = 4
_MOST_CORRECTIONS = 8
_MOST_NAMES = 32
_LOG10_RARE = -4.0
_LOG10_CORRECTION_LEAD = 1.0  # a correction is ten times as common as any completion
_MOST_SPELLINGS = 32
_LAST_CHARACTER = "\U0010ffff"


class Match(NamedTuple):
    ranges: Array  # sorted rows of (first id, last id + 1)
    completions: int  # the number of words in them
    corrections: tuple[int, ...]
    swaps: frozenset[int]  # words that are the prefix with two letters swapped


def unaccented(text: str) -> str:
    """Text as it is typed in a hurry: with no accents and no apostrophes."""
    if text.isascii():
        return text.replace("'", "")
    letters = unicodedata.normalize("NFD", text.replace("'", ""))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def completes(word: str, prefix: str) -> bool:
    both = word + prefix
    if both.isascii() and "'" not in both:
        return word.startswith(prefix)
    return unaccented(word).startswith(unaccented(prefix))


def _swap(text: str, index: int) -> str:
    return text[:index] + text[index + 1 : index + 2] + text[index] + text[index + 2 :]


class Matcher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._keys = vocabulary.keys
        self._first = vocabulary.first_word
        self._rank = np.where(vocabulary.offered, vocabulary.log10_unigram, -np.inf)
        self.match = Cache(self._match, 16).__getitem__
        self.names = Cache(self._names, 2).__getitem__
        self._next_letters = Cache(self._list_next_letters, 16).__getitem__

    def _names(self, prefix: str) -> list[int]:
        """The commonest completions that usually have a capital."""
        forms, rank = self._vocabulary.forms, self._rank
        words = (word for low, high in self.match(prefix).ranges for word in range(low, high))
        names = (word for word in words if forms[word][0].isupper())
        return heapq.nlargest(_MOST_NAMES, names, key=rank.item)

    def _match(self, prefix: str) -> Match:
        ranges = sorted(map(self._range, self._spellings(prefix)))
        completions = sum(high - low for low, high in ranges)
        swaps = self._known(_swap(prefix, i) for i in range(len(prefix) - 1)) - self._known(
            [prefix]
        )
        corrections = self._corrections(prefix, ranges, completions <= _FEW_COMPLETIONS, swaps)
        return Match(np.array(ranges, np.int32).reshape(-1, 2), completions, corrections, swaps)

    def _range(self, prefix: str) -> tuple[int, int]:
        low = bisect_left(self._keys, prefix, self._first)
        if low == len(self._keys) or not self._keys[low].startswith(prefix):
            return low, low
        return low, bisect_left(self._keys, prefix + _LAST_CHARACTER, low)

    def _list_next_letters(self, prefix: str) -> dict[str, str]:
        """The letters that follow a prefix in known words, each with its unaccented form."""
        letters = {}
        word, end = self._range(prefix)
        while word < end:
            if letter := self._keys[word][len(prefix) : len(prefix) + 1]:
                letters[letter] = unaccented(letter)
                word = max(word, self._range(prefix + letter)[1] - 1)
            word += 1
        return letters

    def _spellings(self, prefix: str) -> list[str]:
        """Known prefixes that differ from this one only by added accents and apostrophes."""
        known = [""]
        for typed in prefix:
            stems = known + [stem + "'" for stem in known if "'" in self._next_letters(stem)]
            known = [
                stem + letter
                for stem in stems
                for letter, plain in self._next_letters(stem).items()
                if typed in (letter, plain)
            ][:_MOST_SPELLINGS]
        # One spelling can extend another only through doubled apostrophes; ranges must not nest.
        return [s for s in set(known) if not any(s != t and s.startswith(t) for t in known)]

    def _corrections(
        self, prefix: str, ranges: list[tuple[int, int]], few: bool, swaps: frozenset[int]
    ) -> tuple[int, ...]:
        """The more plausible the prefix is as it stands, the fewer slips are suspected."""
        best = max((self._rank[low:high].max() for low, high in ranges), default=-np.inf)
        if few and len(prefix) >= _SHORTEST_CORRECTED:
            begun = self._begun_by_edits(prefix)
            if found := self._likeliest(begun, best + _LOG10_CORRECTION_LEAD):
                return found
        misspelt = set[int]()
        if (few or best < _LOG10_RARE) and len(prefix) >= _SHORTEST_MISSPELT:
            words = self._known(e for e in self._edits(prefix) if not completes(e, prefix))
            misspelt = {word for word in words if self._rank[word] >= best}
        return self._likeliest(swaps | misspelt, -np.inf)

    def _begun_by_edits(self, prefix: str) -> set[int]:
        """For each edit, the word that it spells and the commonest that it begins."""
        found = set()
        for edit in set(self._edits(prefix)):
            low, high = self._range(edit)
            if low < high:
                found.add(low + int(self._rank[low:high].argmax()))
                if self._keys[low] == edit:
                    found.add(low)
        return found

    def _known(self, words: Iterable[str]) -> frozenset[int]:
        return frozenset(filter(None, map(self._vocabulary.ids.get, words)))

    def _likeliest(self, words: Iterable[int], floor: float) -> tuple[int, ...]:
        above = [word for word in sorted(words) if self._rank[word] > floor]
        return tuple(sorted(above, key=lambda word: -self._rank[word])[:_MOST_CORRECTIONS])

    def _edits(self, prefix: str) -> Iterator[str]:
        """One swap, extra, wrong or missing letter. A first letter is only ever swapped."""
        for index in range(len(prefix)):
            head, tail = prefix[:index], prefix[index:]
            letters = self._next_letters(head)
            if not letters:
                return
            yield _swap(prefix, index)
            if head:
                yield head + tail[1:]
                for letter in letters:
                    yield head + letter + tail[1:]
                    yield head + letter + tail
