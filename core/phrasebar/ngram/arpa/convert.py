"""Converting between models and ARPA files."""

import gzip
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from phrasebar.atomic import replacing
from phrasebar.compiled import Array
from phrasebar.errors import ModelError
from phrasebar.ngram.arpa.parsing import Section, parse_arpa
from phrasebar.ngram.english.detection import default_blocklist, detect_language
from phrasebar.ngram.model import Model, save_model
from phrasebar.ngram.trie import Level, assemble, parents
from phrasebar.text.orthography import Orthography
from phrasebar.text.tokens import TOKENIZERS


def convert_arpa(
    lines: Iterator[str], path: Path, blocklist: Sequence[str] | None, language: str | None
) -> None:
    """Write a model that scores as the ARPA file does."""
    words, casing, sections = parse_arpa(lines, language)
    trie = assemble(_link(sections, len(words)))
    keys = list(map(TOKENIZERS[casing].fold, words))
    language = language or detect_language(
        keys, 10 ** trie.log10_prob[1 : 1 + len(words)].clip(max=0)
    )
    if blocklist is None:
        blocklist = default_blocklist(language, ())
    english = np.full(len(words), language == "en")
    save_model(path, trie, words, words, blocklist, Orthography(language, casing), english)


def _link(sections: list[Section], words: int) -> list[Level]:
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
