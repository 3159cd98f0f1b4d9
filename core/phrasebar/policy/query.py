"""A request, reduced to the least that decides its draw. Tickets store exactly this."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from phrasebar.cache import Cache
from phrasebar.compiled import Array
from phrasebar.ngram.matching import Matcher, unaccented
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import step
from phrasebar.ngram.vocabulary import END_ID, RESERVED, UNKNOWN_ID, script
from phrasebar.policy import features
from phrasebar.policy.features import EXCLUDED, MARK_BITS
from phrasebar.policy.options import NEEDS_WORD, OFFERED, OPTION, RESTARTS, Limits, Space
from phrasebar.policy.personal import PersonalWords
from phrasebar.policy.shape import MAX_WORDS
from phrasebar.text import tokens
from phrasebar.text.blocklist import is_blocked
from phrasebar.text.cursor import Cursor
from phrasebar.text.tokens import UNKNOWN, fold

PERSONAL_WORD = "<personal>"
_MOST_PERSONAL = 16
_MOST_USED = 16
_LOG10_RARE = -4.0
_UNMARKED = np.empty(0, np.int64)


class Query(NamedTuple):
    """Holds words, not ids, so that it outlives a model. All of them are known words."""

    context: Sequence[str]  # the writer's unknown words appear as <unk>
    prefix: str = ""
    corrects: bool = False  # corrections of the prefix may be offered
    punctuates: bool = True  # the first word may be punctuation
    kept: str = ""  # the next word of a phrase that keeps its slot
    blocked: Sequence[str] = ()
    passed_over: Sequence[str] = ()
    used: Sequence[str] = ()  # earlier words of the text that complete the prefix
    personal: int = 0  # how many personal words complete it

    def to_fields(self) -> dict[str, Any]:
        """As tickets and archives hold it: each list of words joined by spaces."""
        return {
            "context": " ".join(self.context),
            "prefix": self.prefix,
            "corrects": self.corrects,
            "punctuates": self.punctuates,
            "kept": self.kept,
            "blocked": " ".join(self.blocked),
            "passed_over": " ".join(self.passed_over),
            "used": " ".join(self.used),
            "personal": self.personal,
        }

    @classmethod
    def from_fields(cls, fields: Mapping[str, Any]) -> "Query":
        lists = {
            name: fields[name].split() for name in ("context", "blocked", "passed_over", "used")
        }
        return cls(**{name: fields[name] for name in cls._fields} | lists)


class Reading(NamedTuple):
    query: Query
    personal_words: Sequence[str]  # those that the query counts
    storable: bool  # the query reveals nothing but known words and prefixes


class Lexicon:
    """Translates between requests, queries and kernels, for one model."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.vocabulary = vocabulary = model.vocabulary
        self.matcher = Matcher(vocabulary)
        self._ids = vocabulary.ids
        self.stored_words = [PERSONAL_WORD, *vocabulary.keys[1:]]  # by id, as tickets spell them
        self._scripts = vocabulary.scripts
        self._compounds = vocabulary.compounds
        self._rare = (vocabulary.log10_unigram < _LOG10_RARE).tolist()
        self.fits = Cache(lambda key: self._fits(*key))
        self._known = Cache(self._known_words, 16)
        self._personal = Cache(lambda key: self._index_personal(*key), 64)
        self._blocked = Cache(self._pack_blocked, 16)

        size = len(vocabulary)
        ranges = np.array([[len(RESERVED), size], [vocabulary.first_word, size]], np.int32)
        self._open_ranges = {True: ranges[:1], False: ranges[1:]}
        self._traits, self._later_ranges = _traits(model), ranges
        self.space = self.new_space()
        self.context_words = max(model.order - 1, 1)

    def new_space(self) -> Space:
        order, size = self.model.order, len(self.vocabulary)
        # Enough for any request: a word is one option, or splits one span per order. Pages that
        # are never reached cost no memory.
        options = np.empty((order + 1) * (size + 64) + _MOST_PERSONAL, OPTION)
        held, history = np.empty(size + 1, np.int64), np.empty(order + 1 + MAX_WORDS, np.int64)
        return Space(self.model.trie, self._traits, self._later_ranges, options, held, history)

    def read(
        self,
        cursor: Cursor,
        blocked: tuple[str, ...] = (),
        personal: tuple[str, ...] = (),
        passed_over: Sequence[str] = (),
        kept: str = "",
    ) -> Reading | None:
        """Return None where the model has nothing to say."""
        ids, prefix = self._ids, fold(cursor.typed)
        last = cursor.context[-1]
        if not prefix and last not in ids and last[0].isalpha() and self._is_foreign(last):
            return None
        all_blocked, known_blocked = self._known[blocked]
        passed = set(map(fold, passed_over))
        own = self._personal[personal, blocked]
        private = own.keys
        context = [
            word if word in ids and word not in private else UNKNOWN
            for word in cursor.context[-self.context_words :]
        ]
        kept = fold(kept)
        kept = kept if kept in ids else ""
        storable_passed = sorted([word for word in passed if word in ids and word not in private])
        if not prefix:
            query = Query(
                context, "", False, cursor.punctuates, kept, known_blocked, storable_passed
            )
            return Reading(query, (), not (personal and _gives_away(own, query)))

        match = self.matcher.match(prefix)
        offered, overlap = [], []
        for key, form in own.completing(prefix) if personal else ():
            offered += [form] * (key not in passed)
            overlap += [key] * (key in ids)  # if the model knows it too, it must leave the draw
        corrects = bool(match.corrections) and not (
            is_blocked(prefix, all_blocked) or is_blocked(prefix, self.vocabulary.blocklist)
        )
        query = Query(
            context,
            prefix,
            corrects,
            False,
            kept,
            (*known_blocked, *overlap),
            [word for word in storable_passed if self.fits[word, prefix]],
            [
                word
                for word in _used_words(cursor.earlier, prefix)
                if word in ids and word not in private
            ],
            min(len(offered), _MOST_PERSONAL),
        )
        storable = match.completions > 0 and not (personal and _gives_away(own, query))
        return Reading(query, offered[:_MOST_PERSONAL], storable)

    def limits(self, query: Query) -> Limits:
        ids = self._ids
        marked = [ids[w] << MARK_BITS | features.PASSED_OVER for w in query.passed_over if w in ids]
        if query.kept in ids:
            marked.append(ids[query.kept] << MARK_BITS | EXCLUDED)
        if query.prefix:
            ranges, _, corrections = self.matcher.match(query.prefix)
            if query.corrects:
                marked += [word << MARK_BITS | features.CORRECTION for word in corrections]
            if query.prefix in ids:
                marked.append(ids[query.prefix] << MARK_BITS | features.TYPED_IN_FULL)
            for word in (ids[word] for word in query.used if word in ids):
                marked.append(
                    word << MARK_BITS | features.USED | features.USED_RARE * self._rare[word]
                )
        else:
            ranges = self._open_ranges[query.punctuates]
        context = [ids.get(word, UNKNOWN_ID) for word in query.context[-self.context_words :]]
        return Limits(
            np.array(context, np.int64),
            ranges,
            np.array(marked, np.int64) if marked else _UNMARKED,
            self._blocked[tuple(query.blocked)],
            min(query.personal, _MOST_PERSONAL),
        )

    def _is_foreign(self, word: str) -> bool:
        return script(word[0]) not in self._scripts

    def _fits(self, word: str, prefix: str) -> bool:
        """Whether a word could be drawn for the prefix; no other is worth storing."""
        if unaccented(word).startswith(unaccented(prefix)):
            return True
        return self._ids[word] in self.matcher.match(prefix).corrections

    def _known_words(self, blocked: tuple[str, ...]) -> tuple[frozenset[str], tuple[str, ...]]:
        """The blocked words, and those of them that the model knows, if only within compounds."""
        words = frozenset(fold(word.strip()) for word in blocked) - {""}
        return words, tuple(sorted(w for w in words if w in self._ids or w in self._compounds))

    def _pack_blocked(self, blocked: tuple[str, ...]) -> Array:
        words = {self._ids[word] for word in blocked if word in self._ids}
        words.update(compound for word in blocked for compound in self._compounds.get(word, ()))
        return np.array(sorted(words), np.int64) << MARK_BITS | EXCLUDED

    def _index_personal(self, personal: tuple[str, ...], blocked: tuple[str, ...]) -> PersonalWords:
        blocklists = (self._known[blocked][0], self.vocabulary.blocklist)
        return PersonalWords.of(personal, blocklists, self._ids)


def _gives_away(own: PersonalWords, query: Query) -> bool:
    words = (*query.context, query.kept, *query.passed_over, *query.used)
    return own.are_given_away(words, query.prefix)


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


def _traits(model: Model) -> Array:
    vocabulary = model.vocabulary
    traits = vocabulary.offered.astype(np.uint8) * OFFERED
    traits[len(RESERVED) : vocabulary.first_word] |= NEEDS_WORD
    traits[[i for i, word in enumerate(vocabulary.words) if tokens.is_elided(word)]] |= NEEDS_WORD
    if model.order > 1:
        for word in (vocabulary.ids[end] for end in tokens.SENTENCE_ENDS & vocabulary.ids.keys()):
            if step(model.trie, 1 + word, END_ID)[0] > np.log(0.5):
                traits[word] |= RESTARTS
    return traits
