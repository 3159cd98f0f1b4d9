"""Fitting a candidate, and deciding whether writers should see it.

Cohorts are split into folds. Each fold's bars judge a fit that never saw its writers, so the
whole log serves as held-out data; the candidate is the mean of those fits. It goes to everyone
only if logged reward alone shows its gain, and otherwise to a canary.
"""

import dataclasses
import logging
import zlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.progress import progress
from phrasebar.trainer import thresholds
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.estimators import Interval
from phrasebar.trainer.estimation.evaluation import check_model, evaluate_at_m
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet
from phrasebar.trainer.estimation.rewards import unit_of
from phrasebar.trainer.estimation.word_offsets import common_keys
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.methods import Fit
from phrasebar.trainer.gate import gain as gains
from phrasebar.trainer.gate import log_checks
from phrasebar.trainer.gate.canary import canary_share
from phrasebar.trainer.gate.gain import Baseline, FoldFit
from phrasebar.trainer.logs import schema
from phrasebar.trainer.thresholds import FEWEST_BARS, FEWEST_COHORTS, FOLDS, M

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    publish: bool
    reason: str
    candidate: Policy | None = None
    gain: Interval | None = None  # in reward per bar, over the live policy
    evidence: dict[str, Any] = field(default_factory=dict)
    canary_share: float | None = None  # set where the gain has still to be measured
    unit: str = ""  # of the gain

    @classmethod
    def by_gain(
        cls, candidate: Policy, gain: Interval, unit: str, evidence: dict[str, Any]
    ) -> Self:
        """Publish if the whole interval is above zero."""
        reason = f"{'a' if gain.low > 0 else 'no sure'} gain: {gain} {unit}"
        return cls(gain.low > 0, reason, candidate, gain, evidence=evidence, unit=unit)

    def refused(self, reason: str) -> Self:
        return dataclasses.replace(self, publish=False, reason=reason)


@dataclass(frozen=True)
class Withdrawals:
    """Policies taken back for being worse, which the same evidence must not bring back."""

    last_ms: int = 0  # only bars served since then may judge
    count: int = 0  # under this live policy; each halves the step that a canary may take


def folds(log: schema.Log, count: int) -> Array:
    """Each row's fold. A cohort stays in the same one from run to run."""
    return np.array([zlib.crc32(cohort.encode()) % count for cohort in schema.Columns(log).cohort])


def screen(
    batch: LoggedBatch, live: Policy, withdrawals: Withdrawals, usable: Array | bool = True
) -> tuple[Array, Array, str]:
    """Which bars may be fitted; which of the `usable` may judge; and why none may, if so."""
    check_model(batch)
    plausible = log_checks.plausible_cohorts(batch)
    under_live = plausible & (batch.columns.policy_version == live.version)
    is_new = batch.columns.rollout_ms >= withdrawals.last_ms
    judging = under_live & is_new & usable
    bars, cohorts = judging.sum(), batch.count_cohorts(judging)
    where = "under the live policy"
    if (under_live & ~is_new).any():
        where += " since the last rollback"
    objection = ""
    if cohorts < FEWEST_COHORTS:
        objection = f"too few writers {where}: {cohorts} cohorts, and {FEWEST_COHORTS} are needed"
    elif bars < FEWEST_BARS:
        objection = f"too few bars {where}: {bars}, and {FEWEST_BARS} are needed"
    elif log_checks.omits_ignored(batch, under_live):
        objection = "reporting looks skewed: almost no ignored bars were reported"
    return plausible, judging, objection


def fit_and_judge(
    batch: LoggedBatch, live: Policy, fit: Fit, withdrawals: Withdrawals = Withdrawals()
) -> Verdict:
    """Fit on bars from any policy; judge on the live one's, where its reward needs no estimate."""
    batch = batch.with_words([*live.words, *common_keys(batch)])
    plausible, judging, objection = screen(batch, live, withdrawals)
    if objection:
        return Verdict(False, objection)
    features, fold = RewardFeatures(batch), folds(batch.log, FOLDS)
    log.info("fitting", extra={"bars": len(batch)})

    def fit_without(held: int) -> FoldFit:
        training = TrainingSet(
            features, capped_sample_weight(batch.cohort, plausible & (fold != held))
        )
        return FoldFit(fit(training, live), training, judging & (fold == held))

    fitted = [held for held in range(FOLDS) if (plausible & (fold != held)).any()]
    with ThreadPoolExecutor(FOLDS) as threads:  # the kernels let go of the interpreter lock
        fold_fits = list(progress(threads.map(fit_without, fitted), "fitting", len(fitted)))

    log.info("judging", extra={"bars": int(judging.sum())})
    baseline = Baseline.of(batch, live, fold_fits)
    sample_weight = capped_sample_weight(batch.cohort, judging)
    if log_checks.favours_the_accepted(batch, sample_weight, baseline.prediction):
        return Verdict(False, "reporting looks skewed: the bars are not a fair sample of the draws")
    verdict = _longest_sure_step(batch, sample_weight, live, fold_fits, baseline, withdrawals)
    verdict.evidence["bars_fitted"] = int(plausible.sum())
    verdict.evidence["cohorts_set_aside"] = batch.count_cohorts(~plausible)
    return verdict


