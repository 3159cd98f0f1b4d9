"""An online cost-sensitive classifier for hashed features.

It minimises Σ 2 (c_b − c_a) · sigmoid(s_a − s_b) over the pairs of actions where a costs less
than b, by AdaGrad. That is the regret of a soft choice between them. Its gradient is linear in the
costs, so noise from roll-outs or a bandit averages out, where a logistic loss would shrink margins.
"""

import math
from collections.abc import Sequence

import numpy as np

from phrasebar.compiled import Array, allocating_kernel, kernel
from phrasebar.trainer.search.task import Chooser, Task

_NEGLIGIBLE = 1e-3  # a gradient that is not worth the writes


class HashedClassifier:
    """Features are 64-bit hashes, as many in every state. A fit is one pass over what is new."""

    def __init__(
        self, actions: int, random: np.random.Generator, bits: int = 20, rate: float = 0.1
    ) -> None:
        self.actions, self.rate, self._random = actions, rate, random
        self.weights = np.zeros((1 << bits, actions), np.float32)
        self._squares = np.ones_like(self.weights)  # of each weight's gradients, summed
        self._pending: list[tuple[Array, Array]] = []

    def add(self, features: Array, costs: Array) -> None:
        if features.dtype != np.int64 or costs.shape != (len(features), self.actions):
            raise ValueError(f"each row needs 64-bit hashes and {self.actions} costs")
        self._pending.append((features, costs))

    def fit(self) -> None:
        if self._pending:
            features, costs = map(np.concatenate, zip(*self._pending, strict=True))
            order = self._random.permutation(len(costs))
            _descend(self.weights, self._squares, features[order], costs[order], self.rate)
            self._pending.clear()

    def predict(self, features: Array, allowed: Sequence[int]) -> int:
        return min(allowed, key=_scores(self.weights, features).tolist().__getitem__)

    def chooser[State](self, task: Task[State]) -> Chooser[State]:
        return lambda state: self.predict(task.features(state), task.actions(state))


@kernel
def score(weights: Array, features: Array, action: int) -> float:
    """The classifier chooses the action for which this is least."""
    total = 0.0
    for feature in features:
        total += weights[feature & (len(weights) - 1), action]
    return total


@allocating_kernel
def _scores(weights: Array, features: Array) -> Array:
    scores = np.empty(weights.shape[1])
    for action in range(len(scores)):
        scores[action] = score(weights, features, action)
    return scores


@allocating_kernel
def _descend(weights: Array, squares: Array, features: Array, costs: Array, rate: float) -> None:
    for row in range(len(costs)):
        scores, gradient = _scores(weights, features[row]), np.zeros(weights.shape[1])
        for a in range(len(scores)):
            for b in range(len(scores)):
                regret = costs[row, b] - costs[row, a]
                if regret > 0:  # never, with a NaN
                    slope = regret / (1 + math.cosh(scores[b] - scores[a]))
                    gradient[a] += slope
                    gradient[b] -= slope
        for action, slope in enumerate(gradient):
            if abs(slope) > _NEGLIGIBLE:
                for feature in features[row]:
                    slot = feature & (len(weights) - 1)
                    squares[slot, action] += slope * slope
                    weights[slot, action] -= rate * slope / math.sqrt(squares[slot, action])
