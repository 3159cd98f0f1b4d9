"""How a language is written, as far as a model's corpus showed it."""

from collections.abc import Sequence
from typing import NamedTuple

from phrasebar.text.tokens import FULL_STOPS, OFFERED_PUNCTUATION, START, is_word


class Orthography(NamedTuple):
    spaced: frozenset[str] = frozenset()  # punctuation that usually has a space before it
    sentence_ends: frozenset[str] = FULL_STOPS
    abbreviations: frozenset[str] = frozenset()  # words whose full stop may end no sentence

    def starts_sentence(self, context: Sequence[str]) -> bool:
        """Whether the next word does. Quotes, brackets and emoji are looked through."""
        for index in reversed(range(len(context))):
            word = context[index]
            if word == START or word in self.sentence_ends:
                return not (word == "." and index and context[index - 1] in self.abbreviations)
            if is_word(word) or word in OFFERED_PUNCTUATION or word == "…":
                return False
        return False
