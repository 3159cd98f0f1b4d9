"""Reading the ARPA text format into arrays. Nothing here checks that the n-grams fit together."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.errors import ModelError
from phrasebar.ngram.model import MAX_ORDER
from phrasebar.ngram.vocabulary import RESERVED, sort_words
from phrasebar.text.casing import choose_casing
from phrasebar.text.tokens import TOKENIZERS, UNKNOWN

_MISSING_WORD_LOG10 = -100.0  # what KenLM gives <unk> when a file lacks it
# Toolkits write 99.999 where a backoff is undefined. It would swamp every known n-gram.
_LARGEST_BACKOFF = 20.0
_CHUNK = 1 << 17  # lines
_COUNT = re.compile(r"ngram\s+(\d\d?)\s*=\s*(\d{1,10})")


@dataclass
class Section:
    grams: Array  # one row of word ids per n-gram
    log10_prob: Array  # NaN where the file left the n-gram out
    log10_backoff: Array

    def add_unlisted(self, grams: Array, log10_prob: float = np.nan) -> None:
        self.grams = np.concatenate([self.grams, grams])
        self.log10_prob = np.append(self.log10_prob, np.full(len(grams), log10_prob, np.float32))
        self.log10_backoff = np.append(self.log10_backoff, np.zeros(len(grams), np.float32))


class _Chunk(NamedTuple):
    """Some n-grams of one order."""

    words: pa.Array  # end to end; as ids, once the vocabulary is known
    log10_prob: Array
    log10_backoff: Array


def parse_arpa(lines: Iterator[str], language: str | None) -> tuple[list[str], str, list[Section]]:
    """The sorted vocabulary, and each order's n-grams."""
    reader = _Reader(lines)
    sizes = reader.header()
    unigrams = reader.section(1, sizes[0], None)
    listed = [word for chunk in unigrams for word in chunk.words.to_pylist()]
    words = sort_words(listed, TOKENIZERS[casing := choose_casing(language, Counter(listed))])
    known = pa.array(words)
    unigrams = [chunk._replace(words=pc.index_in(chunk.words, known)) for chunk in unigrams]
    sections = [_join(unigrams, 1)]
    absent = [[words.index(word)] for word in RESERVED if word not in listed]
    sections[0].add_unlisted(np.array(absent, np.int32).reshape(-1, 1), _MISSING_WORD_LOG10)
    for order, size in enumerate(sizes[1:], 2):
        sections.append(_join(reader.section(order, size, known), order))
    reader.expect("\\end\\")
    return words, casing, [section for section in sections if len(section.grams)]


class _Reader:
    def __init__(self, lines: Iterator[str]) -> None:
        self._lines, self._number, self._line = lines, 0, ""

    def header(self) -> list[int]:
        """The number of n-grams of each order."""
        while self._advance() != "\\data\\":
            if not self._line or self._number > 1000:
                raise ModelError("it has no \\data\\ line")
        sizes: list[int] = []
        while (match := _COUNT.fullmatch(self._advance())) and int(match[1]) == len(sizes) + 1:
            sizes.append(int(match[2]))
        if not 1 <= len(sizes) <= MAX_ORDER:
            raise ModelError(f"its header must count 1 to {MAX_ORDER} orders")
        return sizes

    def section(self, order: int, size: int, known: pa.Array | None) -> list[_Chunk]:
        self.expect(f"\\{order}-grams:")
        chunks = [_parse([], self._number, order, known)]
        while lines := list(itertools.islice(self._lines, min(size, _CHUNK))):
            chunks.append(_parse(lines, self._number + 1, order, known))
            self._number += len(lines)
            size -= len(chunks[-1].log10_prob)
        self._advance()
        return chunks

    def expect(self, heading: str) -> None:
        if self._line != heading:
            where = f"at line {self._number}" if self._line else "but the file ends"
            raise ModelError(f"by the counts in its header {heading} should come {where}")

    def _advance(self) -> str:
        """Move to the next line that is not blank. It is empty at the end of the file."""
        self._line = ""
        for line in self._lines:
            self._number, self._line = self._number + 1, line.strip()
            if self._line:
                break
        return self._line


def _parse(lines: list[str], number: int, order: int, known: pa.Array | None) -> _Chunk:
    """Parse lines, the first of which is line `number`. A fault is found by halving them."""
    try:
        return _columns(pa.array(lines, pa.string()), order, known)
    except ValueError:
        fault = f"should hold a log probability, {order} word(s) and maybe a backoff"
    except KeyError:
        fault = "has a word that is not among the 1-grams"
    if half := len(lines) // 2:
        _parse(lines[:half], number, order, known)
        _parse(lines[half:], number + half, order, known)
    raise ModelError(f"line {number} {fault}")


def _columns(lines: pa.Array, order: int, known: pa.Array | None) -> _Chunk:
    trimmed = pc.ascii_trim_whitespace(lines)
    rows = pc.ascii_split_whitespace(trimmed.filter(pc.not_equal(trimmed, "")))
    fields, starts = rows.flatten(), np.asarray(rows.offsets)[:-1]
    extra = np.diff(rows.offsets) - order - 1
    if not np.isin(extra, (0, 1)).all():
        raise ValueError
    probs, backoffs = np.asarray(fields.take(starts).cast(pa.float32())), np.zeros(len(rows), "f4")
    backoffs[extra > 0] = fields.take(starts[extra > 0] + order + 1).cast(pa.float32())
    if not (probs <= 0).all() or np.isnan(backoffs).any():
        raise ValueError
    backoffs = np.where(backoffs > _LARGEST_BACKOFF, 0, backoffs.clip(min=_MISSING_WORD_LOG10))
    words = fields.take((starts[:, None] + np.arange(1, order + 1)).ravel())
    words = pc.if_else(pc.equal(words, UNKNOWN.upper()), UNKNOWN, words)
    if known is not None and (words := pc.index_in(words, known)).null_count:
        raise KeyError
    return _Chunk(words, probs.clip(min=_MISSING_WORD_LOG10), backoffs)


def _join(chunks: list[_Chunk], order: int) -> Section:
    ids, probs, backoffs = map(np.concatenate, zip(*chunks, strict=True))
    return Section(ids.reshape(-1, order), probs, backoffs)
