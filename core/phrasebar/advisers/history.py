"""The history adviser: a trigram model of one writer's messages, and their repeated phrases."""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, entry_kernel, kernel
from phrasebar.ngram.matching import prefix_range
from phrasebar.ngram.vocabulary import Vocabulary
from phrasebar.policy.parsing import ParsedRequest
from phrasebar.policy.shape import DEFAULT_WORDS
from phrasebar.text import tokens
from phrasebar.text.plain_forms import completes, plain
from phrasebar.text.tokens import END, START

FIRST_WORDS = 3
# Dirichlet smoothing: how many words' worth of belief each order takes from the one below.
# Below the unigrams is nothing, so a short history says little.
PRIORS = (2000.0, 25.0, 4.0)
_ENTRY = np.dtype([("position", "i4"), ("word", "i4"), ("score", "f8")])


class _Index(NamedTuple):
    """Words have ids of their own here. START is 0, and lies before and after each message."""

    text: Array
    places: Array  # in the text, sorted by word
    starts: Array  # per word, and one more: where its places begin
    offered: Array  # per word
    masses: Array  # scratch, per word
    matches: Array  # scratch: places


class History:
    """Not for two threads at once."""

    name = "history"

    def __init__(self, vocabulary: Vocabulary, messages: str) -> None:
        """There is a message on each line."""
        text, self._tokenizer = [START, START], vocabulary.tokenizer
        for message in messages.splitlines():
            text += self._tokenizer.tokenize(message)
            text.append(START)
        known, distinct = vocabulary.ids, set(text) - {START}
        in_order = [("", START), *sorted((_sort_key(word), word) for word in distinct)]
        self._keys, words = [key for key, _ in in_order], [word for _, word in in_order]
        numbers = np.fromiter(map({w: n for n, w in enumerate(words)}.__getitem__, text), np.int32)
        counts = np.bincount(numbers)
        # Lower case sorts last, so it wins if the writer ever used it.
        spellings = dict(sorted(self._tokenizer.spellings(messages, distinct.difference(known))))
        # A server holds a thousand of these, so they share the model's strings where they can.
        self._known, self._words, offered = known, [END], [False]
        for number, word in enumerate(words[1:], 1):
            if (id_ := known.get(word)) is None:
                self._words.append(spellings.get(word, word))
                offered.append(tokens.is_offerable(word))
            else:
                self._words.append(shared := vocabulary.keys[id_])
                offered.append(vocabulary.offered.item(id_))
                if self._keys[number] == word:
                    self._keys[number] = shared
        self._index = _Index(
            numbers,
            np.argsort(numbers, kind="stable").astype(np.int32),
            np.concatenate([[0], counts.cumsum()]),
            np.array(offered),
            np.empty(len(words)),
            np.empty(counts.max(), np.int32),
        )
        self._entries = np.empty(FIRST_WORDS * DEFAULT_WORDS, _ENTRY)

    def __sizeof__(self) -> int:
        own = {text for text in (*self._keys, *self._words) if text not in self._known}
        return sum(map(sys.getsizeof, (self._keys, self._words, *self._index, *own)))

    def advise(self, request: ParsedRequest) -> list[tuple[int, str, float]]:
        context, prefix = request.cursor.context, request.query.prefix
        last = self._number(context[-1])
        before = self._number(context[-2]) if last > 0 and len(context) > 1 else -1
        skipped = [
            self._number(word)
            for word in (prefix, *request.unwanted)
            if word and completes(word, prefix)
        ]
        low, high = self._range(prefix)
        count = _advise(
            self._index, before, last, low, high, np.array(skipped, np.int64), self._entries
        )
        words = self._words
        return [(at, words[word], score) for at, word, score in self._entries[:count].tolist()]

    def unknown_words(self, prefix: str) -> Iterator[str]:
        words = map(
            self._tokenizer.fold, self._words[slice(*self._range(prefix))] if prefix else ()
        )
        return (word for word in words if word not in self._known)

    def _range(self, prefix: str) -> tuple[int, int]:
        return prefix_range(self._keys, plain(prefix), bisect_left(self._keys, " "))

    def _number(self, word: str) -> int:
        """−1 if the writer never wrote it."""
        if word == START:
            return 0
        number = bisect_left(self._keys, key := _sort_key(word))
        while number < len(self._keys) and self._keys[number] == key:
            if self._tokenizer.casing.lower(self._words[number]) == word:
                return number
            number += 1
        return -1


def _sort_key(word: str) -> str:
    """Punctuation comes first, and then the words in order, so that a prefix is a range of them."""
    return plain(word) if tokens.is_word(word) else "\0" + word


@entry_kernel
def _advise(
    index: _Index, before: int, last: int, low: int, high: int, skipped: Array, entries: Array
) -> int:
    """List the likeliest of the words `low:high`, each with its phrase. Return how many entries."""
    _fill_masses(index, before, last, low, high)
    masses, count = index.masses, 0
    for word in skipped:
        masses[max(word, 0)] = 0
    for _ in range(FIRST_WORDS):
        best, most = 0, 0.0
        for word in range(low, high):
            if masses[word] > most and index.offered[word]:
                best, most = word, masses[word]
        if not best:
            break
        masses[best] = 0
        count = _add(entries, count, 0, best, most)
        count = _add_phrase(index, last, best, entries, count)
    return count


@kernel
def _fill_masses(index: _Index, before: int, last: int, low: int, high: int) -> None:
    """p(w | before, last), where each order is (count + prior · lower order) / (total + prior)."""
    text, starts = index.text, index.starts
    places = index.places[starts[max(last, 0)] : starts[last + 1]]
    if last == 0:
        places, before = places[1:-1], -1  # no message depends on the one before it
    pairs = 0
    for place in places:
        pairs += text[place - 1] == before
    by_trigram = 1 / (pairs + PRIORS[2])
    by_bigram = PRIORS[2] * by_trigram / (len(places) + PRIORS[1])
    by_unigram = PRIORS[1] * by_bigram / (len(text) + PRIORS[0])
    for word in range(low, high):
        index.masses[word] = by_unigram * (starts[word + 1] - starts[word])
    for place in places:
        index.masses[text[place + 1]] += by_bigram + by_trigram * (text[place - 1] == before)


@kernel
def _add_phrase(index: _Index, last: int, first: int, entries: Array, count: int) -> int:
    """Go on for as long as most of the places that began alike agree on the next word, or end.

    These are the places of the first word after `last`; or, with fewer than two, all its places.
    """
    text, matches, size = index.text, index.matches, 0
    places = index.places[index.starts[first] : index.starts[first + 1]]
    pairs = 0
    for place in places:
        pairs += text[place - 1] == last
    for place in places:
        matches[size] = place
        size += pairs < 2 or text[place - 1] == last
    for position in range(1, DEFAULT_WORDS):
        word, lead, agreeing = 0, 0, 0
        for place in matches[:size]:  # Boyer and Moore's majority vote
            word = word if lead else text[place + position]
            lead += 1 if text[place + position] == word else -1
        for place in matches[:size]:
            matches[agreeing] = place
            agreeing += text[place + position] == word
        if 2 * agreeing <= size + 1 or (word and not index.offered[word]):
            break
        count, size = _add(entries, count, position, word, agreeing / (size + 1)), agreeing
        if not word:
            break
    return count


@kernel
def _add(entries: Array, count: int, position: int, word: int, probability: float) -> int:
    entry = entries[count]
    entry["position"], entry["word"], entry["score"] = position, word, math.log(probability)
    return count + 1
