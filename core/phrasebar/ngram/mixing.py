"""Linear interpolation of models, stored as one backoff model.

An n-gram that any of the models has gets Σ λᵢ · pᵢ(w|h), and the rest back off.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from phrasebar.compiled import Array
from phrasebar.errors import CorpusError
from phrasebar.ngram.model import Model, save_model
from phrasebar.ngram.trie import ROOT, Level, assemble, parents, score_sequence, step_each
from phrasebar.ngram.vocabulary import END_ID, START_ID, UNKNOWN_ID, sort_words
from phrasebar.text.spellings import Spellings

_MOST_TUNING_LINES = 20_000
_EM_ROUNDS, _BACKOFF_ROUNDS = 200, 8
_TINY = 1e-9


def tune_weights(models: Sequence[Model], lines: Iterable[str]) -> Array:
    """The λ under which the text is likeliest, by expectation maximisation."""
    texts = list(itertools.islice(lines, _MOST_TUNING_LINES))
    probs = np.array([[p for text in texts for p in _probs(model, text)] for model in models]).T
    probs = probs[probs.any(axis=1)] if texts else probs
    if len(probs) <= len(texts):
        raise CorpusError("the text to tune on has no words that the models know")
    weights = np.full(len(models), 1 / len(models))
    for _ in range(_EM_ROUNDS):
        weights *= (probs / (probs @ weights)[:, None]).mean(axis=0)
    return np.asarray(weights)


def mix_models(models: Sequence[Model], weights: Array, path: Path) -> None:
    """A word that any of the models blocks stays blocked."""
    vocabularies = [model.vocabulary for model in models]
    lightest_first = [vocabularies[index].orthography for index in weights.argsort()]
    orthography = lightest_first[-1]
    words = sort_words((word for own in vocabularies for word in own.words), orthography.tokenizer)
    uses = (
        (weight * 10**log10, word, part, number)
        for part, (weight, own) in enumerate(zip(weights, vocabularies, strict=True))
        for number, (log10, word) in enumerate(
            zip(own.log10_unigram.tolist(), own.words, strict=True)
        )
    )
    # A word is written as in the model that uses it most, which comes last.
    source = {word: (part, number) for _, word, part, number in sorted(uses)}
    sources = [(vocabularies[part], number) for part, number in map(source.__getitem__, words)]
    spelt = ((own.forms[number], own.orthography.spellings.words) for own, number in sources)
    spellings = Spellings(
        {form: theirs[form] for form, theirs in spelt if form in theirs},
        {word: shift for own in lightest_first for word, shift in own.spellings.after.items()},
    )
    save_model(
        path,
        assemble(_mix_levels(models, weights, words)),
        words,
        [own.forms[number] for own, number in sources],
        frozenset().union(*(own.blocklist for own in vocabularies)),
        orthography._replace(
            sentence_ends=frozenset().union(*(own.sentence_ends for own in lightest_first)),
            abbreviations=frozenset().union(*(own.abbreviations for own in lightest_first)),
            spellings=spellings,
        ),
        np.array([own.english[number] for own, number in sources]),
    )


def _probs(model: Model, text: str) -> Array:
    """Of each word and the line's end. A word that the model lacks has none."""
    ids, words = model.vocabulary.ids, model.vocabulary.tokenizer.tokenize(text)
    read = (ids[word if word in ids else model.vocabulary.stand_in(word)] for word in words)
    sequence = np.array([START_ID, *read, END_ID], np.int32)
    score_sequence(model.trie, sequence, log_probs := np.empty(len(sequence)))
    return np.asarray(np.exp(log_probs[1:]) * [*(word in ids for word in words), True])


class _Component:
    """One model, as the mixture's n-grams are made an order at a time."""

    def __init__(self, model: Model, ids: dict[str, int]) -> None:
        self._trie, self._size = model.trie, len(ids)
        self._mixed_id = np.array([ids[word] for word in model.vocabulary.words])
        self._own_id = np.full(len(ids), -1)
        self._own_id[self._mixed_id] = np.arange(len(self._mixed_id))
        self._orders: Iterator[tuple[int, int]] = itertools.pairwise(np.cumsum([1, *model.counts]))
        self._index = np.zeros(len(model.trie.word), np.int64)  # of each node, in its mixed order
        self._states = np.array([ROOT])  # after each mixed n-gram of the last order

    def next_keys(self) -> Array:
        """Its n-grams of the next order, each as mixed parent × vocabulary size + word."""
        self._nodes = nodes = np.arange(*next(self._orders, (0, 0)))
        last_words = self._mixed_id[self._trie.word[nodes]]
        self._keys: Array = self._index[parents(self._trie, nodes)] * self._size + last_words
        return np.asarray(self._keys)

    def probs(self, mixed_keys: Array) -> Array:
        self._index[self._nodes] = np.searchsorted(mixed_keys, self._keys)
        parent, word = np.divmod(mixed_keys, self._size)
        own, self._states, log_probs = self._own_id[word], self._states[parent], np.empty(len(word))
        step_each(self._trie, self._states, np.where(own < 0, UNKNOWN_ID, own), log_probs)
        return np.asarray(np.exp(log_probs) * (own >= 0))


def _mix_levels(models: Sequence[Model], weights: Array, words: list[str]) -> list[Level]:
    ids = {word: word_id for word_id, word in enumerate(words)}
    components, levels = [_Component(model, ids) for model in models], list[Level]()
    shorter = np.zeros(0, np.int64)
    while len(keys := np.unique(np.concatenate([part.next_keys() for part in components]))):
        prob = weights @ [part.probs(keys) for part in components]
        parent, word = np.divmod(keys, len(words))
        suffix = np.zeros_like(parent)
        if levels:
            below = levels[-1]
            suffix = np.searchsorted(shorter, below.suffix[parent] * len(words) + word)
            lower = 10 ** below.log10_prob[suffix].astype(float)
            backoff = _backoffs(parent, prob, lower, len(shorter))
            below.log10_backoff[:] = np.log10(backoff)
            prob = np.maximum(prob, backoff[parent] * lower * (1 + 1e-5))  # clear of rounding
        log10_prob = np.log10(prob.clip(min=1e-99)).astype(np.float32)
        levels.append(Level(parent, suffix, word, log10_prob, np.zeros_like(log10_prob)))
        shorter = keys
    return levels


def _backoffs(parent: Array, prob: Array, lower: Array, contexts: int) -> Array:
    """Solve Σ max(p, backoff · lower) = 1 over the vocabulary, with p = 0 for unlisted words.

    Without the max, some n-grams would be less likely than backing off, and slow to draw from.
    """
    above = np.ones(len(prob), bool)
    for _ in range(_BACKOFF_ROUNDS):
        left, room = (1 - np.bincount(parent, p * above, contexts) for p in (prob, lower))
        backoff = left.clip(min=_TINY) / room.clip(min=_TINY)
        above = prob > backoff[parent] * lower
    return np.asarray(backoff)
