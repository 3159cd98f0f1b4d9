"""A multinomial logit with automatic relevance determination.

Each choice takes one of its rows, or none. Every coefficient has a Gaussian prior of its own
width, which the data set by MacKay's rule. So strong effects are learned at full size, and
coefficients with no evidence stay at their prior.
"""

from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from phrasebar.compiled import Array

_ROUNDS = 12
_PRECISIONS = (0.02, 1e6)
_FIRST_PRECISION = 0.5
_LEAST_Z_SQUARED = 2.0  # of a coefficient that leaves its prior
_HALVINGS = 8
_CHUNK = 1 << 13  # rows at a time, so that the temporaries stay in the processor's cache


class Choices(NamedTuple):
    """An entry for each row. The rows of one choice are adjacent."""

    design: Array
    choice: Array  # numbered from 0
    taken: Array
    row_weight: Array  # the weight of its choice


def fit_logit(choices: Choices, prior: Array) -> Array:
    """Damped Newton steps, with the priors' widths revised after each."""
    shift, precision = np.zeros(len(prior)), np.full(len(prior), _FIRST_PRECISION)
    nll, chances = _predict(choices, prior)
    for round_ in range(_ROUNDS):
        errors = (choices.row_weight * (chances - choices.taken)).astype(np.float32)
        covariance = np.linalg.inv(_hessian(choices, chances) + np.diag(precision))
        step = -covariance @ (errors @ choices.design + precision * shift)
        before = nll + precision @ shift**2 / 2
        for _ in range(_HALVINGS):
            nll, chances = _predict(choices, prior + shift + step)
            if nll + precision @ (shift + step) ** 2 / 2 <= before:
                break
            step /= 2
        shift += step
        if round_ >= _ROUNDS // 4:
            determined = 1 - precision * covariance.diagonal()
            precision = (_LEAST_Z_SQUARED * determined / (shift**2 + 1e-12)).clip(*_PRECISIONS)
    return np.asarray(prior + shift)


def _predict(choices: Choices, coefficients: Array) -> tuple[float, Array]:
    """−ln of the likelihood, and each row's chance: exp(u) / (1 + Σ exp(u) over its choice)."""
    utility = (choices.design @ coefficients.astype(np.float32)).astype(float).clip(max=50)
    weight = np.exp(utility)
    total = 1 + np.bincount(choices.choice, weight)[choices.choice]
    leads = np.diff(choices.choice, prepend=-1)
    nll = choices.row_weight @ (leads * np.log(total) - choices.taken * utility)
    return float(nll), weight / total


def _hessian(choices: Choices, chances: Array) -> Array:
    """Σ over choices of the covariance of the row taken, where taking none is a row of zeros."""
    hessian = np.zeros((choices.design.shape[1],) * 2)
    edges = np.searchsorted(choices.choice, choices.choice[::_CHUNK])
    for rows in starmap(slice, pairwise([*edges, None])):
        roots, choice = np.sqrt(chances[rows], dtype=np.float32), choices.choice[rows]
        scale = roots * np.sqrt(choices.row_weight[rows], dtype=np.float32)
        scaled = choices.design[rows] * scale[:, None]
        means = csr_array((roots, (choice - choice[0], np.arange(len(choice))))) @ scaled
        hessian += scaled.T @ scaled - means.T @ means
    return hessian
