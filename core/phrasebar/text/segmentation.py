"""Scripts that are written without spaces: Chinese, Japanese, Thai, Lao, Khmer, Burmese, Tibetan.

A run is a stretch of their letters. ICU's dictionaries cut it into words.
"""

import regex
from icu4py.breakers import WordBreaker

_IDEOGRAPHIC = r"[[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}]&&[\p{L}\p{Nl}]--\p{scx=Latin}]"
UNSPACED_LETTER = rf"[{_IDEOGRAPHIC}[[\p{{Line_Break=SA}}\p{{Tibetan}}]&&\p{{L}}]]"
WIDE_MARK = r"[[\p{East_Asian_Width=W}\p{East_Asian_Width=F}]&&\p{P}]"  # it holds its own space
TSHEG = "\u0f0b"  # ends each Tibetan syllable

_RUN = regex.compile(rf"(?V1){UNSPACED_LETTER}[{UNSPACED_LETTER}\p{{M}}\u200b{TSHEG}]*")
_PIECE = regex.compile(rf"({_RUN.pattern}|{WIDE_MARK})", regex.V1)
_WORD_START = regex.compile(UNSPACED_LETTER, regex.V1)
_UNSPACED_END = regex.compile(rf"(?V1r){UNSPACED_LETTER}[\p{{M}}{TSHEG}]*|{WIDE_MARK}")
_UNSPACED_START = regex.compile(rf"(?V1){_IDEOGRAPHIC}|{WIDE_MARK}")


def pieces(chunk: str) -> list[str]:
    """Text without white space, cut into runs, wide marks and whatever lies between them."""
    return [chunk] if chunk.isascii() else list(filter(None, _PIECE.split(chunk)))


def is_run(text: str) -> bool:
    return not text.isascii() and _RUN.fullmatch(text) is not None


def segment(run: str) -> list[str]:
    words = list[str]()
    for word in WordBreaker(run, ""):
        words.append(word if _WORD_START.match(word) or not words else words.pop() + word)
    return words


def ends_unspaced(text: str) -> bool:
    """Whether the next word follows with no space."""
    return not text.isascii() and _UNSPACED_END.match(text) is not None


def starts_unspaced(text: str) -> bool:
    """Whether it takes no space even after another script. Thai and its neighbours take one."""
    return not text.isascii() and _UNSPACED_START.match(text) is not None
