"""A phrase-based translator, learned from pairs whose German is already in English order."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np

from examples.interpretation.pairs import Words
from examples.terminal import progress
from phrasebar.compiled import Array

LONGEST_PHRASE = 5
DIAGONAL = 2.0  # how strongly words are expected at the same place in both sentences
PHRASE_PENALTY, WORD_BONUS, UNKNOWN_PENALTY = 0.5, 0.3, 10.0


class Translator:
    def __init__(self, sources: Sequence[Words], targets: Sequence[Words]) -> None:
        counts: Counter[tuple[Words, Words]] = Counter()
        aligned = list(
            zip(sources, targets, align(sources, targets), align(targets, sources), strict=True)
        )
        for source, target, forward, backward in progress(aligned, "collecting phrases"):
            links = [(i, j) for j, i in enumerate(forward) if backward[i] == j]
            counts.update(_phrase_pairs(source, target, links))
        of_source: Counter[Words] = Counter()
        of_target: Counter[Words] = Counter()
        for (source, target), times in counts.items():
            of_source[source] += times
            of_target[target] += times
        self._best: dict[Words, tuple[float, Words]] = {}
        for (source, target), times in counts.items():
            # Both conditional probabilities, discounted so that a phrase seen once is not certain.
            score = math.log((times - 0.7) / of_source[source]) + 0.5 * math.log(
                (times - 0.7) / of_target[target]
            )
            option = (score + WORD_BONUS * len(target) - PHRASE_PENALTY, target)
            self._best[source] = max(option, self._best.get(source, option))

    def translate(self, source: Words) -> tuple[float, Words]:
        """The best score and words over all ways to cut it into phrases. Unknown words are kept."""
        best: list[tuple[float, Words]] = [(0.0, ())]
        for end in range(1, len(source) + 1):
            options = [(best[-1][0] - UNKNOWN_PENALTY, (*best[-1][1], source[end - 1]))]
            for start in range(max(0, end - LONGEST_PHRASE), end):
                if phrase := self._best.get(source[start:end]):
                    options.append((best[start][0] + phrase[0], best[start][1] + phrase[1]))
            best.append(max(options))
        return best[-1]


def align(sources: Sequence[Words], targets: Sequence[Words]) -> list[list[int]]:
    """For each target word, its likeliest source word: IBM Model 1 with a diagonal prior."""
    (source_words, source_lengths), (target_words, target_lengths) = map(_flat, (sources, targets))
    # One cell for each target word with each source word of its sentence.
    sentence = np.repeat(np.arange(len(targets)), target_lengths)
    widths = source_lengths[sentence]
    row, i = np.repeat(np.arange(len(widths)), widths), _ranges(widths)
    place = (_ranges(target_lengths) + 0.5) / target_lengths[sentence]
    prior = np.exp(-DIAGONAL * np.abs((i + 0.5) / widths[row] - place[row]))
    source = source_words[_starts(source_lengths)[sentence][row] + i]
    pairs, cell = np.unique(source << 32 | target_words[row], return_inverse=True)
    probability = np.ones(len(pairs))
    for _ in range(6):
        posterior = probability[cell] * prior
        posterior /= np.bincount(row, posterior)[row]
        expected = np.bincount(cell, posterior)
        probability = expected / (np.bincount(pairs >> 32, expected)[pairs >> 32] + 1)
    best = np.zeros(len(widths), int)
    winners = posterior == np.maximum.reduceat(posterior, _starts(widths))[row]
    best[row[winners]] = i[winners]
    return [part.tolist() for part in np.split(best, _starts(target_lengths)[1:])]


def _phrase_pairs(
    source: Words, target: Words, links: list[tuple[int, int]]
) -> Iterator[tuple[Words, Words]]:
    """Cut the pair wherever no link crosses the cut, and yield what lies between any two cuts."""
    cuts, furthest = [(0, 0)], -1
    for number, (i, j) in enumerate(links[:-1]):
        furthest, nearest = max(furthest, i), min(links[number + 1 :])[0]
        if furthest < nearest:  # unlinked words, such as "to" and "do", go with what follows
            cuts.append((furthest + 1, j + 1))
    cuts.append((len(source), len(target)))
    for number, (i, j) in enumerate(cuts, 1):
        for end_i, end_j in cuts[number:]:
            if end_i - i > LONGEST_PHRASE:
                break
            yield source[i:end_i], target[j:end_j]


def _flat(sentences: Sequence[Words]) -> tuple[Array, Array]:
    ids: dict[str, int] = defaultdict(count().__next__)
    return np.array([ids[w] for s in sentences for w in s]), np.array([*map(len, sentences)])


def _starts(lengths: Array) -> Array:
    return np.asarray(np.cumsum(lengths) - lengths)


def _ranges(lengths: Array) -> Array:
    """0, 1, … up to each length in turn."""
    return np.asarray(np.arange(lengths.sum()) - np.repeat(_starts(lengths), lengths))
