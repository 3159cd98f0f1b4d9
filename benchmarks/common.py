"""Data, the review model, and tables, for all benchmarks."""

import argparse
import functools
import itertools
import multiprocessing
import os
import re
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
from scipy.stats import t

from phrasebar.atomic import replacing
from phrasebar.ngram.build import build_model
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.text.corpus import Corpus

CACHE = Path("build/benchmarks")
IMAGES = Path("docs/images")
SEEDS = range(5)
LOG_ALL = ("--log-share", "1")  # for simulated writers, who have no secrets
COMPARISON = ["work", "Phrasebar", "baseline", "ratio"]


class Data:
    """dev.txt.gz is split: its first 200 reviews are for the keystroke protocol alone."""

    def __init__(self, folder):
        self.folder = folder
        self.train = folder / "reviews/train.txt.gz"
        self.human = folder / "human/by_suggestion.csv.gz"
        self.dev = list(Corpus([folder / "reviews/dev.txt.gz"]))
        self.learning, self.fresh = self.dev[1000:6000], self.dev[6000:]
        self.model = self.model_of("reviews")

    def tokenized(self, millions=10):
        """About that many tokens: the corpus, then copies with a tenth of their words changed."""
        if (path := CACHE / f"{millions}M.txt").exists():
            return path
        lines, random = protocol(Corpus([self.train]), None), np.random.default_rng(0)
        text = "\n".join(lines[: int(len(lines) * millions / 10)]) + "\n"
        words = np.array(text.replace("\n", " \n ").split(" "), object)
        with replacing(path) as draft, draft.open("w", encoding="utf-8") as file:
            file.write(text)
            for _ in range(int(millions / 10) - 1):
                changed = np.where(
                    random.random(len(words)) < 0.1, random.permutation(words), words
                )
                file.write(" ".join(changed) + "\n")
        return path

    @property
    def lexicon(self):
        return self.lexicon_of("reviews")

    def model_of(self, name):
        """The default build of a corpus's training part."""
        if not (path := CACHE / f"{name}.model").exists():
            build_model(Corpus([self.folder / name / "train.txt.gz"]), path)
        return path

    @functools.cache  # noqa: B019
    def lexicon_of(self, name):
        return Lexicon(load_model(self.model_of(name)))


def protocol(lines, tokens=80):
    """Lower case, with words and . , ! ? parted by spaces, and all else dropped."""
    return [" ".join(re.findall(r"\w+(?:'\w+)*|[.,!?]", line.lower())[:tokens]) for line in lines]


def main(*parts):
    """Run the parts named on the command line, or all of them."""
    global _data
    by_name = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path, help="the folder with reviews/ and human/")
    parser.add_argument("parts", nargs="*", help=", ".join(by_name))
    arguments = parser.parse_args()
    _data = Data(arguments.data)
    for name in arguments.parts or by_name:
        by_name[name](_data)


def in_parallel(function, jobs):
    """function(data, *job) for each job, on every core."""
    with multiprocessing.get_context("fork").Pool() as pool:
        return pool.starmap(_call, [(function, job) for job in jobs], chunksize=1)


def _call(function, job):
    return function(_data, *job)


def eventually(condition, seconds=30, pause=0.02):
    give_up = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > give_up:
            raise TimeoutError("it never happened")
        time.sleep(pause)
    return value


def mean(values, digits=2):
    """A mean with its 95% interval."""
    margin = t.ppf(0.975, len(values) - 1) * np.std(values, ddof=1) / np.sqrt(len(values))
    return f"{np.mean(values):.{digits}f} ± {margin:.{digits}f}"


def compared(name, ours, theirs, baseline, unit=None):
    """A row of COMPARISON. Values are in seconds, unless they have a unit."""

    def text(value):
        scale, suffix = (1e6, "µs") if value < 1e-3 else (1e3, "ms") if value < 1 else (1, "s")
        return f"{value:,.0f} {unit}" if unit else f"{value * scale:.3g} {suffix}"

    if not theirs:
        return [name, text(ours), f"{baseline}: not installed", ""]
    ratio = f"{ours / theirs:.2f}x" if ours > theirs / 1.2 else f"{theirs / ours:,.1f}x less"
    return [name, text(ours), f"{baseline}: {text(theirs)}", ratio]


def report(part):
    """Make a function that returns rows print them."""
    return functools.wraps(part)(lambda data: table(COMPARISON, part(data)))


def table(header, rows):
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
    print()


def figure(name, x_label, y_label, draw):
    from matplotlib.figure import Figure

    canvas = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = canvas.subplots()
    draw(axes)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    canvas.savefig(IMAGES / f"{name}.png", dpi=120)
