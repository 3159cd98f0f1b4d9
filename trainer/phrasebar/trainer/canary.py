"""Judging a canary by what its writers really did, against everyone else."""

import math
import time
from typing import Literal, NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.store.registry import Canary
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import Interval, jackknife
from phrasebar.trainer.rewards import letters_saved
from phrasebar.trainer.sample import Sample, capped_influence
from phrasebar.trainer.thresholds import (
    CANARY_ERROR_RATE,
    CANARY_SHARES,
    FEWEST_BARS_PER_ARM,
    FEWEST_COHORTS_PER_ARM,
    GROWTH_BETWEEN_LOOKS,
    LONGEST_CANARY_DAYS,
)


class Ruling(NamedTuple):
    decision: Literal["promoted", "rolled_back", "abandoned", "waiting"]
    reason: str
    difference: Interval | None = None  # set if this was a look, which must then be counted


def canary_share(gain: float, live_reward: Interval, cohorts: int, days: int) -> float:
    """The least share that would show half of this gain in a day; or else the largest.

    A difference is found, at the first look's level and four times in five, if it is about twice
    its own 95% margin.
    """
    daily_margin = (live_reward.high - live_reward.value) * math.sqrt(days)
    enough = (
        share
        for share in CANARY_SHARES
        if share * cohorts >= 2 * FEWEST_COHORTS_PER_ARM
        and gain / 2 >= 2 * daily_margin / math.sqrt(share * (1 - share))
    )
    return next(enough, CANARY_SHARES[-1])


def judge_canary(sample: Sample, bars: int, canary: Canary, trial: Policy, live: Policy) -> Ruling:
    """`sample` is of the `bars` served since the canary began, under the trial policy's reward."""
    version = logs.column(sample.log, "policy_version")
    named = logs.column(sample.log, "cohort") != ""  # the others could never be in the canary
    arms = [named & (version == trial.version), named & (version == live.version)]
    difference = None
    if any(
        arm.sum() < FEWEST_BARS_PER_ARM
        or len(np.unique(sample.cohort[arm])) < FEWEST_COHORTS_PER_ARM
        for arm in arms
    ):
        needs = f"{FEWEST_COHORTS_PER_ARM} cohorts of writers and {FEWEST_BARS_PER_ARM} bars"
        reason = f"each side of the canary needs {needs}"
    elif bars < GROWTH_BETWEEN_LOOKS * canary.bars_at_last_look:
        reason = "too few bars have come since the canary was last tested"
    else:
        rewards, units, unit = _measure(sample, trial, live)
        difference = compare_arms(sample.cohort, rewards, units, arms, canary.looks + 1)
        reason = f"canary {canary.version} differs from the rest by {difference} {unit}"
        if difference.low > 0 or difference.high < 0:
            return Ruling("promoted" if difference.low > 0 else "rolled_back", reason, difference)
    overdue = time.time() - canary.since > LONGEST_CANARY_DAYS * 86400
    return Ruling("abandoned" if overdue else "waiting", reason, difference)


def compare_arms(
    cohort: Array, rewards: Array, units: Array, arms: list[Array], look: int
) -> Interval:
    """Σ rewards / Σ units in the first arm, less the second's.

    Look k spends 1 / (k (k + 1)) of the error rate, and these add up to 1 however many there are.
    """
    influences = [capped_influence(cohort, arm) for arm in arms]
    sums = np.array(
        [np.bincount(cohort, weight * x) for weight in influences for x in (rewards, units)]
    )
    level = 1 - CANARY_ERROR_RATE / (look * (look + 1))
    return jackknife(lambda total: total[0] / total[1] - total[2] / total[3], sums, level)


def _measure(sample: Sample, trial: Policy, live: Policy) -> tuple[Array, Array, str]:
    """Each bar's reward, what it is counted per, and the unit of their ratio."""
    if not trial.timing or trial.timing == live.timing:
        rewards = sample.per_bar(sample.rewards.sum(axis=1))
        return rewards, np.ones(len(sample)), f"{trial.reward} per bar"
    # Another timing accepts less by design, so it is credited for the attention that it spares.
    log = sample.log
    saved = Sample(sample.lexicon, log, letters_saved).rewards.sum(axis=1)
    net = sample.per_bar(saved - trial.timing.attention_cost * logs.column(log, "shown"))
    further_words = np.maximum(logs.column(log, "words_accepted"), 1) - 1
    return net, further_words + (logs.column(log, "prefix") == ""), "keystrokes per word"
