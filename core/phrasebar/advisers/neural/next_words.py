"""From a network's next token to advice on the next word, for any prefix of it."""

from typing import NamedTuple

import numpy as np

from phrasebar.advisers.neural.network import Network
from phrasebar.compiled import Array, entry_kernel
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import ParsedRequest

ADVISED_WORDS = 8


class _Shares(NamedTuple):
    """For each word, in lower case and with a capital: its first token, and its share of that."""

    tokens: Array  # as indices into `used`
    shares: Array
    used: Array


class FirstTokens:
    """A word has the probability of its first token, shared by frequency among all that have it."""

    def __init__(self, lexicon: Lexicon, network: Network) -> None:
        self._lexicon, vocabulary = lexicon, lexicon.vocabulary
        frequencies = 10.0 ** vocabulary.log10_unigram[:, None].repeat(2, axis=1)
        spellings = [
            (key, form if form != key else vocabulary.tokenizer.casing.capitalise(key))
            for key, form in zip(vocabulary.keys, vocabulary.forms, strict=True)
        ]
        self._by_lead = {}
        for lead in ("", " "):
            firsts = [(network.tokenize(lead + s) or [0])[0] for pair in spellings for s in pair]
            used, tokens = np.unique(firsts, return_inverse=True)
            totals = np.bincount(tokens, frequencies.ravel())[tokens].reshape(-1, 2)
            shares = frequencies / totals.clip(min=1e-30) * vocabulary.offered[:, None]
            self._by_lead[lead] = _Shares(
                tokens.reshape(-1, 2).astype(np.int32), shares.astype(np.float32), used
            )

    def next_words(self, logits: Array, lead: str) -> NextWords:
        """`lead` is the space before the word, if there is one."""
        shares, weights = self._by_lead[lead], np.exp(logits - logits.max())
        return NextWords(self._lexicon, shares, weights[shares.used] / weights.sum())


class NextWords:
    """The adviser for all the keystrokes of one word."""

    name = "neural"

    def __init__(self, lexicon: Lexicon, shares: _Shares, probabilities: Array) -> None:
        self._lexicon, self._shares, self._probabilities = lexicon, shares, probabilities

    def __sizeof__(self) -> int:
        return self._probabilities.nbytes

    def advise(self, request: ParsedRequest) -> list[tuple[int, str, float]]:
        vocabulary, prefix = self._lexicon.vocabulary, request.query.prefix
        if prefix:
            ranges = self._lexicon.matcher.match(prefix).ranges
        else:
            ranges = np.array([[vocabulary.first_word, len(vocabulary)]], np.int32)
        words, scores = np.empty(ADVISED_WORDS, np.int64), np.empty(ADVISED_WORDS)
        count = _likeliest(self._shares, self._probabilities, ranges, words, scores)
        best = zip(words[:count].tolist(), scores.tolist(), strict=False)
        return [(0, vocabulary.keys[word], score) for word, score in best]

    def unknown_words(self, prefix: str) -> tuple[()]:
        return ()


@entry_kernel
def _likeliest(
    shares: _Shares, probabilities: Array, ranges: Array, words: Array, scores: Array
) -> int:
    """Fill in the best words and their ln p, in order. Return how many."""
    count, floor = 0, 0.0
    for row in range(len(ranges)):
        for word in range(ranges[row, 0], ranges[row, 1]):
            probability = (
                probabilities[shares.tokens[word, 0]] * shares.shares[word, 0]
                + probabilities[shares.tokens[word, 1]] * shares.shares[word, 1]
            )
            if probability > floor:
                count = min(count + 1, len(words))
                place = count - 1
                while place and scores[place - 1] < probability:
                    words[place], scores[place] = words[place - 1], scores[place - 1]
                    place -= 1
                words[place], scores[place] = word, probability
                floor = scores[-1] if count == len(words) else 0.0
    for place in range(count):
        scores[place] = np.log(scores[place])
    return count
