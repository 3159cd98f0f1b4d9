"""The one tokenizer.

No token spans white space, so text is cut into chunks first and each distinct chunk is
tokenised once.
"""

import unicodedata
from collections.abc import Set

import regex

from phrasebar.cache import Cache
from phrasebar.text.casing import CASINGS, Casing
from phrasebar.text.segmentation import TSHEG, is_run, pieces, segment

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
# Classes, which stand for tokens that a model lacks. Any other such token is UNKNOWN.
NUMBER, ADDRESS, EMOJI = "<number>", "<address>", "<emoji>"
FULL_STOPS = frozenset(".!?।؟۔។。！？")
# Quotes, brackets and dashes are read but never offered: their spacing depends on a partner.
OFFERED_PUNCTUATION = FULL_STOPS | frozenset(",;:،、，；：")
APOSTROPHES = "'’‘ʼ´`"
LONGEST_CHUNK = 64
# Punctuation that Unicode's word breaking keeps in a word: Hebrew ״ and ׳, Catalan ·, Armenian ՞.
INNER_MARK = r"[[\p{WB=MidLetter}--[\p{Term}︓]][\p{WB=ALetter}&&\p{P}]]"
# What joins two parts of a word. Hebrew is mostly typed with " for ״.
JOINER = rf"""(?:[{APOSTROPHES}\-‐‑־{INNER_MARK}]|(?<=\p{{Hebrew}})["”](?!\P{{Hebrew}}))"""

_APOSTROPHE = f"[{APOSTROPHES}]"
_INVISIBLE = r"[\p{WB=Format}\u200b]"
_ENDING = rf"[\p{{M}}\u200c\u200d{TSHEG}[\p{{WB=ALetter}}&&\p{{P}}]]"
_LETTERS = rf"[\p{{L}}\p{{N}}][\p{{L}}\p{{N}}{_ENDING}{_INVISIBLE}]*"
_ELIDED = rf"(?i:[cdjlmnst]|\p{{L}}*qu|[dn]ell|dall|sull){_APOSTROPHE}"
_ABBREVIATION = r"(?:(?i:mrs?|ms|dr|prof|st|mt|vs|mme|mlle)|M|\p{L}(?:\.\p{L})+)\.(?![\p{L}.])"
_EMOTICON = r"(?:[:;=]'?-?(?:\)+|\(+|[DdPpOo/|*\[\]])|<3+|\^_?\^|-_-)(?![\p{L}\p{N}])"

_TOKEN = regex.compile(
    rf"""{_ABBREVIATION}
    | {_ELIDED}(?=(?i:[aeiouyhœæà-æè-ïò-öù-ü])|$)
    | \d+(?:[-.,:/]\d+)+
    | {_LETTERS}(?:{JOINER}{_LETTERS})*
    | {_EMOTICON}
    | [.!?]+
    | \X""",
    regex.VERBOSE | regex.V1,
)
_ADDRESS = regex.compile(
    r"(?i)://|\w@|@\w|\bwww\.|\b(?:https?|ftp|mailto):|\w\.(?:com|org|net|edu|gov|io)\b"
)
_EMOJI = regex.compile(rf"{_EMOTICON}$|(?![©®™])[\p{{Extended_Pictographic}}\p{{RI}}]")
_WORD = regex.compile(r"[\p{L}\p{N}]")
_SPELLING = regex.compile(rf"(?V1)\p{{L}}(?:[\p{{L}}.{_ENDING}]|{JOINER})*")
_HIDDEN = regex.compile(rf"(?<=.){_INVISIBLE}")
_ELISION = regex.compile(_ELIDED)
_NUMBER = regex.compile(r"(?:\d\D*){3}")
_PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))


def is_opaque(chunk: str) -> bool:
    """Whether a chunk is an address, or too long to be language."""
    return not is_run(chunk) if len(chunk) > LONGEST_CHUNK else _ADDRESS.search(chunk) is not None


