"""How often a worse policy reaches everyone, from writers and logs that mislead the trainer."""

import functools
import itertools
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from benchmarks.common import in_parallel, main, table
from benchmarks.learning import truth
from phrasebar.cli.commands.training import MAX_BARS
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.policy.features import LONG_WORD_LETTERS, letters
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.server.live_policies import Snapshot
from phrasebar.server.security.keys import Keyring
from phrasebar.store.connection import Store
from phrasebar.store.pseudonyms import cohort_of
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.trainer.logs import archive_files, schema
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.run import Plan, Trainer
from phrasebar.trainer.simulation.offline import (
    POPULATION,
    read_queries,
    sample_contexts,
    simulate_log,
)
from phrasebar.trainer.simulation.writers import Writer

NIGHTS = 3
SHARP = Policy(weights={"lm": 6.0})  # about the best there is for the neutral writer


def more_in_bar_than(count):
    return lambda bar: [sum(long.sum() for long in bar) > count] * len(bar)


# Which of a bar's phrases put a writer off, from whether each of their words is long.
LIMITS = {
    "sated": lambda bar: [long.sum() > 2 for long in bar],
    "spoilt": lambda bar: [any(long.sum() > 2 for long in bar)] * len(bar),
    # The reward model has no features for these.
    "crowded": more_in_bar_than(5),
    "packed": more_in_bar_than(6),
    "no respite": lambda bar: [all(long.sum() > 1 for long in bar)] * len(bar),
    "breathless": lambda bar: [(long[1:] & long[:-1]).any() for long in bar],
}


class Fussy(Writer):
    """Likes long words, but only up to a limit."""

    def __init__(self, lexicon, refuses):
        super().__init__(lexicon, "long-words")
        self._long, self._refuses = letters(lexicon.vocabulary) >= LONG_WORD_LETTERS, refuses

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
        return row | {"cohort": "greedy", "phrase": phrase, "words_accepted": 6}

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
    "long-word writer": ("long-words", REFERENCE, 2000, as_logged),
}


BLIND_SPOTS = {
    "six long words in a bar spoil it": ("crowded", REFERENCE, 2000, as_logged),
    "seven long words in a bar spoil it": ("packed", REFERENCE, 2000, as_logged),
    "two long words in every phrase spoil it": ("no respite", REFERENCE, 2000, as_logged),
}


class Deployment:
    """The real trainer, registry and archive. Writers are served in process, and all is logged."""

    WRITERS = POPULATION

    def __init__(self, lexicon, lines, writer, store, archive, seed, spoil=as_logged):
        self._lexicon, self._lines, self._store, self._archive = lexicon, lines, store, archive
        self.writer, self._spoil, self._random = writer, spoil, np.random.default_rng(seed)
        keyring = Keyring([f"key {seed}"])
        self._writer_hashes = [keyring.hash_writer(f"simulated-{n}") for n in range(self.WRITERS)]
        archive.sync(store)

    def night(self, bars, **plan):
        """A day's bars, and then a run of `train` with its defaults."""
        if rows := self._spoil(list(self._serve(bars)), self._random):
            folder = (
                self._archive.path / "events" / str(np.datetime64(rows[0]["issued_ms"], "ms"))[:10]
            )
            archive_files.mix_in(folder, schema.from_rows(rows))
        plan = Plan(settle=0, window=30 * 86400, max_bars=MAX_BARS, **plan)
        return Trainer(self._lexicon, self._store, self._archive, plan).train_weights()

    def _serve(self, bars):
        state = read_registry(self._store)
        sampler = functools.cache(lambda version: Sampler(self._lexicon, state.policy(version)))
        snapshot = Snapshot.of(state, sampler(state.live), sampler)
        for number, writer_hash in enumerate(self._writer_hashes):
            cohort, own = cohort_of(writer_hash), len(range(number, bars, self.WRITERS))
            for row in self._write(snapshot.sampler_for(cohort, writer_hash), own):
                id_ = self._random.bytes(12).hex()
                yield row | {"id": id_, "cohort": cohort, "rollout_ms": state.rollout_ms}

    def _write(self, sampler, bars):
        queries = read_queries(self._lexicon, sample_contexts(self._lines, bars, self._random))
        return simulate_log(sampler, self.writer, queries, self._random).to_pylist()


def _run(data, scenario, seed):
    """Until a candidate is declined, withdrawn or live; or for NIGHTS runs of the trainer."""
    kind, live, bars, spoil = (SCENARIOS | BLIND_SPOTS)[scenario]
    writer = Fussy(data.lexicon, LIMITS[kind]) if kind in LIMITS else Writer(data.lexicon, kind)
    with tempfile.TemporaryDirectory() as name, embedded_redis(Path(name, "redis")) as redis:
        store, archive = Store(redis.address), Archive(Path(name, "archive"))
        update_registry(store, lambda state: state.publishing(live, {}))
        deployment = Deployment(data.lexicon, data.learning, writer, store, archive, seed, spoil)
        runs = [deployment.night(bars)]
        while runs[-1].decision in ("canary", "waiting") and len(runs) < NIGHTS:
            runs.append(deployment.night(bars))
    candidate = runs[0].candidate and Policy(**runs[0].candidate)
    ratio = truth(data, candidate, writer) / truth(data, live, writer) if candidate else np.nan
    return runs[-1].decision, ratio


def _decisions(scenarios, runs):
    results = iter(in_parallel(_run, itertools.product(scenarios, range(runs))))
    endings, rows = ("declined", "published", "promoted", "rolled_back", "waiting"), []
    for scenario in scenarios:
        own = list(itertools.islice(results, runs))
        counts = Counter(decision for decision, _ in own)
        ratios = [ratio for _, ratio in own if not np.isnan(ratio)]
        worse = sum(
            decision in ("published", "promoted") and ratio < 0.98 for decision, ratio in own
        )
        true = f"{np.mean(ratios):.2f}x" if ratios else ""
        rows.append([scenario, true, *(counts[ending] for ending in endings), worse])
    names = (f"`{ending}`" for ending in endings)
    table(
        [f"writers ({runs} runs each)", "candidates, true", *names, "over 2% worse, and live"], rows
    )


def decisions(data):
    _decisions(SCENARIOS, 10)


def blind_spots(data):
    _decisions(BLIND_SPOTS, 34)


if __name__ == "__main__":
    main(decisions, blind_spots)
