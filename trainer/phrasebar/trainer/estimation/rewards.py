"""What each word would be worth if accepted, given the prefix typed before it."""

import functools
import math
import pkgutil
import runpy
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.errors import ConfigError
from phrasebar.policy.lexicon import PERSONAL_MARK, PERSONAL_WORD, Lexicon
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


def load_reward(name: str, asked_for: str | None) -> Reward:
    """A built-in reward, or the operator's own `file.py:function` or `module:function`.

    A policy only names its reward. Code runs only if the command line asked for it, or whoever
    could write to Redis could run anything here.
    """
    if name in REWARDS:
        return REWARDS[name]
    place, _, function_name = name.rpartition(":")
    if name != asked_for:
        raise ConfigError(f"the policy's reward is your own function: pass --reward {name}")
    try:
        is_file = place.endswith(".py")
        function = runpy.run_path(place)[function_name] if is_file else pkgutil.resolve_name(name)
    except Exception as error:
        raise ConfigError(f"cannot load the reward {name}: {error!r}") from error

    @functools.cache
    def worth(word: str, typed: str) -> float:
        try:
            value = float(
                function(PERSONAL_WORD if word.startswith(PERSONAL_MARK) else word, typed)
            )
        except Exception as error:  # its message could quote what a writer typed
            raise ConfigError(f"the reward {name} raised {type(error).__name__}") from error
        if not 0 <= value < math.inf:
            raise ConfigError(f"the reward {name} gave {value}, and must give a number from 0 up")
        return value

    return lambda _, words, prefixes: np.fromiter(
        map(worth, words.to_pylist(), prefixes.to_pylist(), strict=True), float
    )


def unit_of(reward: str) -> str:
    """What a reward counts."""
    units = {"words": "words accepted", "keystrokes": "useful taps", "letters": "letters saved"}
    return units.get(reward, reward.rpartition(":")[2])
