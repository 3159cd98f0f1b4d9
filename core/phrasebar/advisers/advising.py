"""Asking advisers about a request, and making what they say fit to draw from and to store."""

from collections.abc import Iterable, Sequence
from typing import Protocol

from phrasebar.cache import Cache
from phrasebar.policy.advice import LOWEST_SCORE, Advised
from phrasebar.policy.lexicon import Lexicon, advised_word
from phrasebar.policy.parsing import ParsedRequest
from phrasebar.policy.word_lists import NO_LISTS, WordLists
from phrasebar.text.blocklist import resembles_blocked
from phrasebar.text.tokens import UNKNOWN

# Finer scores would be a fingerprint of the whole text, and suggest no better.
_STEPS_PER_NAT = 2

_resembles_blocked = Cache(lambda key: resembles_blocked(*key), 2)


class Adviser(Protocol):
    name: str  # one of policy.advice.ADVISERS

    def advise(self, request: ParsedRequest) -> Iterable[tuple[int, str, float]]:
        """Each word's position, the word, and ln p. Known words are in the model's form."""

    def unknown_words(self, prefix: str) -> Iterable[str]:
        """The writer's own words that begin with the prefix, which must not be stored."""


def with_advice(
    lexicon: Lexicon,
    request: ParsedRequest,
    advisers: Sequence[Adviser],
    lists: WordLists = NO_LISTS,
) -> ParsedRequest:
    """The query gets the advice, with a number in place of each word that the model lacks."""
    if request.query.prefix == UNKNOWN:
        return request
    ids, spellings = lexicon.vocabulary.ids, []
    advice: list[Advised] = []
    for adviser in advisers:
        name, is_dropped = adviser.name, False
        for position, word, score in adviser.advise(request):
            if position and is_dropped:
                continue
            if word not in ids:
                if is_dropped := not _may_offer(lexicon, request, lists, position, word):
                    continue
                spellings.append(word)
                word = advised_word(len(spellings))
            is_dropped = False
            score = round(max(score, LOWEST_SCORE) * _STEPS_PER_NAT) / _STEPS_PER_NAT
            advice.append((name, position, word, score))
    return request._replace(query=request.query._replace(advice=advice), advised_words=spellings)


def with_unknown_words(request: ParsedRequest, advisers: Sequence[Adviser]) -> ParsedRequest:
    """For the test of whether it may be stored. Few requests get that far, so it is kept apart."""
    own = (word for adviser in advisers for word in adviser.unknown_words(request.query.prefix))
    return request._replace(unknown_words=[*request.unknown_words, *own])


def _may_offer(
    lexicon: Lexicon, request: ParsedRequest, lists: WordLists, position: int, word: str
) -> bool:
    """For a word that the model lacks. The kernels filter the others."""
    key = lexicon.fold(word)
    if not position and key in map(lexicon.fold, request.personal_words):
        return False  # or a bar could show it twice
    return not (
        _resembles_blocked[key, lexicon.vocabulary.blocklist]
        or (lists.blocked and resembles_blocked(key, lists.blocked))
    )
