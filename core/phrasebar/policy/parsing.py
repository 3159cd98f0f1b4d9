"""From the text at a cursor, and what else a request says, to a query."""

from collections.abc import Collection, Iterable, Sequence, Set
from typing import NamedTuple

from phrasebar.ngram.vocabulary import script
from phrasebar.ngram.word_starts import on_likeliest_word
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_PERSONAL_CANDIDATES
from phrasebar.policy.word_lists import NO_LISTS, WordLists
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked, resembles_blocked
from phrasebar.text.cursor import Cursor
from phrasebar.text.plain_forms import completes
from phrasebar.text.segmentation import is_run
from phrasebar.text.tokens import START, UNKNOWN, Tokenizer

_MOST_USED = 16


class ParsedRequest(NamedTuple):
    query: Query
    cursor: Cursor  # on the word in progress, which may be the last part of a compound or of a run
    personal_words: Sequence[str] = ()  # those that the query counts, as the writer spells them
    unknown_words: Collection[str] = ()  # earlier in the text, and beginning with the prefix
    unwanted: Collection[str] = ()  # words passed over or kept in the bar, known or not
    advised_words: Sequence[str] = ()  # those that the query's advice numbers


EMPTY_REQUEST = ParsedRequest(
    Query([START]), Cursor((START,), "", "", "", "", False, False, False, "'", "")
)


def parse_request(
    lexicon: Lexicon,
    cursor: Cursor,
    passed_over: Iterable[str] = (),
    lists: WordLists = NO_LISTS,
    kept: str = "",
    reply_to: str = "",
) -> ParsedRequest | None:
    """Return None where there is nothing to offer, as after a word in a foreign script."""
    if cursor.in_run:
        cursor = on_likeliest_word(lexicon.model, lexicon.matcher, cursor, lists.begins_personal)
    vocabulary, fold = lexicon.vocabulary, lexicon.fold
    prefix, last = fold(cursor.typed), cursor.context[-1]
    ids, private = vocabulary.ids, lists.personal
    if not (
        prefix or last in ids or not last[0].isalpha() or script(last[0]) in vocabulary.scripts
    ):
        return None
    context = [
        word if word in ids and word not in private else vocabulary.stand_in(word)
        for word in cursor.context[-lexicon.context_words :]
    ]
    passed = set(map(fold, passed_over))
    # A writer who slips was not watching the bar, so a correction is never passed over.
    known_passed = [w for w in passed if completes(w, prefix) and w in ids and w not in private]
    known_passed.sort()
    if kept:
        passed.add(kept := fold(kept))
        kept *= kept in ids
    if not prefix:
        query = Query(
            context, "", False, cursor.punctuates, kept, lists.known_blocked, known_passed
        )
        return ParsedRequest(query, cursor, unwanted=passed)

    personal = lists.personal_completions(prefix) if private else {}
    earlier = f"{reply_to}\n{cursor.earlier}" if reply_to else cursor.earlier
    used = [] if cursor.is_literal else _used_words(vocabulary.tokenizer, earlier, prefix)
    if unknown := used and [word for word in used if word not in ids]:
        blocked = lists.blocked | vocabulary.blocklist
        wanted = {word for word in unknown if _is_worth_offering(word, cursor.typed, blocked)}
        personal = dict(vocabulary.tokenizer.spellings(earlier, wanted)) | personal
    offered = [form for key, form in personal.items() if key not in passed] if personal else []
    del offered[MAX_PERSONAL_CANDIDATES:]
    if cursor.is_literal:  # no word of the model has this prefix
        query = Query(context, UNKNOWN, punctuates=False, personal=len(offered))
        return ParsedRequest(query, cursor, offered) if offered else None
    if "-" in prefix and not personal and (part := _last_part(lexicon, cursor)):
        return parse_request(lexicon, part, passed_over, lists, kept, reply_to)

    corrects = bool(lexicon.matcher.match(prefix).corrections) and not (
        personal or is_blocked(prefix, lists.blocked) or is_blocked(prefix, vocabulary.blocklist)
    )
    query = Query(
        context,
        prefix,
        corrects,
        False,
        kept,
        # A personal word that the model knows too must not be drawn twice.
        (*lists.known_blocked, *filter(ids.__contains__, personal)),
        known_passed,
        used and [w for w in used if w in ids and w not in private],
        len(offered),
        cursor.typed[0].isupper()
        and not (cursor.shouting or vocabulary.orthography.starts_sentence(cursor.context)),
    )
    return ParsedRequest(query, cursor, offered, unknown, passed)


def _last_part(lexicon: Lexicon, cursor: Cursor) -> Cursor | None:
    """If only the last part of a compound can be completed, the cursor as if that stood alone."""
    head, _, tail = cursor.typed.rpartition("-")
    match, fold = lexicon.matcher.match, lexicon.fold
    if match(fold(cursor.typed)).completions or not (head and match(fold(tail)).completions):
        return None
    context = (*cursor.context, *fold(head).split("-"))
    return cursor._replace(context=context, typed=tail, punctuates=False)


def _is_worth_offering(word: str, typed: str, blocked: Set[str]) -> bool:
    return (
        len(word) > len(typed)
        and tokens.is_offerable(word)
        and not resembles_blocked(word, blocked)
    )


def _used_words(tokenizer: Tokenizer, earlier: str, prefix: str) -> list[str]:
    """The latest words of the text that begin with the prefix, in alphabetical order."""
    text = " " + tokenizer.casing.lower(earlier)
    if prefix not in text:
        return []
    used: set[str] = set()
    lead = "" if is_run(prefix) else " "
    for opening in '\n"(“':
        text = text.replace(opening, " ")
    at = len(text)
    for _ in range(2 * _MOST_USED):
        if len(used) == _MOST_USED or (at := text.rfind(lead + prefix, 0, at)) < 0:
            break
        chunk = text[at : at + 2 + tokens.LONGEST_CHUNK].split(None, 1)[0]
        used.add(tokenizer.chunk_words(chunk)[0])
    return sorted([word for word in used if word.startswith(prefix)])
