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

    The weights of words and pairs move together: `words` come in, and the parent's go out.
    """
    basis, dense = _step_basis(parent, words), len(FEATURES)
    lowest, highest = (
        np.pad(bounds, (0, len(parent) - dense), constant_values=limit)
        for bounds, limit in zip((LOWEST, HIGHEST), WEIGHT_RANGE, strict=True)
    )

    def loss(step: Array) -> tuple[float, Array]:
        wanted = parent + basis @ step
        weights = wanted.clip(lowest, highest)
        value, gradient = objective(weights)
        gradient = gradient * (np.abs(wanted - weights) < 1e-9) @ basis
        return float(l2 * step @ step) - value, 2 * l2 * step - gradient

    sharpening = tuple((limit - parent[0]) / basis[0, 0] for limit in LM_RANGE)
    result = minimize(
        loss,
        np.linalg.lstsq(basis, start - parent)[0],
        jac=True,
        method="L-BFGS-B",
        # Words never move against their evidence, which would raise those that lack it.
        bounds=[sharpening, *[(None, None)] * (dense - 1), (0, None), (0, 1)],
        options={"maxfun": calls, "ftol": 1e-6},
    )
    return np.asarray((parent + basis @ result.x).clip(lowest, highest))


def _step_basis(weights: Array, words: Array | None) -> Array:
    """Directions in which a step of 1 changes a policy about equally, at any temperature.

    The first scales every weight, which sharpens the policy and keeps its preferences.
    Marks touch few words, so they take longer steps.
    """
    dense = len(FEATURES)
    basis = np.zeros((len(weights), dense + 2))
    basis[:dense, :dense] = (
        np.diag(np.where(np.isin(FEATURES, MARK_FEATURES), 5.0, 1.0)) * weights[0] / 2
    )
    basis[:, 0] = weights
    if words is not None:
        basis[dense:, -2], basis[dense:, -1] = words, -weights[dense:]
    return basis
