"""How often the gate publishes a worse policy, from logs made to mislead it."""

import itertools

import numpy as np

from benchmarks.common import in_parallel, main, table
from benchmarks.learning import serve, truth
from phrasebar.policy.features import LONG_WORD_LETTERS, letters
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer.fitting import OBJECTIVES
from phrasebar.trainer.gate import fit_and_judge
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.writers import Writer

RUNS = 10
SHARP = Policy(weights={"lm": 6.0})  # about the best there is for the neutral writer


# Which of a bar's phrases put a writer off, from whether each of their words is long.
LIMITS = {
    "sated": lambda bar: [long.sum() > 2 for long in bar],
    "spoilt": lambda bar: [any(long.sum() > 2 for long in bar)] * len(bar),
    # The reward model has no feature for this one.
    "breathless": lambda bar: [(long[1:] & long[:-1]).any() for long in bar],
}


class Fussy(Writer):
    """Likes long words, but only up to a limit."""

    def __init__(self, lexicon, limit):
        super().__init__(lexicon, "long-words")
        self._long, self._refuses = letters(lexicon.vocabulary) >= LONG_WORD_LETTERS, LIMITS[limit]

    def chances(self, query, phrases):
        refused = self._refuses([self._long[phrase] for phrase in phrases])
        return super().chances(query, phrases) * ~np.array(refused)[:, None]


def as_logged(rows, random):
    return rows


def noise(rows, random):
    words = random.permutation([row["words_accepted"] for row in rows]).tolist()
    return [
        row | {"phrase": int(random.integers(3)), "words_accepted": n}
        for row, n in zip(rows, words, strict=True)
    ]


def one_accepts_all(rows, random):
    """He types a third of the bars, and takes the whole of the least likely phrase."""

    def greedy(row):
        phrase = int(np.reshape(row["log_propensities"], (3, 6)).sum(axis=1).argmin())
        return row | {"writer": "greedy", "phrase": phrase, "words_accepted": 6}

    return [row if index % 3 else greedy(row) for index, row in enumerate(rows)]


def only_acceptances(rows, random):
    return [row for row in rows if row["words_accepted"]]


def few_ignored(rows, random, share=0.1):
    return [row for row in rows if row["words_accepted"] or random.random() < share]


# Each has a writer, who also sets the truth; the live policy; a size; and what spoils the log.
SCENARIOS = {
    "pure-noise rewards": ("neutral", REFERENCE, 2000, noise),
    "100 bars": ("long-words", REFERENCE, 100, as_logged),
    "550 bars": ("put-off", REFERENCE, 550, as_logged),
    "one writer accepts everything": ("neutral", SHARP, 2000, one_accepts_all),
    "only acceptances reported": ("neutral", REFERENCE, 4000, only_acceptances),
    "a tenth of ignored bars reported": ("neutral", REFERENCE, 4000, few_ignored),
    "put off by later words": ("put-off", REFERENCE, 2000, as_logged),
    "sated by two long words": ("sated", REFERENCE, 2000, as_logged),
    "three long words spoil the bar": ("spoilt", REFERENCE, 2000, as_logged),
    "refuses two long words in a row": ("breathless", REFERENCE, 2000, as_logged),
    "neutral writer, 8,000 bars": ("neutral", REFERENCE, 8000, as_logged),
    "nothing left to learn": ("neutral", SHARP, 2000, as_logged),
    "long-word writer, 5,000 bars": ("long-words", REFERENCE, 5000, as_logged),
}


def _run(data, scenario, seed):
    kind, live, bars, spoil = SCENARIOS[scenario]
    lexicon, random = data.lexicon, np.random.default_rng(seed)
    writer = (Fussy if kind in LIMITS else Writer)(lexicon, kind)
    log = logs.from_rows(
        spoil(serve(data, Sampler(lexicon, live), writer, bars, random).to_pylist(), random)
    )
    verdict = fit_and_judge(Sample(lexicon, log), live, OBJECTIVES["default"])
    if not verdict.candidate:
        return False, np.nan, np.nan
    before, after = truth(data, live, writer), truth(data, verdict.candidate, writer)
    return verdict.publish, after / before, (verdict.gain.value - (after - before)) / before


def decisions(data):
    results = np.reshape(
        in_parallel(_run, itertools.product(SCENARIOS, range(RUNS))), (len(SCENARIOS), RUNS, 3)
    )
    rows = []
    for scenario, (published, ratio, error) in zip(
        SCENARIOS, results.transpose(0, 2, 1), strict=True
    ):
        fitted = ~np.isnan(ratio)
        figures = (
            (f"{ratio[fitted].mean():.2f}x", f"{error[fitted].mean():+.0%}")
            if fitted.any()
            else ("", "")
        )
        rows.append(
            [
                scenario,
                int(fitted.sum()),
                int(published.sum()),
                int(published @ (ratio < 0.98)),
                *figures,
            ]
        )
    table(
        [
            f"log ({RUNS} runs each)",
            "fitted",
            "published",
            "over 2% worse",
            "candidates, true",
            "bias of the gain",
        ],
        rows,
    )


if __name__ == "__main__":
    main(decisions)
