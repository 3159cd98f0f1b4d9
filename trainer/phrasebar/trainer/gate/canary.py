"""Judging a canary by what its writers really did, against everyone else."""

import math
import time
from typing import Literal, NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.store.registry import Canary
from phrasebar.trainer import thresholds
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.estimators import Interval, jackknife
from phrasebar.trainer.estimation.rewards import letters_saved, unit_of
from phrasebar.trainer.thresholds import CANARY_SHARES, FEWEST_BARS_PER_ARM, FEWEST_COHORTS_PER_ARM


class CanaryVerdict(NamedTuple):
    decision: Literal["promoted", "rolled_back", "abandoned", "waiting"]
    reason: str
    difference: Interval | None = None  # set if this was a look, which must then be counted
    unit: str = ""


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


def judge_canary(
    batch: LoggedBatch, bars: int, canary: Canary, trial: Policy, live: Policy
) -> CanaryVerdict:
    """`batch` is of the `bars` served since the canary began, under the trial policy's reward."""
    version = batch.columns.policy_version
    named = batch.columns.cohort != ""  # the others could never be in the canary
    arms = [named & (version == trial.version), named & (version == live.version)]
    difference, unit = None, ""
    bars_per_arm, cohorts_per_arm = min(map(np.sum, arms)), min(map(batch.count_cohorts, arms))
    if bars_per_arm < FEWEST_BARS_PER_ARM or cohorts_per_arm < FEWEST_COHORTS_PER_ARM:
        needs = f"{FEWEST_COHORTS_PER_ARM} cohorts of writers and {FEWEST_BARS_PER_ARM} bars"
        reason = f"each side of the canary needs {needs}"
    elif bars < thresholds.GROWTH_BETWEEN_LOOKS * canary.bars_at_last_look:
        reason = "too few bars have come since the canary was last tested"
    else:
        rewards, units, unit = _measure(batch, trial, live)
        difference = compare_arms(batch.cohort, rewards, units, arms, canary.looks + 1)
        reason = f"canary {canary.version} differs from the rest by {difference} {unit}"
        usual = rewards[arms[1]].sum() / units[arms[1]].sum()
        if is_better(difference, thresholds.TOLERATED_LOSS * usual * canary.by_trainer):
            return CanaryVerdict("promoted", reason, difference, unit)
        if difference.high < 0:
            return CanaryVerdict("rolled_back", reason, difference, unit)
    overdue = time.time() - canary.since > thresholds.LONGEST_CANARY_DAYS * 86400
    return CanaryVerdict("abandoned" if overdue else "waiting", reason, difference, unit)


def is_better(difference: Interval, tolerated_loss: float) -> bool:
    """Probably better, and surely no worse than is tolerated.

    To be sure of a gain of 2% takes 200,000 bars. The trainer's candidates have shown one on
    held-out writers already, so for them it is enough to rule out harm.
    """
    return difference.low > -max(tolerated_loss, 0) and difference.value + difference.low > 0


def compare_arms(
    cohort: Array, rewards: Array, units: Array, arms: list[Array], look: int
) -> Interval:
    """Σ rewards / Σ units in the first arm, less the second's.

    Look k spends 1 / (k (k + 1)) of the error rate, and these add up to 1 however many there are.
    """
    weights = [capped_sample_weight(cohort, arm) for arm in arms]
    sums = np.array([np.bincount(cohort, w * x) for w in weights for x in (rewards, units)])
    level = 1 - thresholds.CANARY_ERROR_RATE / (look * (look + 1))
    return jackknife(lambda total: total[0] / total[1] - total[2] / total[3], sums, level)


def _measure(batch: LoggedBatch, trial: Policy, live: Policy) -> tuple[Array, Array, str]:
    """Each bar's reward, what it is counted per, and the unit of their ratio."""
    if not trial.timing or trial.timing == live.timing:
        rewards = batch.per_bar(batch.rewards.sum(axis=1))
        return rewards, np.ones(len(batch)), f"{unit_of(trial.reward)} per bar"
    # Another timing accepts less by design, so it is credited for the attention that it spares.
    columns = batch.columns
    saved = LoggedBatch(batch.lexicon, batch.log, letters_saved).rewards.sum(axis=1)
    net = batch.per_bar(saved - trial.timing.attention_cost * columns.shown)
    further_words = np.maximum(columns.words_accepted, 1) - 1
    return net, further_words + (columns.prefix == ""), "keystrokes per word"
