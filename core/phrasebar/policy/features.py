"""The features of Eq. 3, and the names of the timing policy's.

`lm` is the base model's log probability, and kernels/evidence.py gives each adviser's feature.
The other features of Eq. 3 lie in [0, 1].
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from phrasebar.cache import cached_per_object
from phrasebar.compiled import Array
from phrasebar.ngram.english.tags import TAGS
from phrasebar.ngram.vocabulary import UNKNOWN_ID, Vocabulary
from phrasebar.policy.advice import ADVISERS

LONG_WORD_LETTERS = 6


def letters(vocabulary: Vocabulary) -> Array:
    return np.array([len(w) if w.isalpha() else sum(map(str.isalpha, w)) for w in vocabulary.words])


def _has_tag(tag: str, vocabulary: Vocabulary) -> ArrayLike:
    return np.equal(vocabulary.tags, TAGS.index(tag))


# To add a word feature, add a line here.
WORD_FEATURES: dict[str, Callable[[Vocabulary], ArrayLike]] = {
    "long_word": lambda vocabulary: letters(vocabulary) >= LONG_WORD_LETTERS,
    "short_word": lambda vocabulary: np.isin(letters(vocabulary), (1, 2)),
    "rarity": lambda vocabulary: np.clip(-vocabulary.log10_unigram / 6, 0, 1),
    **{f"pos:{tag}": partial(_has_tag, tag) for tag in TAGS},
}

# A request can mark candidates for the first word. Each mark but the last is a feature.
MARK_FEATURES = (
    "passed_over",
    "used",
    "used_rare",
    "typed_in_full",
    "personal",
    "correction",
    "personal_few",
    "leading_punctuation",
    "name",
    "swap",
)
MARK_BITS = len(MARK_FEATURES) + 1
_MARKS = [1 << bit for bit in range(MARK_BITS)]
PASSED_OVER, USED, USED_RARE, TYPED_IN_FULL, PERSONAL, CORRECTION, *_ = _MARKS
*_, PERSONAL_FEW, LEADING_PUNCTUATION, NAME, SWAP, EXCLUDED = _MARKS
# Row m holds the features of a word whose marks are m.
MARK_MATRIX = np.sign(np.arange(1 << MARK_BITS)[:, None] & _MARKS[:-1]).astype(float)

FEATURES = ("lm", *WORD_FEATURES, *MARK_FEATURES, *ADVISERS)
# The opinion of the base model and the advisers; a word passed over is hardly the one being typed.
_BASE = dict.fromkeys(("lm", *ADVISERS), 1.0) | {"passed_over": -6.0}
BASE_WEIGHTS = np.array([_BASE.get(name, 0.0) for name in FEATURES])

# kernels/timing_features.py has the formula of each.
TIMING_FEATURES = (
    "constant",
    "prefix_length",
    "after_accepting",
    "passed_over",
    "confidence",
    "root_confidence",
    "confidence*letters_left",
    "confidence*rarity",
    "confidence*no_prefix",
    "confidence*one_letter",
    "confidence*after_accepting",
    "confidence*used",
    "reach:2",
    "reach:3",
    "reach:4",
    "reach:5+",
    "reach:2*letters",
    "reach:3+*letters",
)


@cached_per_object
def word_matrix(vocabulary: Vocabulary) -> Array:
    """A row of word features for each word."""
    matrix = np.array([feature(vocabulary) for feature in WORD_FEATURES.values()], float).T
    matrix[UNKNOWN_ID] = 0  # it stands in for personal words, which have no features
    return matrix
