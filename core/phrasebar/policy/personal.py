"""A writer's personal words: which complete a prefix, and what would give one away in a ticket."""

from collections.abc import Container, Iterable, Set
from typing import NamedTuple

import regex

from phrasebar.ngram.matching import unaccented
from phrasebar.ngram.vocabulary import RESERVED
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked

_MOST_LETTERS_STORED = 3
_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")


class PersonalWords(NamedTuple):
    """Tuples and sets alone, so that a cache can measure it."""

    keys: frozenset[str]
    parts: frozenset[str]  # each word in them: `smith` of `Jonathan Smith`
    # By first letter, each beginning with its unaccented form.
    offers: dict[str, list[tuple[str, str, str]]]  # then the key, and the writer's spelling
    plain_parts: dict[str, list[tuple[str, bool]]]  # then whether the model knows the part

    @classmethod
    def of(
        cls, entries: Iterable[str], blocklists: Iterable[Set[str]], known: Container[str]
    ) -> "PersonalWords":
        spellings = map(tokens.spelling, filter(None, map(str.strip, entries)))
        forms = {tokens.fold(form): form for form in spellings}
        parts = {part for key in forms for part in _parts(key)}
        words = cls(frozenset(forms).difference(RESERVED), frozenset(parts), {}, {})
        for key, form in forms.items():
            if not any(is_blocked(part, block) for part in key.split() for block in blocklists):
                plain = unaccented(key)
                words.offers.setdefault(plain[:1], []).append((plain, key, form))
        for part in parts:
            plain = unaccented(part)
            words.plain_parts.setdefault(plain[:1], []).append((plain, part in known))
        return words

    def completing(self, prefix: str) -> list[tuple[str, str]]:
        """The key and the spelling of each word that may be offered for the prefix."""
        typed = unaccented(prefix)
        offers = self.offers.get(typed[:1], ())
        return [(key, form) for plain, key, form in offers if plain.startswith(typed)]

    def are_given_away(self, words: Iterable[str], prefix: str) -> bool:
        """Whether a ticket with these words and this prefix could show a personal word.

        One that the model knows could be drawn for any of its prefixes. Of another, the first few
        letters may be stored, up to half of it.
        """
        if any(not self.parts.isdisjoint((word, *tokens.parts(word))) for word in (*words, prefix)):
            return True
        typed = unaccented(prefix)
        return any(
            known or len(typed) > min(len(plain) / 2, _MOST_LETTERS_STORED)
            for plain, known in self.plain_parts.get(typed[:1], ())
            if plain.startswith(typed)
        )


def _parts(key: str) -> list[str]:
    if key.isalpha():
        return [key]
    return [*key.split(), *_WORD.findall(key)]
