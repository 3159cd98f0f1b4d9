"""L-BFGS over a policy's weights, within their bounds."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from phrasebar.compiled import Array
from phrasebar.policy.features import FEATURES, MARK_FEATURES
from phrasebar.policy.policy import HIGHEST, LM_RANGE, LOWEST, WEIGHT_RANGE

Objective = Callable[[Array], tuple[float, Array]]


def maximise(
    objective: Objective,
    start: Array,
    parent: Array,
    l2: float,
    calls: int,
    words: Array | None = None,
) -> Array:
    """Maximise objective − l2 · |step|², where the step is from `parent`, in `_step_basis`.

    The weights of words and pairs move together, from the parent's to `words` at the most. Those
    were estimated on the bars that the objective sees, so it would always ask for more of them.
    """
    basis, dense = _step_basis(parent, words), len(FEATURES)
    lowest, highest = (
        np.pad(bounds, (0, len(parent) - dense), constant_values=limit)
        for bounds, limit in zip((LOWEST, HIGHEST), WEIGHT_RANGE, strict=True)
    )

    def wanted_at(step: Array) -> Array:
        """Sharpening scales the new weights of words too."""
        return np.asarray(parent + basis @ step + step[0] * step[-1] * basis[:, -1])

    def loss(step: Array) -> tuple[float, Array]:
        wanted = wanted_at(step)
        weights = wanted.clip(lowest, highest)
        value, gradient = objective(weights)
        gradient = gradient * (np.abs(wanted - weights) < 1e-9) @ basis
        gradient[[0, -1]] += gradient[-1] * step[[-1, 0]]
        return float(l2 * step @ step) - value, 2 * l2 * step - gradient

    first = np.linalg.lstsq(basis, start - parent)[0]
    first[-1] /= 1 + first[0]
    sharpening = tuple((limit - parent[0]) / basis[0, 0] for limit in LM_RANGE)
    result = minimize(
        loss,
        first,
        jac=True,
        method="L-BFGS-B",
        bounds=[sharpening, *[(None, None)] * (dense - 1), (0, 1)],
        options={"maxfun": calls, "ftol": 1e-6},
    )
    return np.asarray(wanted_at(result.x).clip(lowest, highest))


def _step_basis(weights: Array, words: Array | None) -> Array:
    """Directions in which a step of 1 changes a policy about equally, at any temperature.

    The first scales every weight, which sharpens the policy and keeps its preferences.
    Marks touch few words, so they take longer steps.
    """
    dense = len(FEATURES)
    basis = np.zeros((len(weights), dense + 1))
    basis[:dense, :dense] = (
        np.diag(np.where(np.isin(FEATURES, MARK_FEATURES), 5.0, 1.0)) * weights[0] / 2
    )
    basis[:, 0] = weights
    if words is not None:
        basis[dense:, -1] = words - weights[dense:]
    return basis
