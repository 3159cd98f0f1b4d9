"""From the text at a cursor, and what else a request says, to a query."""

from collections.abc import Iterable
from typing import NamedTuple

from phrasebar.ngram.vocabulary import script
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_PERSONAL_CANDIDATES
from phrasebar.policy.word_lists import NO_LISTS, WordLists
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked
from phrasebar.text.cursor import Cursor
from phrasebar.text.tokens import UNKNOWN, fold

_MOST_USED = 16


class ParsedRequest(NamedTuple):
    query: Query
    personal_words: list[str]  # those that the query counts, as the writer spells them


def parse_request(
    lexicon: Lexicon,
    cursor: Cursor,
    passed_over: Iterable[str] = (),
    lists: WordLists = NO_LISTS,
    kept: str = "",
) -> ParsedRequest | None:
    """Return None after a word in a script that the model lacks."""
    vocabulary, prefix, last = lexicon.vocabulary, fold(cursor.typed), cursor.context[-1]
    ids, private = vocabulary.ids, lists.personal
    if not (
        prefix or last in ids or not last[0].isalpha() or script(last[0]) in vocabulary.scripts
    ):
        return None
    context = [
        word if word in ids and word not in private else UNKNOWN
        for word in cursor.context[-lexicon.context_words :]
    ]
    kept = key if (key := fold(kept)) in ids else ""
    passed = set(map(fold, passed_over))
    known_passed = sorted([word for word in passed if word in ids and word not in private])
    if not prefix:
        query = Query(
            context, "", False, cursor.punctuates, kept, lists.known_blocked, known_passed
        )
        return ParsedRequest(query, [])

    personal = lists.personal_completions(prefix) if private else {}
    offered = [form for key, form in personal.items() if key not in passed]
    del offered[MAX_PERSONAL_CANDIDATES:]
    corrects = bool(lexicon.matcher.match(prefix).corrections) and not (
        is_blocked(prefix, lists.blocked) or is_blocked(prefix, vocabulary.blocklist)
    )
    query = Query(
        context,
        prefix,
        corrects,
        False,
        kept,
        # A personal word that the model knows too must not be drawn twice.
        (*lists.known_blocked, *[key for key in personal if key in ids]),
        [word for word in known_passed if lexicon.matcher.fits[word, prefix]],
        [w for w in _used_words(cursor.earlier, prefix) if w in ids and w not in private],
        len(offered),
    )
    return ParsedRequest(query, offered)


def _used_words(earlier: str, prefix: str) -> list[str]:
    """The latest words of the text that begin with the prefix, in alphabetical order."""
    text, used = " " + earlier.lower().replace("\n", " "), set[str]()
    at = len(text)
    for _ in range(2 * _MOST_USED):
        if len(used) == _MOST_USED or (at := text.rfind(" " + prefix, 0, at)) < 0:
            break
        chunk = text[at + 1 : at + 2 + tokens.LONGEST_CHUNK].split(None, 1)[0]
        used.add(tokens.chunk_words(chunk)[0])
    return sorted([word for word in used if word.startswith(prefix)])
