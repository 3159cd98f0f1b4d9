"""exp over an array, to within rounding.

Fits spend much of their time here. numba's exp is never vectorised, and numpy's only with AVX-512.
"""

import math

import numpy as np

from phrasebar.compiled import Array, kernel

_LOWEST, _HIGHEST = -708.0, 709.0  # beyond which the result is 0, or infinite
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # k times the first is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in a float's low bits
_TAYLOR = tuple(1 / math.factorial(power) for power in range(13, -1, -1))


@kernel
def exp_in_place(values: Array) -> None:
    """exp(x) = 2^k · exp(r), where x = k · ln 2 + r and |r| ≤ ln 2 / 2."""
    for index in range(len(values)):
        x = values[index]
        shifted = np.float64(x * math.log2(math.e) + _ROUNDER)
        k = shifted - _ROUNDER
        r = x - k * _LN2_HIGH - k * _LN2_LOW
        odd, even = _TAYLOR[:2]  # two short chains run side by side
        for term in range(2, len(_TAYLOR), 2):
            odd, even = odd * (r * r) + _TAYLOR[term], even * (r * r) + _TAYLOR[term + 1]
        two_to_k = np.int64(shifted.view(np.int64) + 1023 << 52).view(np.float64)
        result = (even + r * odd) * two_to_k
        values[index] = 0.0 if x < _LOWEST else np.inf if x > _HIGHEST else result
