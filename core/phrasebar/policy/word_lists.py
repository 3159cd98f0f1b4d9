"""A writer's blocked and personal words, indexed once for all their requests."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from phrasebar.ngram.vocabulary import RESERVED, Vocabulary
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked
from phrasebar.text.plain_forms import plain
from phrasebar.text.segmentation import is_run, pieces, segment

_WORD = regex.compile(r"[\p{L}\p{M}]{2,}")


class WordLists(NamedTuple):
    """Built-in types alone, so that a cache can measure it."""

    blocked: frozenset[str]
    known_blocked: tuple[str, ...]  # those that the model knows, if only by their variants
    personal: frozenset[str]
    parts: frozenset[str]  # each word in a personal one: `smith` of `Jonathan Smith`
    # By first letter, each beginning with its plain form.
    offers: dict[str, list[tuple[str, str, str]]]  # then the key, and the writer's spelling
    plain_parts: dict[str, list[tuple[str, str]]]  # then the part

    @classmethod
    def of(
        cls, vocabulary: Vocabulary, blocked_words: Iterable[str], personal_words: Iterable[str]
    ) -> WordLists:
        fold = vocabulary.tokenizer.fold
        blocked = frozenset(fold(word.strip()) for word in blocked_words) - {""}
        to_block = set(map(vocabulary.word_to_block, blocked))
        known = sorted(w for w in to_block if w in vocabulary.ids or w in vocabulary.variants)
        spellings = map(tokens.spelling, filter(None, map(str.strip, personal_words)))
        forms = {fold(form): form for form in spellings}
        parts = frozenset(part for key in forms for part in _parts(key))
        lists = cls(blocked, tuple(known), frozenset(forms).difference(RESERVED), parts, {}, {})
        all_blocked = blocked | vocabulary.blocklist
        for key, form in forms.items():
            if not any(is_blocked(part, all_blocked) for part in key.split()):
                bare = plain(key)
                lists.offers.setdefault(bare[:1], []).append((bare, key, form))
        for part in parts:
            bare = plain(part)
            lists.plain_parts.setdefault(bare[:1], []).append((bare, part))
        return lists

    def personal_completions(self, prefix: str) -> dict[str, str]:
        """The spelling of each personal word that may be offered for the prefix, by its key."""
        typed = plain(prefix)
        offers = self.offers.get(typed[:1], ())
        return {key: form for bare, key, form in offers if bare.startswith(typed)}

    def begins_personal(self, prefix: str) -> bool:
        return any(key != prefix for key in self.personal_completions(prefix))


NO_LISTS = WordLists(frozenset(), (), frozenset(), frozenset(), {}, {})


def _parts(key: str) -> list[str]:
    if key.isascii() and key.isalpha():
        return [key]
    runs = filter(is_run, pieces(key))
    return [*key.split(), *_WORD.findall(key), *(word for run in runs for word in segment(run))]
