"""The one tokenizer. It does not segment scripts that are written without spaces.

No token spans white space, so text is cut into chunks first and each distinct chunk is
tokenised once.
"""

import unicodedata

import regex

from phrasebar.cache import Cache

UNKNOWN, START, END = "<unk>", "<s>", "</s>"
# Classes, which stand for tokens that a model lacks. Any other such token is UNKNOWN.
NUMBER, ADDRESS, EMOJI = "<number>", "<address>", "<emoji>"
FULL_STOPS = frozenset(".!?।؟۔។。")
# Quotes, brackets and dashes are read but never offered: their spacing depends on a partner.
OFFERED_PUNCTUATION = FULL_STOPS | frozenset(",;:،")
APOSTROPHES = "'’‘ʼ´`"
LONGEST_CHUNK = 64

_APOSTROPHE = f"[{APOSTROPHES}]"
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{M}\p{N}\u200c\u200d]*"
_ELIDED = rf"(?i:[cdjlmnst]|\p{{L}}*qu|[dn]ell|dall|sull){_APOSTROPHE}"
_ABBREVIATION = r"(?:(?i:mrs?|ms|dr|prof|st|mt|vs|mme|mlle)|M|\p{L}(?:\.\p{L})+)\.(?![\p{L}.])"
_EMOTICON = r"(?:[:;=]'?-?(?:\)+|\(+|[DdPpOo/|*\[\]])|<3+|\^_?\^|-_-)(?![\p{L}\p{N}])"

_TOKEN = regex.compile(
    rf"""{_ABBREVIATION}
    | {_ELIDED}(?=(?i:[aeiouyhœæà-æè-ïò-öù-ü])|$)
    | \d+(?:[-.,:/]\d+)+
    | {_LETTERS}(?:(?:{_APOSTROPHE}|-){_LETTERS})*
    | {_EMOTICON}
    | [.!?]+
    | \X""",
    regex.VERBOSE,
)
_ADDRESS = regex.compile(
    r"(?i)://|\w@|@\w|\bwww\.|\b(?:https?|ftp|mailto):|\w\.(?:com|org|net|edu|gov|io)\b"
)
_EMOJI = regex.compile(rf"{_EMOTICON}$|(?![©®™])[\p{{Extended_Pictographic}}\p{{RI}}]")
_WORD = regex.compile(r"[\p{L}\p{N}]")
_SPELLING = regex.compile(r"\p{L}[\p{L}\p{M}\u200c\u200d'.-]*")
_ELISION = regex.compile(_ELIDED)
_NUMBER = regex.compile(r"(?:\d\D*){3}")
_PLAIN_APOSTROPHES = str.maketrans(dict.fromkeys(APOSTROPHES, "'"))


def is_opaque(chunk: str) -> bool:
    """Whether a chunk is an address, or too long to be language."""
    return len(chunk) > LONGEST_CHUNK or _ADDRESS.search(chunk) is not None


def split_chunk(chunk: str) -> list[str]:
    """Cut text without white space into tokens, as they were typed."""
    if chunk.isalpha() and len(chunk) <= LONGEST_CHUNK:
        return [chunk]
    if is_opaque(chunk):
        return [ADDRESS, chunk[-1]] if chunk[-1] in OFFERED_PUNCTUATION else [ADDRESS]
    return _TOKEN.findall(chunk)


def spelling(token: str) -> str:
    """A token with composed accents and plain apostrophes, in its own case."""
    return unicodedata.normalize("NFC", token.translate(_PLAIN_APOSTROPHES))


def fold(token: str) -> str:
    """The form under which a word is looked up."""
    return token.lower() if token.isascii() and "`" not in token else spelling(token).lower()


def normalise(token: str) -> str:
    """The model's word for a token. Long numbers may be someone's own, so none is learned."""
    if token.startswith(".."):
        return "…"
    if token[0] in ".!?":
        return token[0]
    return NUMBER if not token.isalpha() and _NUMBER.search(token) else fold(token)


def word_class(word: str) -> str:
    """The class of a token. A class is its own."""
    if word in (NUMBER, ADDRESS, EMOJI):
        return word
    return NUMBER if word[0].isdigit() else EMOJI if is_emoji(word) else UNKNOWN


def _chunk_words(chunk: str) -> tuple[str, ...]:
    return tuple(map(normalise, split_chunk(chunk)))


chunk_words = Cache(_chunk_words).__getitem__


def tokenize(text: str) -> list[str]:
    """The model's words for a line of text."""
    return [word for chunk in text.split() for word in chunk_words(chunk)]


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
    return _SPELLING.fullmatch(word) is not None and split_chunk(word) == [word]


def is_elided(word: str) -> bool:
    """Whether the next word joins this one with no space, as after French l'."""
    return word[-1] in APOSTROPHES and _ELISION.fullmatch(word) is not None


def parts(word: str) -> list[str]:
    """The words inside a compound or a possessive, so that a block reaches them too."""
    return word.removesuffix("'s").split("-")
