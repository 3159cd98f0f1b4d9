"""The ARPA text format, in and out."""

import array
import gzip
import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from phrasebar.atomic import replacing
from phrasebar.compiled import Array
from phrasebar.errors import ModelError
from phrasebar.ngram.model import MAX_ORDER, Model, save_model
from phrasebar.ngram.tags import tag_words
from phrasebar.ngram.trie import Level, assemble, parents
from phrasebar.ngram.vocabulary import RESERVED, sort_words
from phrasebar.text.files import read_lines

_MISSING_WORD_LOG10 = -100.0  # what KenLM gives <unk> when a file lacks it


@dataclass
class _Section:
    grams: Array  # one row of word ids per n-gram
    log10_prob: Array  # NaN where the file left the n-gram out
    log10_backoff: Array

    def add_unlisted(self, grams: Array, log10_prob: float = np.nan) -> None:
        self.grams = np.concatenate([self.grams, grams])
        self.log10_prob = np.append(self.log10_prob, np.full(len(grams), log10_prob, np.float32))
        self.log10_backoff = np.append(self.log10_backoff, np.zeros(len(grams), np.float32))


def convert_arpa(arpa: Path, path: Path, blocklist: Sequence[str]) -> None:
    """Write a model that scores as the ARPA file does."""
    try:
        words, sections = _parse(enumerate(read_lines(arpa), 1))
        trie = assemble(_link(sections, len(words)))
    except ModelError as error:
        raise ModelError(f"{arpa} is not a valid ARPA file: {error}") from error
    save_model(path, trie, words, words, tag_words(words), blocklist, spaced="")


def _parse(lines: Iterator[tuple[int, str]]) -> tuple[list[str], list[_Section]]:
    if not any(line.strip() == "\\data\\" for _, line in itertools.islice(lines, 1000)):
        raise ModelError("it has no \\data\\ line")
    filled = ((number, line) for number, line in lines if not line.isspace())
    sizes: list[int] = []
    number, line = next(filled, (0, ""))
    while match := re.fullmatch(rf"\s*ngram\s+{len(sizes) + 1}\s*=\s*(\d{{1,10}})\s*", line):
        sizes.append(int(match[1]))
        number, line = next(filled, (0, ""))
    if not 1 <= len(sizes) <= MAX_ORDER:
        raise ModelError(f"its header must count 1 to {MAX_ORDER} orders")

    ids: dict[bytes, int] = {}
    sections = []
    for order, size in enumerate(sizes, 1):
        _expect(f"\\{order}-grams:", number, line)
        sections.append(_parse_section(itertools.islice(filled, size), order, ids))
        number, line = next(filled, (0, ""))
    _expect("\\end\\", number, line)

    absent = [ids.setdefault(w.encode(), len(ids)) for w in RESERVED if w.encode() not in ids]
    sections[0].add_unlisted(np.array(absent, np.int32)[:, None], _MISSING_WORD_LOG10)
    words = sort_words(map(bytes.decode, ids))
    sorted_id = np.argsort([ids[word.encode()] for word in words]).astype(np.int32)
    for section in sections:
        section.grams = sorted_id[section.grams]
    return words, [section for section in sections if len(section.grams)]


def _expect(heading: str, number: int, line: str) -> None:
    if line.strip() != heading:
        where = f"at line {number}" if number else "but the file ends"
        raise ModelError(f"by the counts in its header {heading} should come {where}")


def _parse_section(lines: Iterator[tuple[int, str]], order: int, ids: dict[bytes, int]) -> _Section:
    grams, probs, backoffs = array.array("i"), array.array("f"), array.array("f")
    for number, line in lines:
        fields = line.encode().split()
        try:
            if not order < len(fields) <= order + 2:
                raise ValueError
            prob = float(fields[0])
            backoff = float(fields[-1]) if len(fields) > order + 1 else 0.0
            if not (prob <= 0 and -100 <= backoff <= 20):
                raise ValueError
            if order == 1:
                ids.setdefault(fields[1], len(ids))
            grams.extend(map(ids.__getitem__, fields[1 : order + 1]))
        except ValueError:
            raise ModelError(
                f"line {number} should hold a log probability, {order} word(s) and maybe a backoff"
            ) from None
        except KeyError:
            raise ModelError(f"line {number} has a word that is not among the 1-grams") from None
        probs.append(max(prob, _MISSING_WORD_LOG10))
        backoffs.append(backoff)
    return _Section(np.asarray(grams).reshape(-1, order), np.asarray(probs), np.asarray(backoffs))


def _link(sections: list[_Section], words: int) -> list[Level]:
    """Sort and link the n-grams, adding any prefix or suffix that the file left out."""
    levels: list[Level] = []
    keys: list[Array] = []

    def locate(grams: Array) -> Array:
        nodes = np.zeros(len(grams), np.int64)
        for known, column in zip(keys, grams.T, strict=True):
            wanted = nodes * words + column
            nodes = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            nodes[known[nodes] != wanted] = -1
        return nodes

    while len(levels) < len(sections):
        section = sections[len(levels)]
        if section.grams.shape[1] != len(levels) + 1:
            raise ModelError(f"it has no {len(levels) + 1}-grams")
        prefixes, suffixes = section.grams[:, :-1], section.grams[:, 1:]
        parent, suffix = locate(prefixes), locate(suffixes)
        missing = np.concatenate([prefixes[parent < 0], suffixes[suffix < 0]])
        if len(missing):
            del levels[-1], keys[-1]
            sections[len(levels)].add_unlisted(np.unique(missing, axis=0))
            continue
        key = parent * words + section.grams[:, -1]
        order = np.argsort(key)
        if (np.diff(key[order]) == 0).any():
            raise ModelError(f"it lists one of its {len(levels) + 1}-grams twice")
        prob = section.log10_prob.copy()
        if (unlisted := np.isnan(prob)).any():
            below = levels[-1]
            backed_off = below.log10_backoff[parent[unlisted]] + below.log10_prob[suffix[unlisted]]
            prob[unlisted] = np.nextafter(backed_off, np.inf)  # rounding down would be a deficit
        columns = (parent, suffix, section.grams[:, -1], prob, section.log10_backoff)
        levels.append(Level(*(column[order] for column in columns)))
        keys.append(key[order])
    return levels


def export_arpa(model: Model, path: Path) -> None:
    """Write a model as ARPA, gzipped if `path` ends in .gz."""
    trie, words = model.trie, model.vocabulary.words
    with (
        replacing(path) as draft,
        (
            gzip.open(draft, "wt", 3, encoding="utf-8")
            if path.suffix == ".gz"
            else draft.open("w", encoding="utf-8")
        ) as file,
    ):
        file.write("\\data\\\n")
        file.writelines(f"ngram {k}={count}\n" for k, count in enumerate(model.counts, 1))
        below, start, texts = 0, 1, [""]
        for order, count in enumerate(model.counts, 1):
            nodes = np.arange(start, start + count)
            pairs = zip(
                (parents(trie, nodes) - below).tolist(), trie.word[nodes].tolist(), strict=True
            )
            texts = [f"{texts[parent]} {words[word]}" for parent, word in pairs]
            backoffs = (f"\t{b:.9g}" for b in trie.log10_backoff[start : start + count].tolist())
            rows = itertools.zip_longest(
                trie.log10_prob[nodes].tolist(), texts, backoffs, fillvalue=""
            )
            file.write(f"\n\\{order}-grams:\n")
            file.writelines(f"{prob:.9g}\t{text[1:]}{backoff}\n" for prob, text, backoff in rows)
            below, start = start, start + count
        file.write("\n\\end\\\n")
