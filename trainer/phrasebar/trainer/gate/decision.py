"""Fitting a candidate, and deciding whether writers should see it.

Cohorts are split into folds. Each fold's bars judge a fit that never saw its writers, so the
whole log serves as held-out data; the candidate is the mean of those fits. It goes to everyone
only if logged reward alone shows its gain, and otherwise to a canary, which may also take the word
offsets of the whole log.
"""

import dataclasses
import logging
from collections.abc import Callable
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
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.methods import Fit, fit_paper, with_words_for
from phrasebar.trainer.gate import gain as gains
from phrasebar.trainer.gate import log_checks
from phrasebar.trainer.gate.canary import canary_share
from phrasebar.trainer.gate.gain import Baseline, FoldFit
from phrasebar.trainer.logs import schema
from phrasebar.trainer.thresholds import FEWEST_BARS, FEWEST_COHORTS, M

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
    plausible, judging, objection = screen(batch, live, withdrawals)
    if objection:
        return Verdict(False, objection)
    log.info("fitting", extra={"bars": len(batch)})
    batch = with_words_for(fit, batch, live)
    features = RewardFeatures(batch)
    fold_fits = _fit_each(gains.split(features, live, plausible, judging), fit)

    log.info("judging", extra={"bars": int(judging.sum())})
    baseline = Baseline.of(batch, live, fold_fits)
    sample_weight = capped_sample_weight(batch.cohort, judging)
    if log_checks.favours_the_accepted(batch, sample_weight, baseline.prediction):
        return Verdict(False, "reporting looks skewed: the bars are not a fair sample of the draws")
    evaluated = partial(evaluate_at_m, batch, sample_weight)
    if doubts := evaluated(live).doubts:
        return Verdict(False, f"with this model the log cannot judge any policy: {doubts[0]}")
    is_covered = trust_region.coverage_limit(batch, sample_weight, live)

    def allows(policy: Policy) -> bool:
        return is_covered(policy) and not evaluated(policy).doubts

    fits = np.array([batch.space.vector(fold_fit.policy) for fold_fit in fold_fits])
    fits = trust_region.project(batch, live, fits, allows)
    verdict = _longest_sure_step(batch, sample_weight, live, fits, fold_fits, baseline, withdrawals)
    is_proven = verdict.publish and not verdict.canary_share
    if fit is not fit_paper and not is_proven and not withdrawals.count:
        closer = gains.likelihood_gain(batch, sample_weight, plausible, fold_fits, live)
        if closer.low > thresholds.LEAST_LIKELIHOOD_GAIN:
            rough = np.mean([fold.training.reward_model.offsets for fold in fold_fits], axis=0)
            whole = TrainingSet(features, capped_sample_weight(batch.cohort, plausible), rough)
            verdict = _with_all_words(verdict, closer, whole, live, allows)
    verdict.evidence["bars_fitted"] = int(plausible.sum())
    verdict.evidence["cohorts_set_aside"] = batch.count_cohorts(~plausible)
    return verdict


def _fit_each(parts: list[FoldFit], fit: Fit) -> list[FoldFit]:
    def fitted(part: FoldFit) -> FoldFit:
        return part._replace(policy=fit(part.training, part.policy))

    return list(progress(gains.side_by_side(fitted, parts), "fitting", len(parts)))


def _with_all_words(
    verdict: Verdict,
    closer: Interval,
    whole: TrainingSet,
    live: Policy,
    allows: Callable[[Policy], bool],
) -> Verdict:
    """Give the candidate, or else the live policy, the word offsets of the whole log.

    Most words are rare, so the mean of the folds' offsets loses much of what the log knows. And
    reweighting is too noisy to show what one table adds to another, which a canary can.
    """
    batch, start = whole.batch, verdict.candidate if verdict.publish and verdict.candidate else live
    wanted = start.weights["lm"] * whole.reward_model.offsets[1:]
    fits = trust_region.project(batch, start, np.concatenate([start.vector, wanted])[None], allows)
    candidate = batch.space.policy(start, fits[0])
    nats = trust_region.exploration(batch, candidate)
    if candidate.version == start.version or nats < thresholds.EXPLORATION_FLOOR:
        return verdict
    if not verdict.publish:
        unit = "nats per 1,000 bars"
        reason = f"word weights that predict better, and have to be measured: {closer} {unit}"
        evidence = {"estimator": gains.LIKELIHOOD}
        verdict = Verdict(True, reason, None, closer, evidence, thresholds.CANARY_SHARES[-1], unit)
    verdict.evidence["exploration"] = nats
    return dataclasses.replace(verdict, candidate=candidate)


def _longest_sure_step(
    batch: LoggedBatch,
    sample_weight: Array,
    live: Policy,
    fits: Array,
    fold_fits: list[FoldFit],
    baseline: Baseline,
    withdrawals: Withdrawals,
) -> Verdict:
    """A log can often prove a short step where it cannot prove a long one.

    Steps are tested from the shortest, stopping at the first doubt, so that together they risk no
    more false gains than a single test would. Once one is sure, a canary may take a longer one
    that probably gains more: a small gain would take it days to confirm.
    """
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
        step = _judge(batch, sample_weight, candidate, shortened, baseline, verdict.gain)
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
    shorter: Interval | None,
) -> Verdict:
    """`shorter` is the gain of the last step that passed."""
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
    is_promising = shorter and gain.is_probably_positive and gain.value > shorter.value
    if is_proven or not (verdict.publish or is_promising):
        return verdict
    days = len(np.unique(batch.columns.issued_ms[sample_weight > 0] // schema.DAY_MS))
    return dataclasses.replace(
        verdict,
        publish=True,
        reason=f"a gain that rests on the reward model, and has to be measured: {gain} {unit}",
        canary_share=canary_share(gain.value, support.logged, support.cohorts, days),
    )
