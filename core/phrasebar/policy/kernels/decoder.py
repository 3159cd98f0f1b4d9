"""What the kernels need to walk a model: a workspace, and each query as constraints."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from phrasebar.cache import Cache, cached_per_object
from phrasebar.compiled import Array
from phrasebar.ngram.model import Model
from phrasebar.ngram.trie import step
from phrasebar.ngram.vocabulary import END_ID, LOG10_RARE, RESERVED, UNKNOWN_ID, Vocabulary
from phrasebar.policy import features
from phrasebar.policy.advice import ADVISERS, MOST_ADVISED, Advice
from phrasebar.policy.features import EXCLUDED, MARK_BITS
from phrasebar.policy.kernels import candidates
from phrasebar.policy.kernels.candidates import TAG_BITS, Constraints, Workspace
from phrasebar.policy.kernels.evidence import ADVISED
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_PERSONAL_CANDIDATES, MAX_WORDS
from phrasebar.text import tokens

_FEW_PERSONAL = 2  # with more, they would crowd the model's words out of the bar
_UNMARKED, _NO_ADVICE = np.empty(0, np.int64), np.empty(0, ADVISED)
_ADVISER_NUMBERS = {name: number for number, name in enumerate(ADVISERS)}


class Decoder:
    """Not for two threads at once."""

    def __init__(self, lexicon: Lexicon, pairs: Sequence[tuple[int, int, int]] = ()) -> None:
        """`pairs` are those of a FeatureSpace."""
        model, vocabulary = lexicon.model, lexicon.vocabulary
        self._lexicon, self._ids, size = lexicon, vocabulary.ids, len(vocabulary)
        self._blocked = Cache(partial(_pack_blocked, vocabulary))
        ranges = np.array([[len(RESERVED), size], [vocabulary.first_word, size]], np.int32)
        self._open_ranges = {True: ranges[:1], False: ranges[1:]}
        punctuation = np.flatnonzero(vocabulary.offered[: vocabulary.first_word])
        self._punctuation = (punctuation << TAG_BITS | features.LEADING_PUNCTUATION).tolist()
        # Enough for any request: a word is one candidate, or splits one span per order. Pages that
        # are never reached cost no memory.
        most = (model.order + 1) * (size + 64) + MAX_PERSONAL_CANDIDATES + MOST_ADVISED
        earlier, later, number = np.array(pairs, np.int64).reshape(-1, 3).T
        self.workspace = Workspace(
            model.trie,
            _traits(model),
            ranges,
            candidates=np.empty(most, candidates.CANDIDATE),
            masses=np.empty(most),
            held=np.empty(size + 1, np.int64),
            history=np.empty(model.order + 1 + MAX_WORDS, np.int64),
            evidence=np.zeros((1 + MOST_ADVISED, len(ADVISERS))),
            pairs=later << TAG_BITS | number << MARK_BITS,
            pair_starts=np.bincount(earlier + 1, minlength=size + 1).cumsum(),
        )

    def constraints(self, query: Query) -> Constraints:
        ids, lexicon = self._ids, self._lexicon
        marked = [ids[w] << TAG_BITS | features.PASSED_OVER for w in query.passed_over if w in ids]
        if query.kept in ids:
            marked.append(ids[query.kept] << TAG_BITS | EXCLUDED)
        if query.prefix:
            ranges, _, corrections, swaps = lexicon.matcher.match(query.prefix)
            for word in corrections if query.corrects else ():
                marks = features.CORRECTION | features.SWAP * (word in swaps)
                marked.append(word << TAG_BITS | marks)
            if query.capitalised:
                marked += [
                    w << TAG_BITS | features.NAME for w in lexicon.matcher.names(query.prefix)
                ]
            if query.prefix in ids:
                marked.append(ids[query.prefix] << TAG_BITS | features.TYPED_IN_FULL)
            for word in filter(None, map(ids.get, query.used)):
                is_rare = lexicon.vocabulary.log10_unigram.item(word) < LOG10_RARE
                marked.append(word << TAG_BITS | features.USED | features.USED_RARE * is_rare)
        else:
            ranges = self._open_ranges[query.punctuates]
            marked += self._punctuation * query.punctuates
        few = query.personal <= _FEW_PERSONAL and len(query.prefix) > 1
        context = [ids.get(word, UNKNOWN_ID) for word in query.context[-lexicon.context_words :]]
        return Constraints(
            np.array(context, np.int64),
            ranges,
            np.array(marked, np.int64) if marked else _UNMARKED,
            self._blocked[tuple(query.blocked)],
            self._encode(query.advice) if query.advice else _NO_ADVICE,
            min(query.personal, MAX_PERSONAL_CANDIDATES),
            features.PERSONAL | features.PERSONAL_FEW * few,
        )

    def _encode(self, advice: Advice) -> Array:
        if len(advice) > MOST_ADVISED:
            raise ValueError(f"advice has at most {MOST_ADVISED} words")
        words = self._lexicon.encode([entry[2] for entry in advice])
        entries = zip(advice, words, strict=True)
        return np.array(
            [(_ADVISER_NUMBERS[by], at, word, score) for (by, at, _, score), word in entries],
            ADVISED,
        )


def _pack_blocked(vocabulary: Vocabulary, blocked: tuple[str, ...]) -> Array:
    return np.array(vocabulary.blocked_by(blocked), np.int64) << TAG_BITS | EXCLUDED


def padded(phrases: Sequence[Sequence[int]]) -> tuple[Array, Array]:
    """Phrases as the kernels take them: a row of words for each, and their lengths."""
    lengths = [len(phrase) for phrase in phrases]
    words = np.zeros((len(phrases), max([1, *lengths])), np.int64)
    for row, phrase in zip(words, phrases, strict=True):
        row[: len(phrase)] = phrase
    return words, np.array(lengths, np.int64)


@cached_per_object
def _traits(model: Model) -> Array:
    vocabulary = model.vocabulary
    traits = vocabulary.offered.astype(np.uint8) * candidates.OFFERED
    elided = [i for i, word in enumerate(vocabulary.words) if tokens.is_elided(word)]
    traits[[*range(len(RESERVED), vocabulary.first_word), *elided]] |= candidates.NEEDS_WORD
    for end in map(vocabulary.ids.get, vocabulary.orthography.sentence_ends):
        if end:
            restarts = model.order > 1 and step(model.trie, 1 + end, END_ID)[0] > np.log(0.5)
            traits[end] |= candidates.ENDS_SENTENCE | candidates.RESTARTS * restarts
    return traits
