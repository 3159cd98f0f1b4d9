"""What the kernels need to walk a model: a workspace, and each query as constraints."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from phrasebar.cache import Cache
from phrasebar.compiled import Array
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import step
from phrasebar.ngram.vocabulary import END_ID, RESERVED, UNKNOWN_ID
from phrasebar.policy import features
from phrasebar.policy.features import EXCLUDED, MARK_BITS
from phrasebar.policy.kernels import candidates
from phrasebar.policy.kernels.candidates import Constraints, Workspace
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_PERSONAL_CANDIDATES, MAX_WORDS
from phrasebar.text import tokens

_LOG10_RARE = -4.0
_UNMARKED = np.empty(0, np.int64)


class Decoder:
    """Not for two threads at once."""

    def __init__(self, lexicon: Lexicon) -> None:
        model, vocabulary = lexicon.model, lexicon.vocabulary
        self._lexicon, self._ids, size = lexicon, vocabulary.ids, len(vocabulary)
        self._blocked = Cache(self._pack_blocked)
        ranges = np.array([[len(RESERVED), size], [vocabulary.first_word, size]], np.int32)
        self._open_ranges = {True: ranges[:1], False: ranges[1:]}
        # Enough for any request: a word is one candidate, or splits one span per order. Pages that
        # are never reached cost no memory.
        most = (model.order + 1) * (size + 64) + MAX_PERSONAL_CANDIDATES
        self.workspace = Workspace(
            model.trie,
            _traits(model),
            ranges,
            candidates=np.empty(most, candidates.CANDIDATE),
            masses=np.empty(most),
            held=np.empty(size + 1, np.int64),
            history=np.empty(model.order + 1 + MAX_WORDS, np.int64),
        )

    def constraints(self, query: Query) -> Constraints:
        ids, lexicon = self._ids, self._lexicon
        marked = [ids[w] << MARK_BITS | features.PASSED_OVER for w in query.passed_over if w in ids]
        if query.kept in ids:
            marked.append(ids[query.kept] << MARK_BITS | EXCLUDED)
        if query.prefix:
            ranges, _, corrections = lexicon.matcher.match(query.prefix)
            if query.corrects:
                marked += [word << MARK_BITS | features.CORRECTION for word in corrections]
            if query.prefix in ids:
                marked.append(ids[query.prefix] << MARK_BITS | features.TYPED_IN_FULL)
            for word in (ids[word] for word in query.used if word in ids):
                is_rare = lexicon.vocabulary.log10_unigram.item(word) < _LOG10_RARE
                marked.append(word << MARK_BITS | features.USED | features.USED_RARE * is_rare)
        else:
            ranges = self._open_ranges[query.punctuates]
        context = [ids.get(word, UNKNOWN_ID) for word in query.context[-lexicon.context_words :]]
        return Constraints(
            np.array(context, np.int64),
            ranges,
            np.array(marked, np.int64) if marked else _UNMARKED,
            self._blocked[tuple(query.blocked)],
            min(query.personal, MAX_PERSONAL_CANDIDATES),
        )

    def _pack_blocked(self, blocked: tuple[str, ...]) -> Array:
        compounds = self._lexicon.vocabulary.compounds
        words = {self._ids[word] for word in blocked if word in self._ids}
        words.update(compound for word in blocked for compound in compounds.get(word, ()))
        return np.array(sorted(words), np.int64) << MARK_BITS | EXCLUDED


def padded(phrases: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Phrases as the kernels take them: a row of words for each, and their lengths."""
    lengths = [len(phrase) for phrase in phrases]
    words = np.zeros((len(phrases), max(lengths, default=1)), np.int64)
    for row, phrase in zip(words, phrases, strict=True):
        row[: len(phrase)] = phrase
    return words, np.array(lengths, np.int64)


@lru_cache(maxsize=4)
def _traits(model: Model) -> Array:
    vocabulary = model.vocabulary
    traits = vocabulary.offered.astype(np.uint8) * candidates.OFFERED
    elided = [i for i, word in enumerate(vocabulary.words) if tokens.is_elided(word)]
    traits[[*range(len(RESERVED), vocabulary.first_word), *elided]] |= candidates.NEEDS_WORD
    if model.order > 1:
        for word in (vocabulary.ids[end] for end in tokens.SENTENCE_ENDS & vocabulary.ids.keys()):
            if step(model.trie, 1 + word, END_ID)[0] > np.log(0.5):
                traits[word] |= candidates.RESTARTS
    return traits
