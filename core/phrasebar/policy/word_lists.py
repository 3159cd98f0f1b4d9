"""A writer's blocked and personal words, indexed once for all their requests."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from phrasebar.ngram.matching import unaccented
from phrasebar.ngram.vocabulary import RESERVED, Vocabulary
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked

_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")


class WordLists(NamedTuple):
    """Built-in types alone, so that a cache can measure it."""

    blocked: frozenset[str]
    known_blocked: tuple[str, ...]  # those that the model knows, if only by their variants
    personal: frozenset[str]
    parts: frozenset[str]  # each word in a personal one: `smith` of `Jonathan Smith`
    # By first letter, each beginning with its unaccented form.
    offers: dict[str, list[tuple[str, str, str]]]  # then the key, and the writer's spelling
    plain_parts: dict[str, list[tuple[str, str]]]  # then the part

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, blocked_words: Iterable[str], personal_words: Iterable[str]
    ) -> "WordLists":
        blocked = frozenset(tokens.fold(word.strip()) for word in blocked_words) - {""}
        known = sorted(w for w in blocked if w in vocabulary.ids or w in vocabulary.variants)
        spellings = map(tokens.spelling, filter(None, map(str.strip, personal_words)))
        forms = {tokens.fold(form): form for form in spellings}
        parts = frozenset(part for key in forms for part in _parts(key))
        lists = cls(blocked, tuple(known), frozenset(forms).difference(RESERVED), parts, {}, {})
        all_blocked = blocked | vocabulary.blocklist
        for key, form in forms.items():
            if not any(is_blocked(part, all_blocked) for part in key.split()):
                plain = unaccented(key)
                lists.offers.setdefault(plain[:1], []).append((plain, key, form))
        for part in parts:
            plain = unaccented(part)
            lists.plain_parts.setdefault(plain[:1], []).append((plain, part))
        return lists

    def personal_completions(self, prefix: str) -> dict[str, str]:
        """The spelling of each personal word that may be offered for the prefix, by its key."""
        typed = unaccented(prefix)
        offers = self.offers.get(typed[:1], ())
        return {key: form for plain, key, form in offers if plain.startswith(typed)}


NO_LISTS = WordLists(frozenset(), (), frozenset(), frozenset(), {}, {})


def _parts(key: str) -> list[str]:
    return [key] if key.isalpha() else [*key.split(), *_WORD.findall(key)]
