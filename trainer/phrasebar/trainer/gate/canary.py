"""Judging a canary by what its writers really did, against everyone else."""

import math
import time
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.store.registry import Canary
from phrasebar.trainer import thresholds
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.estimators import Interval, jackknife
from phrasebar.trainer.estimation.reward_model import RewardFeatures
from phrasebar.trainer.estimation.rewards import letters_saved, unit_of
from phrasebar.trainer.gate import gain as gains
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
    elif (look := _look(batch, arms, canary, trial, live)).decision != "waiting":
        return look
    else:
        _, reason, difference, unit = look
    overdue = time.time() - canary.since > thresholds.LONGEST_CANARY_DAYS * 86400
    return CanaryVerdict("abandoned" if overdue else "waiting", reason, difference, unit)


def _look(
    batch: LoggedBatch, arms: list[Array], canary: Canary, trial: Policy, live: Policy
) -> CanaryVerdict:
    """The trainer's weights are judged for like requests, and the plain difference has a veto.

    A better policy leaves fewer and harder requests, which hides much of its gain per bar.
    """
    rewards, units, unit = _measure(batch, trial, live)
    compare = partial(compare_arms, batch.cohort, units=units, look=canary.looks + 1)
    weights = [capped_sample_weight(batch.cohort, arm) for arm in arms]
    plain = difference = compare(rewards, arms=weights)
    if canary.by_trainer and trial.timing == live.timing and plain.high >= 0:
        batch = batch.with_words([*trial.words, *live.words])
        errors, predicted = _explained(batch, trial, live, arms[0] | arms[1])
        difference = compare(errors, arms=_pooled(batch, trial, live, weights), predicted=predicted)
    reason = f"canary {canary.version} differs from the rest by {difference} {unit}"
    if difference is not plain:
        reason += f" for like requests, and by {plain.value:.3f} in all"
    usual = rewards[arms[1]].sum() / units[arms[1]].sum()
    tolerated_loss = thresholds.TOLERATED_LOSS * usual * canary.by_trainer
    if plain.value > -tolerated_loss and is_better(difference, tolerated_loss):
        return CanaryVerdict("promoted", reason, difference, unit)
    return CanaryVerdict(
        "rolled_back" if difference.high < 0 else "waiting", reason, difference, unit
    )


def is_better(difference: Interval, tolerated_loss: float) -> bool:
    """Probably better, and surely no worse than is tolerated.

    To be sure of a gain of 2% takes 200,000 bars. The trainer's candidates have done better on
    held-out writers already, so for them it is enough to rule out harm.
    """
    return difference.low > -max(tolerated_loss, 0) and difference.is_probably_positive


def compare_arms(
    cohort: Array,
    rewards: Array,
    units: Array,
    arms: list[Array],
    look: int,
    predicted: Array | float = 0.0,
) -> Interval:
    """Σ rewards / Σ units in the first arm, less the second's; plus the mean of `predicted`.

    An arm is a weight for each bar. Look k spends 1 / (k (k + 1)) of the error rate, and these
    add up to 1 however many there are.
    """
    columns = [arm * x for arm in arms for x in (rewards, units)]
    columns += [(arms[0] + arms[1]) * x for x in (predicted, 1)]
    sums = np.array([np.bincount(cohort, column) for column in columns])
    level = 1 - thresholds.CANARY_ERROR_RATE / (look * (look + 1))
    return jackknife(lambda t: t[0] / t[1] - t[2] / t[3] + t[4] / t[5], sums, level)


def _pooled(batch: LoggedBatch, trial: Policy, live: Policy, arms: list[Array]) -> list[Array]:
    """Share each bar between the arms, by the chance that each drew it (the balance heuristic).

    The means stay as they were, but the luck of a bar that both policies draw alike cancels out.
    """
    log_odds = batch.per_bar((batch.ratios_of(trial) - batch.ratios_of(live)).sum(axis=1))
    log_odds += np.log(arms[0].sum() / arms[1].sum())
    chance = np.where(batch.same_model, expit(log_odds), arms[0] > 0)
    return [(arms[0] + arms[1]) * share for share in (chance, 1 - chance)]


def _explained(
    batch: LoggedBatch, trial: Policy, live: Policy, included: Array
) -> tuple[Array, Array]:
    """For each bar, r − r̂; and r̂ of a new bar from the trial policy, less r̂ of one from the live.

    The reward model is a control variate. It takes out how hard each request was. What
    it gets wrong about a policy stays in the errors of that policy's side.
    """
    parts = gains.split(RewardFeatures(batch), trial, included, included)
    new, old = (
        gains.predict(batch, [part._replace(policy=policy) for part in parts]).redrawn
        for policy in (trial, live)
    )
    return batch.per_bar(gains.held_out_errors(batch, parts)), new - old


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
