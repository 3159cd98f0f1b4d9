"""What the examples share: their command line, progress bars and tables."""

import argparse
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console
from rich.progress import track

from phrasebar.errors import PhrasebarError

SEEDS = range(3)


def command_line(description: str | None, folder: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help=f"the folder that holds {folder}/")
    parser.add_argument("--show", type=int, metavar="N", help="go through held-out example N")
    parser.add_argument("--dev", action="store_true", help="judge on development data, not test")
    return parser


def run(main: Callable[[], None]) -> None:
    try:
        main()
    except (PhrasebarError, OSError) as error:
        sys.exit(f"error: {error}")


def pick[Item](examples: Sequence[Item], number: int) -> Item:
    if not 0 <= number < len(examples):
        raise PhrasebarError(f"--show must be from 0 to {len(examples) - 1}")
    return examples[number]


def progress[Item](items: Sequence[Item], description: str) -> Iterable[Item]:
    return track(items, description, console=Console(stderr=True))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)


def over_seeds(values: ArrayLike, digits: int = 1) -> str:
    """A mean, and the standard deviation between seeds."""
    array = np.asarray(values)
    return f"{array.mean():.{digits}f} ± {array.std(ddof=1):.{digits}f}"


def interval(differences: ArrayLike, groups: Sequence[str]) -> str:
    """A mean with its 95% bootstrap interval. Examples of one group are drawn together."""
    group = np.unique(groups, return_inverse=True)[1]
    sums, sizes = np.bincount(group, np.asarray(differences)), np.bincount(group)
    draws = np.random.default_rng(0).integers(len(sums), size=(2000, len(sums)))
    low, high = np.quantile(sums[draws].sum(axis=1) / sizes[draws].sum(axis=1), [0.025, 0.975])
    return f"{sums.sum() / sizes.sum():+.2f} ({low:+.2f} to {high:+.2f})"
