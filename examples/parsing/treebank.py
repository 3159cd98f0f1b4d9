"""Sentences from CoNLL-U, as arrays."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.errors import CorpusError
from phrasebar.text.files import read_lines
from phrasebar.trainer.search.hashing import hash_text

ATTRIBUTES = ("word", "tag", "class", "form")  # the last three: XPOS, UPOS, and both with FEATS
TAG = ATTRIBUTES.index("tag")


class Sentence(NamedTuple):
    """Words are numbered from 1. Number 0 stands for no word, and the root comes after the last."""

    rows: list[list[str]]  # the file's columns
    tokens: Array  # a hash of each attribute
    gold: Array  # each word's head


def read_treebank(path: Path) -> list[Sentence]:
    try:
        sentences = [_sentence(rows) for rows in _blocks(read_lines(path))]
    except (ValueError, IndexError) as error:
        raise CorpusError(f"{path} is not CoNLL-U with heads: {error}") from error
    if not sentences:
        raise CorpusError(f"{path} has no sentences")
    return sentences


def _blocks(lines: Iterable[str]) -> Iterator[list[list[str]]]:
    for _, block in groupby(lines, str.isspace):
        # Comments, contractions (1-2) and empty nodes (1.1) are not words.
        if rows := [row for line in block if (row := line.split("\t"))[0].isdigit()]:
            yield rows


def _sentence(rows: list[list[str]]) -> Sentence:
    root = len(rows) + 1
    heads = [int(row[6]) for row in rows]
    if not 0 <= min(heads) <= max(heads) < root:
        raise ValueError(f"a head is outside the sentence that begins {rows[0][1]!r}")
    texts = [(row[1].lower(), row[4], row[3], row[3] + row[4] + row[5]) for row in rows]
    tokens = [[0] * len(ATTRIBUTES), *([*map(hash_text, t)] for t in texts), [1] * len(ATTRIBUTES)]
    return Sentence(rows, np.array(tokens), np.array([0, *(head or root for head in heads), 0]))
