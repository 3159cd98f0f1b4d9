"""Which queries may be stored: those that show nothing but known words and their prefixes."""

from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest
from phrasebar.policy.word_lists import WordLists
from phrasebar.text import tokens
from phrasebar.text.plain_forms import plain

_MOST_LETTERS_STORED = 3
_LONGEST_ADVICE_STORED = 2  # words; more would be a quotation from the writer's messages


def is_storable(lexicon: Lexicon, request: ParsedRequest, lists: WordLists) -> bool:
    """Of a personal word, the first few letters may be stored, up to half of it.

    Not so if the model knows it, since it could then be drawn for any of its prefixes. An unknown
    word that was typed earlier, or is in `reply_to` or the history, counts as personal.
    """
    query = request.query
    if query.prefix and not lexicon.matcher.match(query.prefix).completions:
        return False
    if any(position >= _LONGEST_ADVICE_STORED for _, position, _, _ in query.advice):
        return False
    words = [*query.context, query.kept, *query.passed_over, *query.used, query.prefix]
    words += [word for _, _, word, _ in query.advice]
    if lists.parts and any(
        not lists.parts.isdisjoint((word, *tokens.parts(word))) for word in words
    ):
        return False
    typed = plain(query.prefix)
    own = [(plain(word), word) for word in request.unknown_words]
    return not any(
        part in lexicon.vocabulary.ids or len(typed) > min(len(bare) / 2, _MOST_LETTERS_STORED)
        for bare, part in (*own, *lists.plain_parts.get(typed[:1], ()))
        if bare.startswith(typed)
    )
