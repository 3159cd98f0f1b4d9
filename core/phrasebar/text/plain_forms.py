"""How letters are typed: in a hurry, on a keyboard that lacks them, or a stroke at a time.

It all follows from Unicode's decompositions, properties and character names, but for the few
equivalences in `_SAME_KEY`, `_HANGUL_DIPHTHONGS` and `_ARABIC_PLAIN` that Unicode does not record.
"""

import itertools
import unicodedata

import regex
from anyascii import anyascii

from phrasebar.cache import Cache
from phrasebar.text.tokens import INNER_MARK

# Accents, points and marks inside words. Vowel signs and viramas are part of the spelling.
_OPTIONAL = regex.compile(
    rf"""(?V1)[[\p{{Diacritic}}&&\p{{Mn}}--\p{{ccc=Virama}}]\p{{Inherited}}'"{INNER_MARK}]"""
)
_JAMO = regex.compile(r"HANGUL (?:CHO|JUNG|JONG)SEONG (.+)")
_VARIANT = regex.compile(r" WITH .*|(?<=LETTER) (?:FINAL|SMALL)\b")
_SAME_KEY = str.maketrans("ς״׳", "σ\"'")
_HANGUL_DIPHTHONGS = dict(
    zip("ㅘㅙㅚㅝㅞㅟㅢ", ("ㅗㅏ", "ㅗㅐ", "ㅗㅣ", "ㅜㅓ", "ㅜㅔ", "ㅜㅣ", "ㅡㅣ"), strict=True)
)
_ARABIC_PLAIN = dict(zip("ةىیک", "هييك", strict=True))


def keys(text: str) -> str:
    """The keys that type a text: each accent by itself, and a Korean syllable as its letters."""
    return text if text.isascii() else "".join(map(_keys.__getitem__, text))


def plain(text: str) -> str:
    """Lower-case text as it is typed with the least care."""
    if text.isascii():
        return text.replace("'", "").replace('"', "")
    return "".join(map(_plain.__getitem__, text))


def completes(word: str, prefix: str) -> bool:
    if (both := word + prefix).isascii() and both.isalpha():
        return word.startswith(prefix)
    return plain(word).startswith(plain(prefix))


def _ways_to_type(letter: str) -> list[str]:
    """As keys. `ü` is `u`, with its accent or without, or `ue`; `ß` is itself, `ss` or `s`."""
    full, bare = keys(letter), plain(letter)
    choices = [(key, "") if _OPTIONAL.match(key) else (key,) for key in full]
    ways = [*map("".join, itertools.product(*choices)), bare]
    if bare.isascii():
        ways += [bare[:1], bare + "e" * (letter in "äöüø")]
    return list(dict.fromkeys(ways))


def _letter_keys(letter: str) -> str:
    parts = unicodedata.normalize("NFKD", letter).translate(_SAME_KEY)
    return "".join(map(_jamo_keys, parts))


def _jamo_keys(part: str) -> str:
    """One key makes both an initial and a final, since a final can become the next initial."""
    if not (jamo := _JAMO.fullmatch(unicodedata.name(part, ""))):
        return part
    letters = (_named(f"HANGUL LETTER {name}", part) for name in jamo[1].split("-"))
    return "".join(_HANGUL_DIPHTHONGS.get(letter, letter) for letter in letters)


def _plain_key(key: str) -> str:
    name = unicodedata.name(key, "")
    if name.startswith("LATIN"):
        return anyascii(key).lower()
    base = _named(_VARIANT.sub("", name).replace("KATAKANA LETTER", "HIRAGANA LETTER"), key)
    return _ARABIC_PLAIN.get(key, base)


def _named(name: str, otherwise: str) -> str:
    try:
        return unicodedata.lookup(name)
    except KeyError:
        return otherwise


_keys = Cache(_letter_keys, 4)
_plain = Cache(lambda letter: "".join(map(_plain_key, _OPTIONAL.sub("", keys(letter)))), 4)
ways_to_type = Cache(_ways_to_type, 4).__getitem__
