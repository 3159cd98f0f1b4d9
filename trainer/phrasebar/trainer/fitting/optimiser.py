"""L-BFGS over a policy's weights, within their bounds."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from phrasebar.compiled import Array
from phrasebar.policy.features import FEATURES, MARK_FEATURES
from phrasebar.policy.policy import HIGHEST, LM_RANGE, LOWEST

Objective = Callable[[Array], tuple[float, Array]]


def maximise(objective: Objective, start: Array, parent: Array, l2: float, calls: int) -> Array:
    """Maximise objective − l2 · |step|², where the step is from `parent`, in `_step_basis`."""
    basis = _step_basis(parent)

    def loss(step: Array) -> tuple[float, Array]:
        wanted = parent + basis @ step
        weights = wanted.clip(LOWEST, HIGHEST)
        value, gradient = objective(weights)
        gradient = gradient * (np.abs(wanted - weights) < 1e-9) @ basis
        return float(l2 * step @ step) - value, 2 * l2 * step - gradient

    sharpening = tuple((limit - parent[0]) / basis[0, 0] for limit in LM_RANGE)
    result = minimize(
        loss,
        np.linalg.solve(basis, start - parent),
        jac=True,
        method="L-BFGS-B",
        bounds=[sharpening, *[(None, None)] * (len(parent) - 1)],
        options={"maxfun": calls, "ftol": 1e-6},
    )
    return np.asarray((parent + basis @ result.x).clip(LOWEST, HIGHEST))


def _step_basis(weights: Array) -> Array:
    """Directions in which a step of 1 changes a policy about equally, at any temperature.

    The first scales every weight, which sharpens the policy and keeps its preferences.
    Marks touch few words, so they take longer steps.
    """
    basis: Array = np.diag(np.where(np.isin(FEATURES, MARK_FEATURES), 5.0, 1.0)) * weights[0] / 2
    basis[:, 0] = weights
    return basis
