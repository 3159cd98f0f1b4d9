"""Sentence pairs, split so that no sentence of either language is in two parts."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import regex
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from phrasebar.errors import CorpusError
from phrasebar.text.files import read_lines

Words = tuple[str, ...]


class Pair(NamedTuple):
    german: Words  # with its commas, and with the capitals that tell nouns from verbs
    english: Words
    group: int = 0  # shared by all the pairs that a chain of equal sentences joins


def read_pairs(path: Path) -> list[Pair]:
    """Closing punctuation is dropped, so a sentence ends on its last word."""
    pairs = []
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        if len(cells := line.replace("’", "'").split("\t")) < 2:
            raise CorpusError(f"{path}, line {number}: expected German, a tab, and English")
        german = regex.findall(r"[\w']+|,", cells[0][:1].lower() + cells[0][1:])
        if german and (english := regex.findall(r"[\w']+", cells[1].lower())):
            pairs.append(Pair(tuple(german), tuple(english)))
    if not pairs:
        raise CorpusError(f"{path} has no pairs")
    sides = [" ".join(side).lower() for pair in pairs for side in (pair.german, pair.english)]
    ids = {side: index for index, side in enumerate(sides)}
    german_ids, english_ids = np.reshape([ids[side] for side in sides], (-1, 2)).T
    links = coo_array((np.ones(len(pairs)), (german_ids, english_ids)), shape=(len(sides),) * 2)
    groups = connected_components(links, directed=False)[1][german_ids].tolist()
    return [pair._replace(group=group) for pair, group in zip(pairs, groups, strict=True)]


def split(pairs: Sequence[Pair], shares: Sequence[float]) -> list[list[Pair]]:
    groups = 1 + max(pair.group for pair in pairs)
    part_of = np.random.default_rng(0).choice(len(shares), groups, p=shares).tolist()
    return [[pair for pair in pairs if part_of[pair.group] == part] for part in range(len(shares))]
