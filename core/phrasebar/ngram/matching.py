"""Which words a typed prefix may stand for: completions, and corrections of one slip."""

import heapq
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from phrasebar.cache import Cache
from phrasebar.compiled import Array
from phrasebar.ngram.vocabulary import LOG10_RARE, Vocabulary
from phrasebar.text.plain_forms import completes, keys, ways_to_type

_SHORTEST_CORRECTED, _SHORTEST_MISSPELT = 3, 5
# With more completions than this, the prefix is plausible and the bar is better spent on them.
_FEW_COMPLETIONS = 4
_MOST_CORRECTIONS = 8
_MOST_NAMES = 32
_LOG10_CORRECTION_LEAD = 1.0  # a correction is ten times as common as any completion
_MOST_SPELLINGS = 32


class Match(NamedTuple):
    ranges: Array  # of the ids of its completions
    completions: int  # the number of words in them
    corrections: tuple[int, ...]
    swaps: frozenset[int]  # words that are the prefix with two letters swapped


def prefix_range(words: Sequence[str], prefix: str, first: int = 0) -> tuple[int, int]:
    """Where the sorted `words[first:]` begin with the prefix."""
    low = bisect_left(words, prefix, first)
    if low == len(words) or not words[low].startswith(prefix):
        return low, low
    return low, bisect_left(words, prefix + "\U0010ffff", low)


def _swap(text: str, index: int) -> str:
    return text[:index] + text[index + 1 : index + 2] + text[index] + text[index + 2 :]


class Matcher:
    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._keys = vocabulary.keys
        self._first = vocabulary.first_word
        self._rank = np.where(vocabulary.offered, vocabulary.log10_unigram, -np.inf)
        self.match = Cache(self._match, 16).__getitem__
        self.ranges = Cache(self._ranges).__getitem__
        self.names = Cache(self._names, 2).__getitem__
        self._next_letters = Cache(self._list_next_letters, 16).__getitem__

    def _names(self, prefix: str) -> list[int]:
        """The commonest completions that have a capital, usually or in some contexts."""
        forms, rank = self._vocabulary.forms, self._rank
        twofold = self._vocabulary.orthography.spellings.words
        words = (word for low, high in self.match(prefix).ranges for word in range(low, high))
        names = (word for word in words if forms[word][0].isupper() or forms[word] in twofold)
        return heapq.nlargest(_MOST_NAMES, names, key=rank.item)

    def _ranges(self, prefix: str) -> Array:
        """Sorted rows of (first id, last id + 1), which neither overlap nor touch."""
        ranges = list[list[int]]()
        for low, high in sorted(map(self.exact_range, set(self._spellings(prefix)))):
            if ranges and low <= ranges[-1][1]:
                ranges[-1][1] = max(ranges[-1][1], high)
            else:
                ranges.append([low, high])
        return np.array(ranges, np.int32).reshape(-1, 2)

    def _match(self, prefix: str) -> Match:
        ranges = self.ranges(prefix)
        completions = sum(high - low for low, high in ranges.tolist())
        swaps = self._known(_swap(prefix, i) for i in range(len(prefix) - 1)) - self._known(
            [prefix]
        )
        corrections = self._corrections(prefix, ranges, completions <= _FEW_COMPLETIONS, swaps)
        return Match(ranges, completions, corrections, swaps)

    def exact_range(self, prefix: str) -> tuple[int, int]:
        return prefix_range(self._keys, prefix, self._first)

    def _list_next_letters(self, prefix: str) -> dict[str, str]:
        """The letters that follow a prefix in known words, by each key that can begin them."""
        letters = defaultdict[str, str](str)
        word, end = self.exact_range(prefix)
        while word < end:
            if letter := self._keys[word][len(prefix) : len(prefix) + 1]:
                for key in {way[:1] for way in ways_to_type(letter)}:
                    letters[key] += letter
                word = max(word, self.exact_range(prefix + letter)[1] - 1)
            word += 1
        return dict(letters)

    def _spellings(self, prefix: str) -> Iterator[str]:
        """Known prefixes that this one is a way to type, their last letter perhaps half built."""
        partial = [("", keys(prefix))] if prefix else []
        while partial:
            onward = list[tuple[str, str]]()
            for stem, rest in partial[:_MOST_SPELLINGS]:
                letters = self._next_letters(stem)
                for letter in letters.get(rest[:1], "") + letters.get("", ""):
                    for way in ways_to_type(letter):
                        if way.startswith(rest):
                            yield stem + letter
                        elif rest.startswith(way):
                            onward.append((stem + letter, rest[len(way) :]))
            partial = list(dict.fromkeys(onward))

    def _corrections(
        self, prefix: str, ranges: Array, few: bool, swaps: frozenset[int]
    ) -> tuple[int, ...]:
        """The more plausible the prefix is as it stands, the fewer slips are suspected."""
        best = max((self._rank[low:high].max() for low, high in ranges), default=-np.inf)
        if few and len(prefix) >= _SHORTEST_CORRECTED:
            begun = self._begun_by_edits(prefix)
            if found := self._likeliest(begun, best + _LOG10_CORRECTION_LEAD):
                return found
        misspelt = set[int]()
        if (few or best < LOG10_RARE) and len(prefix) >= _SHORTEST_MISSPELT:
            words = self._known(e for e in self._edits(prefix) if not completes(e, prefix))
            misspelt = {word for word in words if self._rank[word] >= best}
        return self._likeliest(swaps | misspelt, -np.inf)

    def _begun_by_edits(self, prefix: str) -> set[int]:
        """For each edit, the word that it spells and the commonest that it begins."""
        found = set()
        for edit in set(self._edits(prefix)):
            low, high = self.exact_range(edit)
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
            letters = set().union(*self._next_letters(head).values())
            if not letters:
                return
            yield _swap(prefix, index)
            if head:
                yield head + tail[1:]
                for letter in letters:
                    yield head + letter + tail[1:]
                    yield head + letter + tail
