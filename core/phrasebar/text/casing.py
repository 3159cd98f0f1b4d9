"""Upper and lower case: Unicode's default mappings, and the languages that depart from them."""

import unicodedata
from collections.abc import Callable, Mapping
from typing import NamedTuple

import regex

_GREEK_STRESS = regex.compile(r"(?<=\p{Greek}\p{M}*)\u0301")
_TURKIC_LOWER, _TURKIC_UPPER = str.maketrans("Iİ", "ıi"), str.maketrans("i", "İ")
# Against words with an i, those with ı are 60% in Turkish, and those with ij are 20% in Dutch.
_TURKIC_SHARE, _DUTCH_SHARE = 0.1, 0.05


class Casing(NamedTuple):
    lower: Callable[[str], str]
    upper: Callable[[str], str]
    capitalise: Callable[[str], str]


def _upper(word: str) -> str:
    """Greek in capitals has no stress marks."""
    unstressed = _GREEK_STRESS.sub("", unicodedata.normalize("NFD", word))
    return unicodedata.normalize("NFC", unstressed.upper())


def _capitalise(word: str) -> str:
    return word[:1].title() + word[1:]


CASINGS = {
    "standard": Casing(str.lower, _upper, _capitalise),
    "turkic": Casing(
        lambda word: word.translate(_TURKIC_LOWER).lower(),
        lambda word: _upper(word.translate(_TURKIC_UPPER)),
        lambda word: _capitalise(word[:1].translate(_TURKIC_UPPER)) + word[1:],
    ),
    "dutch": Casing(
        str.lower, _upper, lambda word: "IJ" + word[2:] if word[:2] == "ij" else _capitalise(word)
    ),
}


def choose_casing(language: str | None, seen: Mapping[str, int]) -> str:
    """By the language; or else by a corpus, given as how often it has each token."""
    if language:
        return {"tr": "turkic", "az": "turkic", "nl": "dutch"}.get(language, "standard")

    def uses(text: str) -> int:
        return sum(times for token, times in seen.items() if text in token)

    if uses("ı") + uses("İ") > _TURKIC_SHARE * uses("i"):
        return "turkic"
    return (
        "dutch" if uses("IJ") > uses("Ij") and uses("ij") > _DUTCH_SHARE * uses("i") else "standard"
    )
