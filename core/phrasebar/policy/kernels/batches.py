"""Many bars in flat arrays, so that a kernel goes through them with no Python in between."""

import itertools
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, kernel
from phrasebar.policy.kernels.candidates import Constraints

_CHUNK = 4096


class Queries(NamedTuple):
    """The arrays of many Constraints, end to end."""

    context: Array
    ranges: Array
    marked: Array
    blocked: Array
    advice: Array
    places: Array  # per query: the start and stop in each of these, then its two numbers

    def take(self, rows: Array) -> Queries:
        return self._replace(places=self.places[rows])


class Phrases(NamedTuple):
    words: Array  # a row for each phrase
    lengths: Array
    counts: Array  # per bar


def pack(constraints: Iterable[Constraints]) -> Queries:
    """There must be at least one."""
    chunks, sizes = [], []
    for chunk in itertools.batched(constraints, _CHUNK, strict=False):
        *arrays, personal, marks = zip(*chunk, strict=True)
        chunks.append([_joined(column) for column in arrays])
        sizes.append([*(list(map(len, column)) for column in arrays), personal, marks])
    *lengths, personal, marks = np.concatenate(sizes, axis=1)
    places = [(length.cumsum() - length, length.cumsum()) for length in lengths]
    joined = map(np.concatenate, zip(*chunks, strict=True))
    return Queries._make(
        [*joined, np.stack([*places, (personal, marks)]).transpose(2, 0, 1).copy()]
    )


def _joined(arrays: tuple[Array, ...]) -> Array:
    """Quicker than np.concatenate, which compares the types of every one."""
    return np.frombuffer(
        b"".join([a.tobytes() for a in arrays if len(a)]), arrays[0].dtype
    ).reshape(-1, *arrays[0].shape[1:])


@kernel
def unpack(queries: Queries, row: int) -> Constraints:
    at = queries.places[row]
    return Constraints(
        queries.context[at[0, 0] : at[0, 1]],
        queries.ranges[at[1, 0] : at[1, 1]],
        queries.marked[at[2, 0] : at[2, 1]],
        queries.blocked[at[3, 0] : at[3, 1]],
        queries.advice[at[4, 0] : at[4, 1]],
        at[5, 0],
        at[5, 1],
    )
