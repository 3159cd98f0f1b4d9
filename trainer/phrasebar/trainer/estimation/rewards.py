"""What each word would be worth if accepted, given the prefix typed before it."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.policy.lexicon import PERSONAL_MARK, Lexicon
from phrasebar.text.tokens import OFFERED_PUNCTUATION

Reward = Callable[[Lexicon, pa.Array, pa.Array], Array]


def word_accepted(lexicon: Lexicon, words: pa.Array, prefixes: pa.Array) -> Array:
    """1; or for a completion, the share of the vocabulary with that prefix (footnote 4)."""
    distinct = prefixes.dictionary_encode()
    shares = [
        lexicon.matcher.match(prefix).completions / len(lexicon.vocabulary) if prefix else 1.0
        for prefix in distinct.dictionary.to_pylist()
    ]
    return np.take(shares, np.asarray(distinct.indices))


def letters_saved(lexicon: Lexicon, words: pa.Array, prefixes: pa.Array) -> Array:
    """The letters not typed. The tap stands in for the space."""
    left = np.asarray(pc.utf8_length(words)) - np.asarray(pc.utf8_length(prefixes))
    left = np.where(pc.starts_with(words, PERSONAL_MARK), 1, left)  # its length is not stored
    return np.where(pc.is_in(words, pa.array(OFFERED_PUNCTUATION)), 0.0, left.clip(min=0))


def keystrokes_saved(lexicon: Lexicon, words: pa.Array, prefixes: pa.Array) -> Array:
    """The letters not typed, less those that the next bar would have saved anyway.

    A likely word that is missing now is usually offered one letter later, so a tap gains one
    keystroke however long the word. Crediting every letter instead teaches a policy to hold
    short words back, which costs keystrokes overall.
    """
    return letters_saved(lexicon, words, prefixes).clip(max=1)


REWARDS: dict[str, Reward] = {
    "words": word_accepted,
    "keystrokes": keystrokes_saved,
    "letters": letters_saved,
}
