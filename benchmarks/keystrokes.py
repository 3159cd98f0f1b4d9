"""Keystrokes saved: by the policies that ship, and by one learned from simulated typists."""

import numpy as np

from benchmarks.common import SEEDS, in_parallel, main, mean, protocol, table
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import PRESETS
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.rewards import keystrokes_saved
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.methods import OBJECTIVES
from phrasebar.trainer.gate.decision import fit_and_judge
from phrasebar.trainer.simulation.population import TYPIST, Population
from phrasebar.trainer.simulation.typist import measure_savings

ROUNDS, BARS = 5, 50_000


def _measure(data, name, max_words, whole, seed):
    lines = protocol(data.dev, None) if whole else protocol(data.dev[:200])
    return measure_savings(
        Sampler(data.lexicon, PRESETS[name]), lines, np.random.default_rng(seed), max_words
    )


def shipped(data):
    rows = []
    for name in PRESETS:
        for max_words, how in ((1, "one tap per word"), (6, "gestures")):
            runs = in_parallel(_measure, [(name, max_words, False, seed) for seed in SEEDS])
            rows.append(
                [
                    f"`{name}`",
                    how,
                    f"{runs[0].words:,}",
                    mean([100 * run.keystrokes_saved for run in runs]),
                ]
            )
    runs = in_parallel(_measure, [("keystrokes", words, True, 0) for words in (1, 6)])
    for how, run in zip(("one tap per word", "gestures"), runs, strict=True):
        rows.append(
            ["`keystrokes`, all of dev", how, f"{run.words:,}", f"{100 * run.keystrokes_saved:.2f}"]
        )
    table(["policy", "accepting", "words", "keystrokes saved, %"], rows)


def _learn(data, seed):
    lexicon, policy, saved = data.lexicon, REFERENCE, []
    typists = Population(lexicon, protocol(data.learning), TYPIST, seed=seed)
    for _ in range(ROUNDS):
        log, _ = typists.simulate(policy, BARS, max_words=1)
        verdict = fit_and_judge(
            LoggedBatch(lexicon, log, keystrokes_saved), policy, OBJECTIVES["default"]
        )
        policy = verdict.candidate if verdict.publish else policy
        sampler = Sampler(lexicon, policy)
        saved.append(
            100
            * measure_savings(
                sampler, protocol(data.dev[:200]), np.random.default_rng(seed)
            ).keystrokes_saved
        )
    return *saved, trust_region.exploration(LoggedBatch(lexicon, log), policy)


def learned(data):
    *saved, exploration = np.transpose(in_parallel(_learn, [(seed,) for seed in SEEDS]))
    table(
        [*(f"round {n + 1}" for n in range(ROUNDS)), "least exploration"],
        [[*map(mean, saved), f"{exploration.min():.2f}"]],
    )


if __name__ == "__main__":
    main(shipped, learned)
