"""Advice: a few words that an adviser expects, each with the log of its probability.

A word at position 0 may begin a phrase. One at position k continues the k entries before it, and
</s> there ends the phrase. The ticket stores the advice, so the trainer needs no adviser.
"""

import math
from collections.abc import Sequence

from phrasebar.errors import LogError

# Each is a feature of Eq. 3. The number is what its probabilities count for, beside the model's 1.
ADVISERS = {"neural": 2.0, "history": 1.0}
MOST_ADVISED = 64
LOWEST_SCORE = -20.0

Advised = tuple[str, int, str, float]  # the adviser, position, word and score
Advice = Sequence[Advised]


def advice_to_text(advice: Advice) -> str:
    """A line for each phrase: its adviser, then each word and its score."""
    return "".join(
        f" {word} {score:g}" if position else f"\n{adviser} {word} {score:g}"
        for adviser, position, word, score in advice
    )[1:]


def advice_from_text(text: str) -> Advice:
    advice = []
    try:
        for adviser, *rest in map(str.split, text.splitlines()):
            pairs = zip(rest[::2], map(float, rest[1::2]), strict=True)
            advice += [(adviser, position, *pair) for position, pair in enumerate(pairs)]
    except ValueError:
        advice = [("", 0, "", math.nan)]
    if len(advice) > MOST_ADVISED or not all(
        adviser in ADVISERS and LOWEST_SCORE <= score <= 0 for adviser, _, _, score in advice
    ):
        raise LogError("advice that no server gives")
    return advice