def _longest_sure_step(
    batch: LoggedBatch,
    sample_weight: Array,
    live: Policy,
    fold_fits: list[FoldFit],
    baseline: Baseline,
    withdrawals: Withdrawals,
) -> Verdict:
    """A log can often prove a short step where it cannot prove a long one.

    Steps are tested from the shortest, stopping at the first doubt, so that together they risk no
    more false gains than a single test would.
    """
    evaluated = partial(evaluate_at_m, batch, sample_weight)
    if doubts := evaluated(live).doubts:
        return Verdict(False, f"with this model the log cannot judge any policy: {doubts[0]}")
    fits = np.array([batch.space.vector(fold_fit.policy) for fold_fit in fold_fits])
    is_covered = trust_region.coverage_limit(batch, sample_weight, live)
    fits = trust_region.project(
        batch, live, fits, lambda p: is_covered(p) and not evaluated(p).doubts
    )
    verdict = Verdict(False, "the candidate would explore too little")
    start = batch.space.vector(live)
    for share in progress(thresholds.STEPS, "judging", len(thresholds.STEPS)):
        stepped = start + share * (fits - start)
        candidate = batch.space.policy(live, stepped.mean(axis=0))
        if (nats := trust_region.exploration(batch, candidate)) < thresholds.EXPLORATION_FLOOR:
            continue
        shortened = [
            fold_fit._replace(policy=batch.space.policy(live, weights))
            for fold_fit, weights in zip(fold_fits, stepped, strict=True)
        ]
        step = _judge(batch, sample_weight, candidate, shortened, baseline)
        step.evidence.update(exploration=nats, step=share)
        if candidate.version == live.version:
            return step.refused("the fit found nothing to change")
        if step.canary_share and share > 0.5**withdrawals.count:
            step = step.refused("the gain rests on the reward model, whose last candidates failed")
        if not step.publish:
            return verdict if verdict.publish else step
        verdict = step
    return verdict


def _judge(
    batch: LoggedBatch,
    sample_weight: Array,
    candidate: Policy,
    fold_fits: list[FoldFit],
    baseline: Baseline,
) -> Verdict:
    ratios = gains.held_out_log_ratios(batch, fold_fits)
    predicted = gains.doubly_robust_gain(batch, sample_weight, fold_fits, ratios, baseline)
    logged = gains.whole_bar_gain(batch, sample_weight, ratios)
    is_proven = predicted.low > 0 and logged.low > 0
    support = evaluate_at_m(batch, sample_weight, candidate)
    evidence = {
        "estimator": gains.WHOLE_BAR if is_proven else gains.DOUBLY_ROBUST,
        "bars_judged": support.bars,
        "cohorts": support.cohorts,
        "live_reward": support.logged.value,
        "effective_phrases": support.at(M).effective_size,
        "mean_weight": support.at(M).mean_weight,
    }
    gain, unit = logged if is_proven else predicted, f"{unit_of(candidate.reward)} per bar"
    verdict = Verdict.by_gain(candidate, gain, f"{unit}, on held-out writers", evidence)
    if support.doubts:
        return verdict.refused(f"the log cannot judge the candidate: {support.doubts[0]}")
    if is_proven or not verdict.publish:
        return verdict
    days = len(np.unique(batch.columns.issued_ms[sample_weight > 0] // schema.DAY_MS))
    return dataclasses.replace(
        verdict,
        reason=f"a gain that rests on the reward model, and has to be measured: {gain} {unit}",
        canary_share=canary_share(gain.value, support.logged, support.cohorts, days),
    )
