"""Keystrokes saved in German and French, where a word in the wrong case is a miss."""

import functools
import random
import zlib

import numpy as np

from benchmarks.common import CACHE, SEEDS, in_parallel, main, mean, table
from examples.interpretation.pairs import read_pairs
from phrasebar.ngram.build import build_model
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.text.files import read_lines
from phrasebar.text.spellings import Spellings
from phrasebar.trainer.simulation.typist import Passage, measure_savings

SENTENCES = 1000


@functools.cache
def parts(folder, language):
    """Distinct sentences to build from, to choose constants on, and to measure: 18, 1 and 1."""
    if language == "German":
        path = folder / "parallel/de-en.tsv.gz"
        sides = (line.split("\t")[0] for line in read_lines(path))
        groups = dict(zip(sides, (pair.group for pair in read_pairs(path)), strict=True))
    else:
        lines = filter(None, map(str.strip, read_lines(folder / "french/plays.txt.gz")))
        groups = {line: zlib.crc32(line.lower().encode()) for line in lines}
    split = [[], [], []]
    for line, group in groups.items():
        split[max(group % 20 - 17, 0)].append(line)
    return split[0], *(random.Random(0).sample(held, SENTENCES) for held in split[1:])


def _savings(data, language, by_context, match_case, seed):
    lexicon = Lexicon(load_model(CACHE / f"{language}.model"))
    if not by_context:
        vocabulary = lexicon.vocabulary
        vocabulary.orthography = vocabulary.orthography._replace(spellings=Spellings())
    passages = (Passage(lexicon, line) for line in parts(data.folder, language)[2])
    sampler, chance = Sampler(lexicon, DEFAULT), np.random.default_rng(seed)
    return 100 * measure_savings(sampler, passages, chance, match_case).keystrokes_saved


def saved(data):
    rows = []
    for language in ("German", "French"):
        build_model(parts(data.folder, language)[0], CACHE / f"{language}.model")
        ways = ((True, True), (False, True), (True, False))
        runs = (in_parallel(_savings, [(language, *way, seed) for seed in SEEDS]) for way in ways)
        rows.append([language, *map(mean, runs)])
    table(["text", "saved by taps, %", "with one spelling a word", "if any case is right"], rows)


if __name__ == "__main__":
    main(saved)
