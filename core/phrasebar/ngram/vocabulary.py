"""The model's words: their order, usual case and tags, and which of them may be offered."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from functools import cached_property

import numpy as np

from phrasebar.compiled import Array
from phrasebar.ngram.english.tags import UNTAGGED
from phrasebar.text import tokens
from phrasebar.text.orthography import Orthography
from phrasebar.text.segmentation import is_run
from phrasebar.text.tokens import EMOJI, END, START, UNKNOWN, Tokenizer

RESERVED = (UNKNOWN, START, END)
UNKNOWN_ID, START_ID, END_ID = range(3)
LOG10_RARE = -4.0  # a word is rare if its unigram probability is under this
PERSONAL_PROBABILITY = 0.005  # stands in for p0 of a personal word


def sort_words(words: Iterable[str], tokenizer: Tokenizer) -> list[str]:
    """Reserved words, then punctuation, then the rest, so that a prefix is a range of ids."""
    rest = set(words).difference(RESERVED)
    return [*RESERVED, *sorted(rest, key=lambda w: (_is_typed(w, rest), tokenizer.fold(w), w))]


def _is_typed(word: str, words: Container[str]) -> bool:
    """Whether a prefix can stand for it. Emoji are punctuation to a model without their class."""
    return tokens.is_word(word) or (EMOJI in words and tokens.is_emoji(word))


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
        roots: list[str],
        orthography: Orthography,
    ) -> None:
        self.words = words
        self.forms = _sharing(words, forms)  # in their usual case
        self.tags = tags
        self.log10_unigram = log10_unigram
        self.blocklist = frozenset(blocklist)
        self._roots = roots  # each joined by spaces
        self.orthography, self.tokenizer = orthography, orthography.tokenizer

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def keys(self) -> list[str]:
        """Words as they are looked up. They differ only in models made from cased tokens."""
        return _sharing(self.words, map(self.tokenizer.fold, self.words))

    @cached_property
    def english(self) -> Array:
        return np.not_equal(self.tags, UNTAGGED)

    @cached_property
    def ids(self) -> dict[str, int]:
        """Where several words share a key, the most common one stands for them."""
        rarest_first = np.argsort(self.log10_unigram, kind="stable").tolist()
        keys = self.keys
        ids = {keys[word]: word for word in rarest_first}
        return ids | {word: word_id for word_id, word in enumerate(RESERVED)}

    def stand_in(self, word: str) -> str:
        """What the model reads in place of a word that it lacks."""
        return kind if (kind := tokens.word_class(word)) in self.ids else UNKNOWN

    @cached_property
    def first_word(self) -> int:
        """The first id after the punctuation."""
        after_reserved = range(len(RESERVED), len(self))
        return next((i for i in after_reserved if _is_typed(self.words[i], self.ids)), len(self))

    @cached_property
    def offered(self) -> Array:
        emoji = EMOJI in self.ids
        offered = np.zeros(len(self), bool)
        for key, word in self.ids.items():
            offered[word] = tokens.is_offerable(key) or (emoji and tokens.is_emoji(key))
        offered[self.blocked_by(set(map(self.word_to_block, self.blocklist)))] = False
        return offered

    def word_to_block(self, blocked: str) -> str:
        """Without spaces, it may be several of the model's words. The rarest one stops it."""
        words = self.tokenizer.chunk_words(blocked) if is_run(blocked) else ()
        if not (words and all(word in self.ids for word in words)) or blocked in self.ids:
            return blocked
        return min(words, key=lambda word: self.log10_unigram[self.ids[word]])

    def blocked_by(self, blocked: Collection[str]) -> list[int]:
        """The ids of these words and of their variants, in order."""
        ids, variants = self.ids, self.variants
        words = {ids[word] for word in blocked if word in ids}
        return sorted(words.union(*(variants.get(word, ()) for word in blocked)))

    @cached_property
    def variants(self) -> dict[str, list[int]]:
        """For a word, its compounds and possessives, and the words whose root it is."""
        variants = defaultdict(list)
        for word, (key, roots) in enumerate(zip(self.keys, self._roots, strict=True)):
            if not key.isalpha() and ("-" in key or key.endswith("'s")):
                roots = " ".join([roots, *tokens.parts(key)])
            for root in roots.split():
                variants[root].append(word)
        return dict(variants)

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
