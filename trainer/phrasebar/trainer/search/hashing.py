"""Sparse features as hashes. Each is present or absent, and none needs a dictionary."""

import zlib
from collections.abc import Sequence

import numpy as np

from phrasebar.compiled import Array, kernel

_MULTIPLIER = 0x2545F4914F6CDD1D


def hash_text(text: str) -> int:
    """The same in every process, unlike `hash`."""
    return zlib.crc32(text.encode())


def compile_templates(templates: Sequence[str], atoms: Sequence[str]) -> Array:
    """A row of indices into `atoms` for each template, such as "word+tag", filled out with −1."""
    rows = [[atoms.index(atom) for atom in template.split("+")] for template in templates]
    width = max(map(len, rows))
    return np.array([row + [-1] * (width - len(row)) for row in rows])


@kernel
def mix(digest: int, value: int) -> int:
    """One more value into a 64-bit hash."""
    product = (digest ^ value) * _MULTIPLIER
    return product ^ (product >> 32)


@kernel
def conjoin(atoms: Array, templates: Array, features: Array) -> None:
    """Fill `features` with a hash of each template's number and its atoms' values."""
    for number in range(len(templates)):
        digest = mix(1, -number)
        for place in range(templates.shape[1]):
            if templates[number, place] >= 0:
                digest = mix(digest, atoms[templates[number, place]])
        features[number] = digest
