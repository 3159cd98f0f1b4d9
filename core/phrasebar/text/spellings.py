"""Choosing by context between two spellings of one word, such as German `essen` and `Essen`.

The draw is of words in lower case, so the choice changes no propensity.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Spelling(NamedTuple):
    """The log odds of the capital are `bias`, plus a shift for each neighbour that has one."""

    small: str
    capital: str
    bias: float
    after: dict[str, float]  # by the word before, and by the two before
    before: dict[str, float]  # by the next word


class Spellings(NamedTuple):
    words: Mapping[str, Spelling] = {}  # by their usual form
    after: Mapping[str, float] = {}  # by the word before: a shift for all of them

    def choose(self, usual: str, context: Sequence[str], following: str, shift: float) -> str:
        word, last = self.words[usual], context[-1]
        log_odds = word.bias + shift + self.after.get(last, 0) + word.before.get(following, 0)
        log_odds += word.after.get(last, 0)
        if len(context) > 1:
            log_odds += word.after.get(f"{context[-2]} {last}", 0)
        return word.capital if log_odds > 0 else word.small
