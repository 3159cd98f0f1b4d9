"""Reading the text around a cursor: what is being typed, and how a word would join it."""

from itertools import accumulate
from typing import NamedTuple

import regex

from phrasebar.cache import Cache
from phrasebar.text import tokens
from phrasebar.text.segmentation import UNSPACED_LETTER, WIDE_MARK, ends_unspaced, is_run, pieces
from phrasebar.text.tokens import APOSTROPHES, JOINER, START, Tokenizer

WINDOW = 1000
_CONTEXT_CHUNKS = 8
_QUOTES = (APOSTROPHES, '"“”')

_OPENING = regex.compile(r"[\p{Ps}\p{Pi}\p{Bidi_Control}¿¡\"'*]+")
_TAKES_SPACE = regex.compile(r"[\p{Pe}\p{Pf}\p{Term}…\"'»\p{So}\p{Extended_Pictographic}]")
_PRECEDES_WORD = regex.compile(
    r"[\p{Ps}\p{Pi}\p{Pd}\p{Bidi_Control}¿¡\"'*,!?…\p{So}\p{Extended_Pictographic}]"
)
_EMOTICON_START = regex.compile(r"[:;=]'?-?")
_OPEN_JOINT = regex.compile(rf"(?V1r)\p{{L}}\p{{M}}*{JOINER}")
_WORD_REST = regex.compile(
    rf"(?V1)(?:{JOINER}?[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{UNSPACED_LETTER}])*"
)
_MAY_FOLLOW = regex.compile(
    rf"(?V1)[\p{{Pe}}\p{{Pf}}\p{{Pd}}\p{{Term}}…\"'*]*(?:\s|$|{UNSPACED_LETTER}|{WIDE_MARK})|\p{{So}}"
)


class Cursor(NamedTuple):
    context: tuple[str, ...]  # the finished words just before it
    typed: str  # the word in progress, as typed
    rest: str  # the part of that word after the cursor
    gap: str  # the spaces just before the cursor, which punctuation replaces
    lead: str  # the space that a word needs before it
    is_literal: bool  # it is in an address or a number, which only a personal word can complete
    shouting: bool  # the last words are all capitals
    punctuates: bool  # punctuation may come next
    apostrophe: str  # the writer's own
    earlier: str  # recent text, up to the word in progress
    # It ends a run of a script without spaces. All of the run is in the context, though its end
    # may be a word in progress: only a model can tell.
    in_run: bool = False


def read_cursor(
    before: str, after: str, word_finished: bool, tokenizer: Tokenizer
) -> Cursor | None:
    """Describe the cursor, or return None where any suggestion would damage the text.

    The cost does not depend on the length of the text.
    """
    window = before[-WINDOW:]
    line = window.rpartition("\n")[2].rpartition("\r")[2]
    chunks = line.rsplit(None, _CONTEXT_CHUNKS)
    touching = chunks.pop() if line and not line[-1].isspace() else ""
    ending = _endings[touching[-tokens.LONGEST_CHUNK - 1 :], word_finished, tokenizer]
    if ending is None:
        return None
    finished, typed, lead, is_literal, run = ending
    rest = _word_rest(after[: tokens.LONGEST_CHUNK], typed, run) if after else ""
    if rest is None:
        return None

    context: tuple[str, ...] = (START,)
    if len(chunks) + bool(touching) > _CONTEXT_CHUNKS:
        context, chunks = (), chunks[1:]
    context = sum(map(tokenizer.chunk_words, chunks), context) + finished

    gap = "" if touching else line[len(line.rstrip()) :]
    follows_word = context[-1] != START and tokens.is_word(context[-1])
    return Cursor(
        context,
        typed,
        rest,
        gap,
        lead,
        is_literal,
        len(chunks) > 1 and chunks[-1].isupper() and chunks[-2].isupper() and len(chunks[-1]) > 1,
        follows_word
        and bool(gap or lead or run)
        and after.lstrip()[:1] not in tokens.OFFERED_PUNCTUATION,
        "’" if "’" in window and window.rfind("’") > window.rfind("'") else "'",
        window[: len(window) - len(typed)],
        bool(run) and not word_finished,
    )


class _Ending(NamedTuple):
    finished: tuple[str, ...]
    typed: str
    lead: str
    is_literal: bool = False
    run: str = ""


def _read_ending(chunk: str, word_finished: bool, tokenizer: Tokenizer) -> _Ending | None:
    """Split the chunk that touches the cursor."""
    *earlier, last = pieces(chunk)
    if ends_unspaced(last) or is_run(last):
        return _Ending(tokenizer.chunk_words(chunk), "", "", run=last * is_run(last))
    ending = _read_spaced_ending(last, word_finished, tokenizer)
    if not (ending and earlier):
        return ending
    return ending._replace(finished=tokenizer.chunk_words("".join(earlier)) + ending.finished)


def _read_spaced_ending(chunk: str, word_finished: bool, tokenizer: Tokenizer) -> _Ending | None:
    if not chunk or (_EMOTICON_START.fullmatch(chunk) and not word_finished):
        return _Ending((), chunk, "")
    if len(chunk) > tokens.LONGEST_CHUNK:
        return None
    opening = _OPENING.match(chunk)
    literal = _Ending((), chunk[opening.end() if opening else 0 :], "", is_literal=True)
    if tokens.is_opaque(chunk):
        return _Ending((tokens.ADDRESS,), "", " ") if word_finished else literal
    typed = tokens.split_chunk(chunk)
    closes_quote = any(chunk[0] in kind and chunk[-1] in kind for kind in _QUOTES)
    if len(typed[-1]) == 1 and _OPEN_JOINT.match(chunk) and not closes_quote:
        typed[-2:] = ["".join(typed[-2:])]
    words = tuple(map(tokenizer.normalise, typed))
    last = typed[-1]
    previous = typed[-2] if len(typed) > 1 else ""

    if tokens.is_elided(last) or _OPENING.fullmatch(chunk):
        return _Ending(words, "", " " * (last == "«"))
    if not tokens.is_word(last):
        in_number = previous[-1:].isdigit() and last in ".,:"
        takes_space = _TAKES_SPACE.match(last) or tokens.is_emoji(last)
        return _Ending(words, "", " ") if takes_space and not in_number else literal
    if word_finished or last.endswith("."):
        return _Ending(words, "", " ")
    if any(map(str.isdigit, last)):
        return literal
    if previous and not (tokens.is_elided(previous) or _PRECEDES_WORD.match(words[-2])):
        return literal
    return _Ending(words[:-1], last, "")


_endings = Cache(lambda key: _read_ending(*key))


def _word_rest(after: str, typed: str, run: str) -> str | None:
    if run and len(run) not in accumulate(map(len, tokens.split_chunk(run + after.split(" ")[0]))):
        return None  # inside a word
    match = _WORD_REST.match(after)
    rest = match[0] if match else ""
    if (rest and not typed) or any(map(str.isdigit, rest)):
        return None
    return rest if _MAY_FOLLOW.match(after, len(rest)) else None
