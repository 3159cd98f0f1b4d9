"""Causal attention over keys and values that lie anywhere in one pool, a slot for each token."""

import math
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array, approximate_kernel, kernel

_LEVELS = 32767


class Pool(NamedTuple):
    """One layer's keys and values, in 16 bits. The key heads come before the value heads."""

    levels: Array  # by head, slot and dimension
    steps: Array  # by head and slot


class Batch(NamedTuple):
    """A row for each token to be read."""

    slots: Array  # of the tokens of all the texts, end to end
    starts: Array  # per row: where its text begins in `slots`
    positions: Array  # per row: its place in its text


@approximate_kernel
def attend(batch: Batch, joined: Array, turns: Array, pool: Pool, attended: Array) -> None:
    """softmax(q · K / √d) · V, after storing each row's own key and value.

    `joined` has each row's queries, keys and values, by head. `turns` has each position's cosines
    and sines.
    """
    heads, size, key_heads = attended.shape[1], attended.shape[2], len(pool.levels) // 2
    for row, position in enumerate(batch.positions):
        slot = batch.slots[batch.starts[row] + position]
        for head in range(heads + key_heads):
            _rotate(joined[row, head], turns[position])
        for head in range(2 * key_heads):
            pool.steps[head, slot] = _quantise(joined[row, heads + head], pool.levels[head, slot])

    weights = np.empty(len(turns), np.float32)
    scale = np.float32(1 / math.sqrt(size))
    for head in range(heads):  # outermost, so that a text's keys stay in the processor's cache
        key_head = head * key_heads // heads
        keys, key_steps = pool.levels[key_head], pool.steps[key_head]
        values, value_steps = pool.levels[key_heads + key_head], pool.steps[key_heads + key_head]
        for row, position in enumerate(batch.positions):
            seen = batch.slots[batch.starts[row] : batch.starts[row] + position + 1]
            query, result = joined[row, head], attended[row, head]
            for index, slot in enumerate(seen):
                product = np.float32(0)
                for k in range(size):
                    product += query[k] * np.float32(keys[slot, k])
                weights[index] = product * key_steps[slot] * scale
            top, total = weights[: len(seen)].max(), np.float32(0)
            result[:] = 0
            for index, slot in enumerate(seen):
                weight = np.exp(weights[index] - top)
                total += weight
                weight *= value_steps[slot]
                for k in range(size):
                    result[k] += weight * np.float32(values[slot, k])
            for k in range(size):
                result[k] /= total


@kernel
def _rotate(vector: Array, turn: Array) -> None:
    """The rotary position embedding."""
    half = turn.shape[1]
    for k in range(half):
        x, y, cos, sin = vector[k], vector[half + k], turn[0, k], turn[1, k]
        vector[k], vector[half + k] = x * cos - y * sin, y * cos + x * sin


@kernel
def _quantise(vector: Array, levels: Array) -> float:
    largest = np.float32(1e-20)
    for value in vector:
        largest = max(largest, abs(value))
    scale = np.float32(_LEVELS) / largest
    for k in range(len(vector)):
        levels[k] = np.rint(vector[k] * scale)
    return float(largest / _LEVELS)