def split_chunk(chunk: str) -> list[str]:
    """Cut text without white space into tokens, as they were typed."""
    if chunk.isascii():
        return _split_spaced(chunk)
    return [
        t for piece in pieces(chunk) for t in (segment if is_run(piece) else _split_spaced)(piece)
    ]


def _split_spaced(chunk: str) -> list[str]:
    if chunk.isalpha() and len(chunk) <= LONGEST_CHUNK:
        return [chunk]
    if is_opaque(chunk):
        return [ADDRESS, chunk[-1]] if chunk[-1] in OFFERED_PUNCTUATION else [ADDRESS]
    return _TOKEN.findall(chunk)


def spelling(token: str) -> str:
    """A token with composed accents, plain apostrophes and nothing invisible, in its own case."""
    if token.isascii() and "`" not in token:
        return token
    return unicodedata.normalize("NFC", _HIDDEN.sub("", token).translate(_PLAIN_APOSTROPHES))


class Tokenizer:
    """From text to a model's words. Only their lower case depends on the language."""

    def __init__(self, casing: Casing) -> None:
        self.casing, self._lower = casing, casing.lower
        self.chunk_words = Cache(self._chunk_words).__getitem__

    def fold(self, token: str) -> str:
        """The form under which a word is looked up."""
        return self._lower(spelling(token))

    def normalise(self, token: str) -> str:
        """The model's word for a token. Long numbers may be someone's own, so none is learned."""
        if token.startswith(".."):
            return "…"
        if token[0] in ".!?":
            return token[0]
        return NUMBER if not token.isalpha() and _NUMBER.search(token) else self.fold(token)

    def tokenize(self, text: str) -> list[str]:
        """The model's words for a line of text."""
        return [word for chunk in text.split() for word in self.chunk_words(chunk)]

    def spellings(self, text: str, words: Set[str]) -> list[tuple[str, str]]:
        """The ways in which a text spells these words, with the latest last."""
        distinct = dict.fromkeys(reversed(text.split()))
        chunks = (chunk for chunk in distinct if not words.isdisjoint(self.chunk_words(chunk)))
        typed = [token for chunk in reversed([*chunks]) for token in split_chunk(chunk)]
        return [(word, spelling(token)) for token in typed if (word := self.fold(token)) in words]

    def _chunk_words(self, chunk: str) -> tuple[str, ...]:
        return tuple(map(self.normalise, split_chunk(chunk)))


TOKENIZERS = {name: Tokenizer(casing) for name, casing in CASINGS.items()}
STANDARD = TOKENIZERS["standard"]


def word_class(word: str) -> str:
    """The class of a token. A class is its own."""
    if word in (NUMBER, ADDRESS, EMOJI):
        return word
    return NUMBER if word[0].isdigit() else EMOJI if is_emoji(word) else UNKNOWN


def is_word(token: str) -> bool:
    """Whether a token has a letter or digit, unlike punctuation and emoji."""
    return token.isalpha() or (_WORD.search(token) is not None and not is_emoji(token))


def is_emoji(token: str) -> bool:
    """Emoticons count too."""
    return _EMOJI.match(token) is not None


def is_literal(word: str) -> bool:
    """Whether its case is not ours to change, as with a user name or an address."""
    return not word.isalpha() and (any(map(str.isdigit, word)) or is_opaque(word) or is_emoji(word))


def is_offerable(word: str) -> bool:
    """Words and plain punctuation. Numbers and addresses are the writer's to type."""
    if word.isalpha() or word in OFFERED_PUNCTUATION:
        return True
    return _SPELLING.fullmatch(word) is not None and _split_spaced(word) == [word]


def is_elided(word: str) -> bool:
    """Whether the next word joins this one with no space, as after French l'."""
    return word[-1] in APOSTROPHES and _ELISION.fullmatch(word) is not None


def parts(word: str) -> list[str]:
    """The words inside a compound or a possessive, so that a block reaches them too."""
    return word.removesuffix("'s").split("-")
