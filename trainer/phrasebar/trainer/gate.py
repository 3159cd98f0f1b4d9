"""Fitting a candidate, and deciding whether writers should see it.

Writers are split into folds. Each fold's bars judge a fit that never saw its writers, so the
whole log serves as held-out data; the candidate is the mean of those fits.
"""

import dataclasses
import logging
import zlib
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer import restraint, screening
from phrasebar.trainer.acceptance import Appearance, TrainingSet
from phrasebar.trainer.estimators import Interval
from phrasebar.trainer.evaluation import FEWEST_WRITERS, Evaluation, evaluate
from phrasebar.trainer.fitting import Fit
from phrasebar.trainer.gain import ESTIMATOR, Prediction, Trial, held_out_gain, predict
from phrasebar.trainer.objectives import M
from phrasebar.trainer.sample import Sample, capped_influence

FOLDS = 3
STEPS = (0.25, 0.5, 1.0)  # shares of the way from the live policy to the fit
FEWEST_BARS = 500

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    publish: bool
    reason: str
    candidate: Policy | None = None
    gain: Interval | None = None  # in reward per bar, over the live policy
    held_out: Evaluation | None = None
    evidence: dict[str, Any] = field(default_factory=dict)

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


def folds(log: logs.Log, count: int) -> Array:
    """Each row's fold. A writer stays in the same one from run to run."""
    return np.array([zlib.crc32(writer.encode()) % count for writer in log["writer"].to_pylist()])


def screen(sample: Sample, live: Policy, usable: Array | bool = True) -> tuple[Array, Array, str]:
    """Which bars may be fitted; which of the `usable` may judge; and why none may, if so."""
    plausible = screening.plausible_writers(sample)
    under_live = plausible & (logs.column(sample.log, "policy_version") == live.version)
    judging = under_live & usable
    bars, writers = judging.sum(), len(np.unique(sample.writer[judging]))
    objection = ""
    if writers < FEWEST_WRITERS:
        objection = (
            f"too few writers under the live policy: {writers}, and {FEWEST_WRITERS} are needed"
        )
    elif bars < FEWEST_BARS:
        objection = f"too few bars under the live policy: {bars}, and {FEWEST_BARS} are needed"
    elif screening.omits_ignored(sample, under_live):
        objection = "reporting looks skewed: almost no ignored bars were reported"
    return plausible, judging, objection


def fit_and_judge(sample: Sample, live: Policy, fit: Fit) -> Verdict:
    """Fit on bars from any policy; judge on the live one's, where its reward needs no estimate."""
    plausible, judging, objection = screen(sample, live)
    if objection:
        return Verdict(False, objection)
    seen, fold = Appearance(sample), folds(sample.log, FOLDS)
    trials = []
    for held in range(FOLDS):
        log.info("fitting", extra={"fold": f"{held + 1} of {FOLDS}", "bars": len(sample)})
        training = TrainingSet(seen, capped_influence(sample.writer, plausible & (fold != held)))
        if training.influence.any():
            fitted = live.with_vector(fit(training, live))
            trials.append(Trial(fitted, training, judging & (fold == held)))

    log.info("judging", extra={"bars": int(judging.sum())})
    baseline = predict(sample, [trial._replace(policy=live) for trial in trials])
    if screening.favours_the_accepted(sample, baseline):
        return Verdict(False, "reporting looks skewed: the bars are not a fair sample of the draws")
    influence = capped_influence(sample.writer, judging)
    verdict = _boldest_sure_step(sample, influence, live, trials, baseline)
    verdict.evidence["bars_fitted"] = int(plausible.sum())
    verdict.evidence["writers_set_aside"] = len(np.unique(sample.writer[~plausible]))
    return verdict


def _boldest_sure_step(
    sample: Sample, influence: Array, live: Policy, trials: list[Trial], baseline: Prediction
) -> Verdict:
    """A log can often prove a short step where it cannot prove a long one.

    Steps are tested from the shortest, stopping at the first doubt, so that together they risk no
    more false gains than a single test would.
    """
    fits = np.array([trial.policy.vector for trial in trials])
    fits = restraint.restrain(sample, influence, live, fits)
    verdict = Verdict(False, "the candidate would explore too little")
    for share in STEPS:
        stepped = live.vector + share * (fits - live.vector)
        candidate = live.with_vector(stepped.mean(axis=0))
        nats = restraint.exploration(Sampler(sample.lexicon, candidate), sample.log)
        if nats < restraint.EXPLORATION_FLOOR:
            continue
        shortened = [
            trial._replace(policy=live.with_vector(weights))
            for trial, weights in zip(trials, stepped, strict=True)
        ]
        step = _judge(sample, influence, candidate, shortened, baseline)
        step.evidence.update(exploration=nats, step=share)
        if candidate.version == live.version:
            return step.refused("the fit found nothing to change")
        if not step.publish:
            return verdict if verdict.publish else step
        verdict = step
    return verdict


def _judge(
    sample: Sample, influence: Array, candidate: Policy, trials: list[Trial], baseline: Prediction
) -> Verdict:
    gain, log_weights = held_out_gain(sample, influence, trials, baseline)
    held_out = evaluate(sample, log_weights, influence)
    evidence = {
        "estimator": ESTIMATOR,
        "bars_judged": held_out.bars,
        "writers": held_out.writers,
        "live_reward": held_out.logged.value,
        "effective_size": held_out.at(M).effective_size,
        "mean_weight": held_out.at(M).mean_weight,
    }
    verdict = Verdict.by_gain(candidate, gain, "per bar, on held-out writers", evidence, held_out)
    if held_out.at(M).effective_size < restraint.FEWEST_EFFECTIVE / 2:
        return verdict.refused("the candidate is too far from the live policy for the log to judge")
    return verdict


def fit_whole(sample: Sample, parent: Policy, fit: Fit, included: Array | None = None) -> Policy:
    """One fit on all the included bars, within the same limits, and with no judgement."""
    influence = capped_influence(
        sample.writer, np.ones(len(sample), bool) if included is None else included
    )
    fits = restraint.restrain(
        sample, influence, parent, fit(TrainingSet(Appearance(sample), influence), parent)[None]
    )
    return parent.with_vector(fits[0])
