"""How a language is written, as far as a model's corpus showed it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from icu4py.locale import Locale

from phrasebar.errors import ConfigError
from phrasebar.text.spellings import Spelling, Spellings
from phrasebar.text.tokens import (
    FULL_STOPS,
    OFFERED_PUNCTUATION,
    START,
    TOKENIZERS,
    Tokenizer,
    is_word,
)

_SETS = ("spaced", "sentence_ends", "abbreviations")


def read_language(tag: str) -> str:
    """`tr` for `tr`, `tr-TR` or `tur`."""
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_][A-Za-z0-9]{2,8}){0,4}", tag):
        raise ConfigError(f"{tag!r} is not a language code, such as en, de or pt-BR")
    return Locale(tag).language or "und"


class Orthography(NamedTuple):
    language: str = "en"  # a BCP 47 language; "und" is any but English
    casing: str = "standard"  # one of CASINGS
    spaced: frozenset[str] = frozenset()  # punctuation that usually has a space before it
    sentence_ends: frozenset[str] = FULL_STOPS
    abbreviations: frozenset[str] = frozenset()  # words whose full stop may end no sentence
    spellings: Spellings = Spellings()
    ideographic: bool = False  # most of the text is Chinese or Japanese

    @property
    def tokenizer(self) -> Tokenizer:
        return TOKENIZERS[self.casing]

    def starts_sentence(self, context: Sequence[str]) -> bool:
        """Whether the next word does. Quotes, brackets and emoji are looked through."""
        if context[-1].isalpha():  # the usual case, made quick
            return False
        for index in reversed(range(len(context))):
            word = context[index]
            if word == START or word in self.sentence_ends:
                return not (word == "." and index and context[index - 1] in self.abbreviations)
            if is_word(word) or word in OFFERED_PUNCTUATION or word == "…":
                return False
        return False

    def to_json(self) -> dict[str, Any]:
        return self._asdict() | {name: sorted(getattr(self, name)) for name in _SETS}

    @classmethod
    def from_json(cls, fields: Mapping[str, Any]) -> Orthography:
        """What is missing takes its default."""
        known = {name: fields[name] for name in cls._fields if name in fields}
        words, after = known.get("spellings", Spellings())
        known["spellings"] = Spellings({w: Spelling(*rest) for w, rest in words.items()}, after)
        known |= {name: frozenset(known[name]) for name in _SETS if name in known}
        return cls(**known)
