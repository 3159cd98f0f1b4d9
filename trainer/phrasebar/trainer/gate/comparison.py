"""Did it help? What writers really did, beside those who were held back on the baseline."""

import math
import time
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtrit

from phrasebar.compiled import Array
from phrasebar.policy.lexicon import Lexicon
from phrasebar.trainer.estimation.estimators import Interval, jackknife
from phrasebar.trainer.estimation.rewards import Reward, letters_saved
from phrasebar.trainer.thresholds import FEWEST_BASELINE_COHORTS, LEVEL

PERIODS = (1, 7, 28)  # in days, before today and with it


class Tallies(NamedTuple):
    """An entry for each group of like bars."""

    day: Array
    cohort: Array  # as a number
    is_baseline: Array
    is_compared: Array  # it has a cohort, and was served since the comparison began
    bars: Array
    reward: Array
    saved: Array  # keystrokes. Each bar is one that was pressed.


class Measures(NamedTuple):
    """Of some days. The differences are None where either side has too few cohorts."""

    bars: int
    keystrokes_saved: Interval  # %, over all writers
    keystrokes_gain: Interval | None  # in percentage points, over the baseline
    reward_gain: Interval | None  # % of the baseline's reward per bar


class Comparison(NamedTuple):
    periods: dict[int, Measures]
    days: dict[int, Measures]  # by days since 1970

    @property
    def figures(self) -> dict[str, float]:
        """For metrics and `status`. Each name has its unit."""
        figures = dict[str, float]()
        names = ("keystrokes_saved_percent", "keystrokes_gain_points", "reward_gain_percent")
        for days, (_, *intervals) in self.periods.items():
            for name, interval in zip(names, intervals, strict=True):
                if interval and math.isfinite(interval.low):
                    parts = {"": interval.value, "_low": interval.low, "_high": interval.high}
                    figures |= {f"{name}_{days}d{part}": value for part, value in parts.items()}
        return figures


def tally(
    lexicon: Lexicon, outcomes: pa.Table, reward: Reward, baseline: frozenset[str]
) -> Tallies:
    """From `reader.count_outcomes`."""
    accepted, cohort = outcomes["accepted"].combine_chunks(), outcomes["cohort"].combine_chunks()
    row, bars = np.asarray(pc.list_parent_indices(accepted)), np.asarray(outcomes["bars"])
    typed = pc.if_else(
        np.diff(row, prepend=-1) > 0, outcomes["prefix"].combine_chunks().take(row), ""
    )
    worth, saved = (
        bars * np.bincount(row, measure(lexicon, accepted.flatten(), typed), len(bars))
        for measure in (reward, letters_saved)
    )
    return Tallies(
        np.asarray(outcomes["day"]),
        np.asarray(cohort.dictionary_encode().indices),
        np.asarray(pc.is_in(cohort, pa.array(baseline, pa.string()))),
        np.asarray(pc.and_(outcomes["is_later"], pc.not_equal(cohort, ""))),
        bars,
        worth,
        saved,
    )


def compare(tallies: Tallies) -> Comparison:
    age = time.time() // 86400 - tallies.day
    periods = {days: measure(tallies, age <= days) for days in PERIODS if (age <= days).any()}
    days = np.unique(tallies.day[age <= max(PERIODS)]).tolist()
    return Comparison(periods, {day: measure(tallies, tallies.day == day) for day in days})


def measure(tallies: Tallies, included: Array) -> Measures:
    def by_cohort(rows: Array) -> Array:
        columns = (tallies.saved, tallies.saved + tallies.bars, tallies.reward, tallies.bars)
        sums = np.array([np.bincount(tallies.cohort[rows], column[rows]) for column in columns])
        return np.asarray(sums[:, sums[-1] > 0])

    everyone, compared = by_cohort(included), included & tallies.is_compared
    saved, bars = (
        jackknife(lambda total: 100 * total[0] / total[1], everyone),
        int(everyone[-1].sum()),
    )
    rest, held = (by_cohort(compared & (tallies.is_baseline == side)) for side in (False, True))
    if min(rest.shape[1], held.shape[1]) < FEWEST_BASELINE_COHORTS or not held[2].any():
        return Measures(bars, saved, None, None)
    usual = held[2].sum() / held[3].sum()
    keystrokes = _difference(rest[:2], held[:2], 100)
    return Measures(bars, saved, keystrokes, _difference(rest[2:], held[2:], 100 / usual))


def _difference(one: Array, other: Array, scale: float) -> Interval:
    """Of two ratios of sums over cohorts, by Welch's interval: the baseline has few cohorts."""
    sides = [jackknife(lambda total: scale * total[0] / total[1], sums) for sums in (one, other)]
    freedoms, quantile = np.array([one.shape[1], other.shape[1]]) - 1, (1 + LEVEL) / 2
    variances = (
        [side.high - side.value for side in sides] / stdtrit(freedoms, quantile)
    ) ** 2 + 1e-30
    freedom = variances.sum() ** 2 / (variances**2 / freedoms).sum()
    value, margin = (
        sides[0].value - sides[1].value,
        stdtrit(freedom, quantile) * variances.sum() ** 0.5,
    )
    return Interval(value, float(value - margin), float(value + margin))
