"""When to suggest, and how much: each drawn phrase is cut to the length of least predicted cost.

A bar whose phrases are all cut to nothing is a wait. The features come from the base model and the
advice, never from the weights, so a change of weights leaves the timing of any given bar alone.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.features import TIMING_FEATURES
from phrasebar.policy.kernels.decoder import Decoder, padded
from phrasebar.policy.kernels.timing_features import ROW, base_tables, fill_features
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import LENGTHS


class Choice(NamedTuple):
    shown: list[int]
    probability: float
    explored_phrase: int | None


class TimingFeatures:
    def __init__(self, lexicon: Lexicon) -> None:
        self._decoder, self._model = Decoder(lexicon), base_tables(lexicon)
        self.of(Query(["."]), [], False)  # compile now, and not in a request

    def of(self, query: Query, phrases: Sequence[Sequence[int]], after_accepting: bool) -> Array:
        """A row for each phrase, in the order of TIMING_FEATURES."""
        decoder, rows = self._decoder, np.zeros((len(phrases), len(TIMING_FEATURES)))
        constraints, named = decoder.constraints(query), rows.view(ROW).ravel()
        situation = (len(query.prefix), int(after_accepting), len(query.passed_over))
        fill_features(
            decoder.workspace, self._model, constraints, padded(phrases), situation, named
        )
        return rows


def best_lengths(features: Array, costs: Array, lengths: Sequence[int]) -> list[int]:
    actions = features.dot(costs.T).argmin(axis=1).tolist()
    return [min(LENGTHS[action], length) for action, length in zip(actions, lengths, strict=True)]


def choose(
    best: list[int], lengths: Sequence[int], exploration: float, random: np.random.Generator
) -> Choice:
    """ε-greedy: with probability `exploration`, one random phrase gets a random length."""
    shown, phrase = best, None
    if best and random.random() < exploration:
        phrase, action = divmod(int(random.integers(len(best) * len(LENGTHS))), len(LENGTHS))
        shown = best.copy()
        shown[phrase] = min(LENGTHS[action], lengths[phrase])
    return Choice(shown, probability(shown, best, lengths, exploration), phrase)


def probability(
    shown: Sequence[int], best: Sequence[int], lengths: Sequence[int], exploration: float
) -> float:
    """The chance that `choose` gives `shown`."""
    changed = [phrase for phrase in range(len(best)) if shown[phrase] != best[phrase]]
    if len(changed) > 1:
        return 0.0
    ways = sum([_ways(shown[phrase], lengths[phrase]) for phrase in changed or range(len(best))])
    return (1 - exploration) * (not changed) + exploration * ways / (len(best) * len(LENGTHS) or 1)


@lru_cache(maxsize=256)
def _ways(shown: int, length: int) -> int:
    return sum(min(option, length) == shown for option in LENGTHS)
