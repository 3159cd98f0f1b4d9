"""Fitting a candidate, and deciding whether writers should see it.

Cohorts are split into folds. Each fold's bars judge a fit that never saw its writers, so the
whole log serves as held-out data; the candidate is the mean of those fits. It goes to everyone
only if logged reward alone shows its gain, and otherwise to a canary.
"""

import dataclasses
import logging
import zlib
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import gain as gains
from phrasebar.trainer import log as logs
from phrasebar.trainer import restraint, screening
from phrasebar.trainer.acceptance import Appearance, TrainingSet
from phrasebar.trainer.canary import canary_share
from phrasebar.trainer.estimators import Interval
from phrasebar.trainer.evaluation import Evaluation, evaluate
from phrasebar.trainer.fitting import Fit
from phrasebar.trainer.gain import Baseline, Trial
from phrasebar.trainer.sample import Sample, capped_influence
from phrasebar.trainer.thresholds import (
    EXPLORATION_FLOOR,
    FEWEST_BARS,
    FEWEST_COHORTS,
    FOLDS,
    STEPS,
    M,
)
from phrasebar.trainer.weighting import WEIGHTINGS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    publish: bool
    reason: str
    candidate: Policy | None = None
    gain: Interval | None = None  # in reward per bar, over the live policy
    held_out: Evaluation | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    canary_share: float | None = None  # set where the gain has still to be measured

    @classmethod
    def by_gain(
        cls,
        candidate: Policy,
        gain: Interval,
        unit: str,
        evidence: dict[str, Any],
        held_out: Evaluation | None = None,
    ) -> Self:
        """Publish if the whole interval is above zero."""
        reason = f"{'a' if gain.low > 0 else 'no sure'} gain: {gain} {unit}"
        return cls(gain.low > 0, reason, candidate, gain, held_out, evidence)

    def refused(self, reason: str) -> Self:
        return dataclasses.replace(self, publish=False, reason=reason)


@dataclass(frozen=True)
class Withdrawals:
    """Policies taken back for being worse, which the same evidence must not bring back."""

    last_ms: int = 0  # only bars served since then may judge
    count: int = 0  # under this live policy; each halves the step that a canary may take


def folds(log: logs.Log, count: int) -> Array:
    """Each row's fold. A cohort stays in the same one from run to run."""
    return np.array([zlib.crc32(cohort.encode()) % count for cohort in log["cohort"].to_pylist()])


def screen(
    sample: Sample, live: Policy, withdrawals: Withdrawals, usable: Array | bool = True
) -> tuple[Array, Array, str]:
    """Which bars may be fitted; which of the `usable` may judge; and why none may, if so."""
    screening.check_model(sample)
    plausible = screening.plausible_cohorts(sample)
    under_live = plausible & (logs.column(sample.log, "policy_version") == live.version)
    is_new = logs.column(sample.log, "rollout_ms") >= withdrawals.last_ms
    judging = under_live & is_new & usable
    bars, cohorts = judging.sum(), len(np.unique(sample.cohort[judging]))
    where = "under the live policy" + " since the last rollback" * bool(
        (under_live & ~is_new).any()
    )
    objection = ""
    if cohorts < FEWEST_COHORTS:
        objection = f"too few writers {where}: {cohorts} cohorts, and {FEWEST_COHORTS} are needed"
    elif bars < FEWEST_BARS:
        objection = f"too few bars {where}: {bars}, and {FEWEST_BARS} are needed"
    elif screening.omits_ignored(sample, under_live):
        objection = "reporting looks skewed: almost no ignored bars were reported"
    return plausible, judging, objection


