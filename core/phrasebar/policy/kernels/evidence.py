"""What advice says of the next word, as features of Eq. 3."""

import math

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.policy.advice import ADVISERS

ADVISED = np.dtype([("adviser", "i4"), ("position", "i4"), ("word", "i4"), ("score", "f4")])
ANY_WORD = 1 << 31
_TRUST = tuple(ADVISERS.values())
_LARGEST = 16.0  # keeps exp(weight · feature) finite


@kernel
def applies(advice: Array, entry: int, phrase: Array) -> bool:
    """Whether an entry is about the word after `phrase`."""
    if advice[entry]["position"] != len(phrase):
        return False
    for index in range(len(phrase)):
        if advice[entry - len(phrase) + index]["word"] != phrase[index]:
            return False
    return True


@kernel
def fill_evidence(advice: Array, entry: int, log_base: float, row: Array) -> None:
    """An adviser's feature is ln(1 + trust · its p / the p so far), which begins as the model's.

    So with each adviser's weight equal to `lm`, a word goes by a mixture of them all.
    """
    log_so_far = log_base
    for feature in row:
        log_so_far += feature
    adviser, score = advice[entry]["adviser"], advice[entry]["score"]
    row[adviser] = min(math.log1p(_TRUST[adviser] * math.exp(score - log_so_far)), _LARGEST)


@kernel
def best_score(advice: Array, phrase: Array, word: int) -> float:
    """The highest ln p that an adviser gives to `word` after `phrase`."""
    best = -np.inf
    for entry in range(len(advice)):
        if (word == ANY_WORD or advice[entry]["word"] == word) and applies(advice, entry, phrase):
            best = max(best, advice[entry]["score"])
    return best
