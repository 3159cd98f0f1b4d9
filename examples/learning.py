"""What the examples share for training."""

from collections.abc import Iterator, Sequence

import numpy as np

from examples.terminal import progress
from phrasebar.compiled import Array, allocating_kernel


def in_batches[Item](
    examples: Sequence[Item], count: int, random: np.random.Generator, name: str, passes: int = 1
) -> Iterator[list[Item]]:
    """`count` batches in all. Each pass is in a new order."""
    order = np.concatenate([random.permutation(len(examples)) for _ in range(passes)])
    for batch in progress(np.array_split(order, count), name):
        yield [examples[index] for index in batch]


@allocating_kernel
def products(values: Array) -> Array:
    """Each pair of values multiplied, so that a linear classifier can draw curved boundaries."""
    return np.array([values[i] * values[j] for i in range(len(values)) for j in range(i + 1)])
