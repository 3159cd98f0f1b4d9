"""Sums over ranges of an array, without subtraction.

A difference of running sums loses a rare prefix, or whatever a near-certain word leaves, to
cancellation. This is an eight-way tree in one array: node i is the sum of nodes 8i to 8i + 7,
and the values are its leaves. Any range is a few dozen nodes, which are only ever added.
"""

import numpy as np

from phrasebar.compiled import Array, kernel


def empty_tree(size: int) -> tuple[Array, Array]:
    """A tree of zeros, and the view of it that holds the `size` values."""
    first_leaf = size // 7 + 1
    tree = np.zeros(8 * first_leaf)
    return tree, tree[first_leaf : first_leaf + size]


@kernel
def sum_up(tree: Array) -> None:
    """Fill the inner nodes from the values."""
    for node in range(len(tree) // 8 - 1, 0, -1):
        total = 0.0
        for below in range(8 * node, 8 * node + 8):
            total += tree[below]
        tree[node] = total


@kernel
def _peel(low: int, high: int) -> tuple[int, int, int, int]:
    """Split off a run of nodes; return it, and what remains of the range `low:high`."""
    if high - low <= 8:
        return low, high, 0, 0
    if low & 7:
        return low, (low | 7) + 1, (low | 7) + 1, high
    return high & ~7, high, low >> 3, high >> 3


@kernel
def range_sum(tree: Array, low: int, high: int) -> float:
    """Σ values[low:high]."""
    low, high = low + len(tree) // 8, high + len(tree) // 8
    total = 0.0
    while low < high:
        start, stop, low, high = _peel(low, high)
        for node in range(start, stop):
            total += tree[node]
    return total


@kernel
def pass_over(tree: Array, start: int, stop: int, mass: float, last: int) -> tuple[int, float]:
    """Spend `mass` along nodes. Return the last positive one, and what is left (< 0: in it)."""
    for node in range(start, stop):
        if tree[node] > 0:
            last, mass = node, mass - tree[node]
            if mass < 0:
                break
    return last, mass


@kernel
def find(tree: Array, low: int, high: int, mass: float) -> int:
    """The index in `low:high` that owns the point `mass` of the range's sum, which is positive."""
    first_leaf = len(tree) // 8
    low, high, node = low + first_leaf, high + first_leaf, low + first_leaf
    while low < high and mass >= 0:
        start, stop, low, high = _peel(low, high)
        node, mass = pass_over(tree, start, stop, mass, node)
    while node < first_leaf:
        node, mass = pass_over(tree, 8 * node, 8 * node + 8, mass + tree[node], 8 * node)
    return node - first_leaf


@kernel
def range_add(tree: Array, low: int, high: int, amount: float) -> None:
    """The transpose of `range_sum`. The amount reaches the values through `push_down`."""
    low, high = low + len(tree) // 8, high + len(tree) // 8
    while low < high:
        start, stop, low, high = _peel(low, high)
        for node in range(start, stop):
            tree[node] += amount


@kernel
def push_down(tree: Array) -> None:
    """The transpose of `sum_up`."""
    for node in range(8, len(tree)):
        tree[node] += tree[node >> 3]