def fit_and_judge(
    sample: Sample,
    live: Policy,
    fit: Fit,
    withdrawals: Withdrawals = Withdrawals(),
) -> Verdict:
    """Fit on bars from any policy; judge on the live one's, where its reward needs no estimate."""
    plausible, judging, objection = screen(sample, live, withdrawals)
    if objection:
        return Verdict(False, objection)
    seen, fold = Appearance(sample), folds(sample.log, FOLDS)
    trials = []
    for held in range(FOLDS):
        log.info("fitting", extra={"fold": f"{held + 1} of {FOLDS}", "bars": len(sample)})
        training = TrainingSet(seen, capped_influence(sample.cohort, plausible & (fold != held)))
        if training.influence.any():
            fitted = live.with_vector(fit(training, live))
            trials.append(Trial(fitted, training, judging & (fold == held)))

    log.info("judging", extra={"bars": int(judging.sum())})
    baseline, influence = (
        Baseline.of(sample, live, trials),
        capped_influence(sample.cohort, judging),
    )
    if screening.favours_the_accepted(sample, influence, baseline.prediction):
        return Verdict(False, "reporting looks skewed: the bars are not a fair sample of the draws")
    verdict = _longest_sure_step(sample, influence, live, trials, baseline, withdrawals)
    verdict.evidence["bars_fitted"] = int(plausible.sum())
    verdict.evidence["cohorts_set_aside"] = len(np.unique(sample.cohort[~plausible]))
    return verdict


def _longest_sure_step(
    sample: Sample,
    influence: Array,
    live: Policy,
    trials: list[Trial],
    baseline: Baseline,
    withdrawals: Withdrawals,
) -> Verdict:
    """A log can often prove a short step where it cannot prove a long one.

    Steps are tested from the shortest, stopping at the first doubt, so that together they risk no
    more false gains than a single test would.
    """
    evaluated = partial(restraint.as_evaluated, sample, influence)
    if doubts := evaluated(live).doubts:
        return Verdict(False, f"with this model the log cannot judge any policy: {doubts[0]}")
    fits = np.array([trial.policy.vector for trial in trials])
    is_covered = restraint.coverage_limit(sample, influence, live)
    fits = restraint.restrain(
        sample, live, fits, lambda p: is_covered(p) and not evaluated(p).doubts
    )
    verdict = Verdict(False, "the candidate would explore too little")
    for share in STEPS:
        stepped = live.vector + share * (fits - live.vector)
        candidate = live.with_vector(stepped.mean(axis=0))
        nats = restraint.exploration(Sampler(sample.lexicon, candidate), sample.log)
        if nats < EXPLORATION_FLOOR:
            continue
        shortened = [
            trial._replace(policy=live.with_vector(weights))
            for trial, weights in zip(trials, stepped, strict=True)
        ]
        step = _judge(sample, influence, candidate, shortened, baseline)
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
    sample: Sample, influence: Array, candidate: Policy, trials: list[Trial], baseline: Baseline
) -> Verdict:
    ratios = gains.held_out_log_ratios(sample, trials)
    predicted = gains.doubly_robust_gain(sample, influence, trials, ratios, baseline)
    logged = gains.whole_bar_gain(sample, influence, ratios)
    is_proven = predicted.low > 0 and logged.low > 0
    support = restraint.as_evaluated(sample, influence, candidate)
    evidence = {
        "estimator": gains.WHOLE_BAR if is_proven else gains.DOUBLY_ROBUST,
        "bars_judged": support.bars,
        "cohorts": support.cohorts,
        "live_reward": support.logged.value,
        "effective_size": support.at(M).effective_size,
        "mean_weight": support.at(M).mean_weight,
    }
    held_out = evaluate(sample, WEIGHTINGS["phrase"].log_weights(sample, ratios)[:, -1], influence)
    gain, unit = logged if is_proven else predicted, f"{candidate.reward} per bar"
    verdict = Verdict.by_gain(candidate, gain, f"{unit}, on held-out writers", evidence, held_out)
    if support.doubts:
        return verdict.refused(f"the log cannot judge the candidate: {support.doubts[0]}")
    if is_proven or not verdict.publish:
        return verdict
    days = len(np.unique(logs.column(sample.log, "issued_ms")[influence > 0] // logs.DAY_MS))
    return dataclasses.replace(
        verdict,
        reason=f"a gain that rests on the reward model, and has to be measured: {gain} {unit}",
        canary_share=canary_share(gain.value, support.logged, support.cohorts, days),
    )


def fit_whole(sample: Sample, parent: Policy, fit: Fit, included: Array | None = None) -> Policy:
    """One fit on all the included bars, within the same limits, and with no judgement."""
    screening.check_model(sample)
    influence = capped_influence(
        sample.cohort, np.ones(len(sample), bool) if included is None else included
    )
    fits = fit(TrainingSet(Appearance(sample), influence), parent)[None]
    is_covered = restraint.coverage_limit(sample, influence, parent)
    return parent.with_vector(restraint.restrain(sample, parent, fits, is_covered)[0])
