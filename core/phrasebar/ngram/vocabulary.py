"""The model's words: their order, usual case and tags, and which of them may be offered."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from phrasebar.compiled import Array
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked
from phrasebar.text.tokens import END, START, UNKNOWN

RESERVED = (UNKNOWN, START, END)
UNKNOWN_ID, START_ID, END_ID = range(3)


def sort_words(words: Iterable[str]) -> list[str]:
    """Reserved words, then punctuation, then the rest, so that a prefix is a range of ids."""
    rest = set(words).difference(RESERVED)
    return [*RESERVED, *sorted(rest, key=lambda w: (tokens.is_word(w), tokens.fold(w), w))]


def script(letter: str) -> str:
    return unicodedata.name(letter, "").partition(" ")[0]


def _sharing(words: list[str], variants: Iterable[str]) -> list[str]:
    """Most variants equal their word. One string for both is one cache miss for each request."""
    return [word if word == other else other for word, other in zip(words, variants, strict=True)]


class Vocabulary:
    """Everything is indexed by word id."""

    def __init__(
        self,
        words: list[str],
        forms: list[str],
        tags: Array,
        log10_unigram: Array,
        blocklist: Sequence[str],
        spaced: str,
    ) -> None:
        self.words = words
        self.forms = _sharing(words, forms)  # in their usual case
        self.tags = tags
        self.log10_unigram = log10_unigram
        self.blocklist = frozenset(blocklist)
        self.spaced = spaced  # punctuation that usually has a space before it

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def keys(self) -> list[str]:
        """Words as they are looked up. They differ only in models made from cased tokens."""
        return _sharing(self.words, map(tokens.fold, self.words))

    @cached_property
    def ids(self) -> dict[str, int]:
        """Where several words share a key, the most common one stands for them."""
        rarest_first = np.argsort(self.log10_unigram, kind="stable").tolist()
        keys = self.keys
        ids = {keys[word]: word for word in rarest_first}
        return ids | {word: word_id for word_id, word in enumerate(RESERVED)}

    @cached_property
    def first_word(self) -> int:
        """The first id after the punctuation."""
        after_reserved = range(len(RESERVED), len(self))
        return next((i for i in after_reserved if tokens.is_word(self.words[i])), len(self))

    @cached_property
    def offered(self) -> Array:
        offered = np.zeros(len(self), bool)
        offered[
            [
                word
                for key, word in self.ids.items()
                if tokens.is_offerable(key) and not is_blocked(key, self.blocklist)
            ]
        ] = True
        return offered

    @cached_property
    def compounds(self) -> dict[str, list[int]]:
        """For a word, the compounds and possessives that contain it."""
        compounds = defaultdict(list)
        for key, word in self.ids.items():
            if self.offered[word] and ("-" in key or key.endswith("'s")):
                for part in tokens.parts(key):
                    compounds[part].append(word)
        return dict(compounds)

    @cached_property
    def scripts(self) -> frozenset[str]:
        """The scripts in which at least a hundredth of the model's text is written."""
        by_letter: dict[str, float] = defaultdict(float)
        start = self.first_word
        for key, log10 in zip(self.keys[start:], self.log10_unigram[start:].tolist(), strict=True):
            by_letter[key[0]] += 10**log10
        shares: dict[str, float] = defaultdict(float)
        for letter, share in by_letter.items():
            shares[script(letter)] += share
        return frozenset(name for name, share in shares.items() if share >= 0.01)
