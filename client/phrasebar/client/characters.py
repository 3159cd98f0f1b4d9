"""The little Unicode that a keyboard needs, from the standard library alone."""

import re
import unicodedata

_JOINER = "\u200d"
_JOINS_WORDS = "'’-_·׳״\u200c\u200d"
# Besides marks: joiners, Thai and Lao AM, Hangul vowels and finals, skin tones and flag tags.
_EXTENDS = re.compile(
    "[\u200c\u200d\u0e33\u0eb3\u1160-\u11ff\U0001f3fb-\U0001f3ff\U000e0020-\U000e007f]"
)
_CONJUNCT = re.compile("[\u094d\u09cd\u0acd\u0b4d\u0c4d\u0d4d]\u200d?[\u0900-\u0d7f]$")
_FLAG_LETTERS = re.compile("[\U0001f1e6-\U0001f1ff]*\\Z")


def is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN"


def continues_word(text: str) -> bool:
    return bool(text) and all(is_in_word(c) or c in _JOINS_WORDS for c in text)


def builds_on(character: str, text: str) -> bool:
    """Whether one more key can make the text of the character, as in Korean ㅎ, 하, 학, 하가."""
    before, after = (unicodedata.normalize("NFKD", each) for each in (character, text))
    is_letters = is_in_word(character) and continues_word(text)
    return is_letters and len(text) <= 2 and text != character and len(after) >= len(before)


def is_pictograph(character: str) -> bool:
    """The range covers emoji that are newer than this Python."""
    return unicodedata.category(character) == "So" or "\U0001f000" <= character <= "\U0001faff"


def sendable(text: str) -> str:
    """Half a surrogate pair cannot be sent; "?" keeps its length."""
    return text.encode(errors="replace").decode()


def last_grapheme(text: str) -> str:
    """What a reader takes for one character: UAX #29, less its rules for prepended signs."""
    start = len(text) - 1
    while start > 0 and _joins(text[:start], text[start]):
        start -= 1
    return text[start:]


def _joins(before: str, character: str) -> bool:
    if unicodedata.category(before[-1]) == "Cc":
        return before[-1] + character == "\r\n"
    if _extends(character):
        return True
    if _flag_letters(character):
        return _flag_letters(before) % 2 == 1
    if before[-1] == _JOINER and is_pictograph(character):
        base = next((c for c in reversed(before[:-1]) if c == _JOINER or not _extends(c)), " ")
        return is_pictograph(base) and not _flag_letters(base)
    return character.isalpha() and _CONJUNCT.search(before + character) is not None


def _extends(character: str) -> bool:
    return unicodedata.category(character)[0] == "M" or _EXTENDS.match(character) is not None


def _flag_letters(text: str) -> int:
    """How many regional indicators end the text."""
    return len(_FLAG_LETTERS.findall(text)[0])
