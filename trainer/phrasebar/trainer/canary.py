"""Judging a canary by what its writers really did, against everyone else."""

import time
from typing import Literal

import numpy as np

from phrasebar.compiled import Array
from phrasebar.store.registry import Canary
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import Interval, jackknife
from phrasebar.trainer.rewards import letters_saved
from phrasebar.trainer.sample import Sample, capped_influence

FEWEST_WRITERS = 10
FEWEST_BARS = 300
LONGEST_DAYS = 7
LEVEL = 0.99  # stricter than the gate, because every run looks again

Ruling = Literal["promoted", "rolled_back", "abandoned", "waiting"]


def judge_canary(
    log: logs.Log, rewards: Array, units: Array, canary: Canary, live: str
) -> tuple[Ruling, str]:
    """Compare Σ rewards / Σ units between the two sides, over bars since the canary began."""
    version, writer = logs.column(log, "policy_version"), logs.writers(log)
    named = logs.column(log, "writer") != ""  # the others were never candidates for the canary
    arms = [named & (version == canary.version), named & (version == live)]
    if all(
        arm.sum() >= FEWEST_BARS and len(np.unique(writer[arm])) >= FEWEST_WRITERS for arm in arms
    ):
        difference = _difference(writer, rewards, units, arms)
        reason = f"canary {canary.version} differs from the rest by {difference}"
        if difference.low > 0:
            return "promoted", reason
        if difference.high < 0:
            return "rolled_back", reason
    else:
        reason = f"each side of the canary needs {FEWEST_WRITERS} writers and {FEWEST_BARS} bars"
    overdue = time.time() - canary.since > LONGEST_DAYS * 86400
    return "abandoned" if overdue else "waiting", reason


def net_savings(sample: Sample, attention_cost: float) -> tuple[Array, Array]:
    """For each bar: keystrokes saved less the attention spent, and the words that it began."""
    log = sample.log
    saved = Sample(sample.lexicon, log, letters_saved).rewards.sum(axis=1)
    further_words = np.maximum(logs.column(log, "words_accepted"), 1) - 1
    net = sample.per_bar(saved - attention_cost * logs.column(log, "shown"))
    return net, further_words + (logs.column(log, "prefix") == "")


def _difference(writer: Array, rewards: Array, units: Array, arms: list[Array]) -> Interval:
    influences = [capped_influence(writer, arm) for arm in arms]
    sums = np.array(
        [np.bincount(writer, weight * x) for weight in influences for x in (rewards, units)]
    )
    return jackknife(lambda total: total[0] / total[1] - total[2] / total[3], sums, LEVEL)
