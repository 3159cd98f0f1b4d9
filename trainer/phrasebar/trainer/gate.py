"""Fitting a candidate, and deciding whether writers should see it.

Writers are split into folds. Each fold's bars judge a fit that never saw its writers, so the
whole log serves as held-out data; the candidate is the mean of those fits.
"""

import logging
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import estimators, restraint, screening
from phrasebar.trainer import log as logs
from phrasebar.trainer.acceptance import Appearance, expected_rewards, fit_acceptance
from phrasebar.trainer.estimators import Interval, Totals
from phrasebar.trainer.evaluation import FEWEST_WRITERS, Evaluation, evaluate, phrase_log_weights
from phrasebar.trainer.fitting import Fit
from phrasebar.trainer.objectives import M
from phrasebar.trainer.sample import Sample, capped_influence
from phrasebar.trainer.weighting import extrapolated

FOLDS = 3
FEWEST_BARS = 500
ESTIMATOR = "doubly robust TIP (M = 10, truncated weight restored) on held-out writers"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Verdict:
    publish: bool
    reason: str
    candidate: Policy | None = None
    gain: Interval | None = None  # in reward per bar, over the live policy
    held_out: Evaluation | None = None
    evidence: dict[str, Any] = field(default_factory=dict)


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
    seen, fold, influence = (
        Appearance(sample),
        folds(sample.log, FOLDS),
        capped_influence(sample.writer, judging),
    )
    trainings = [
        capped_influence(sample.writer, plausible & (fold != held)) for held in range(FOLDS)
    ]
    fitted = []
    for number, training in enumerate(trainings, 1):
        log.info("fitting", extra={"fold": f"{number} of {FOLDS}", "bars": len(sample)})
        fitted.append(fit(seen, training, live))

    fits, nats = restraint.restrain(sample, influence, live, np.array(fitted))
    candidate = live.with_vector(fits.mean(axis=0))

    log.info("judging", extra={"bars": int(judging.sum())})
    trials = [
        _Trial(live.with_vector(weights), training, judging & (fold == held))
        for held, (weights, training) in enumerate(zip(fits, trainings, strict=True))
    ]
    gain, log_weights = _held_out_gain(seen, influence, trials)
    held_out = evaluate(sample, log_weights, influence)
    evidence = {
        "estimator": ESTIMATOR,
        "bars_fitted": int(plausible.sum()),
        "bars_judged": held_out.bars,
        "writers": held_out.writers,
        "writers_set_aside": len(np.unique(sample.writer[~plausible])),
        "live_reward": held_out.logged.value,
        "effective_size": held_out.at(M).effective_size,
        "mean_weight": held_out.at(M).mean_weight,
        "exploration": nats,
    }
    if screening.leans_towards(sample, judging, live, candidate):
        publish, reason = (
            False,
            "reporting looks skewed: the bars are not a fair sample of those drawn",
        )
    elif held_out.at(M).effective_size < restraint.FEWEST_EFFECTIVE / 2:
        publish, reason = (
            False,
            "the candidate is too far from the live policy for this log to judge",
        )
    elif nats < restraint.EXPLORATION_FLOOR:
        publish, reason = False, "the candidate would explore too little"
    else:
        publish = gain.low > 0 and candidate.version != live.version
        reason = f"{'a' if publish else 'no sure'} gain on held-out writers: {gain} per bar"
    return Verdict(publish, reason, candidate, gain, held_out, evidence)


def fit_whole(sample: Sample, parent: Policy, fit: Fit, included: Array | None = None) -> Policy:
    """One fit on all the included bars, within the same limits, and with no judgement."""
    influence = capped_influence(
        sample.writer, np.ones(len(sample), bool) if included is None else included
    )
    fits, _ = restraint.restrain(
        sample, influence, parent, fit(Appearance(sample), influence, parent)[None]
    )
    return parent.with_vector(fits[0])


class _Trial(NamedTuple):
    policy: Policy
    training: Array  # the influence of each bar on its fit
    held_out: Array


def _held_out_gain(
    seen: Appearance, influence: Array, trials: list[_Trial]
) -> tuple[Interval, Array]:
    """mean r̂(new bar) + Σ w·(r − r̂) / Σ w − mean r; and each phrase's ln w.

    Self-normalised TIP alone can be fooled: it rises when a policy leaves the log in hard
    contexts. The first term scores what the policy would show there, with its slots competing.
    """
    sample, random = seen.sample, np.random.default_rng(0)
    log_weights, errors, predicted = (
        np.zeros(len(sample.bar)),
        np.zeros(len(sample.bar)),
        np.zeros(len(sample)),
    )
    for policy, training, held_out in trials:
        if not (held_out.any() and training.any()):
            continue
        model, bars, rows = (
            fit_acceptance(seen, training),
            np.flatnonzero(held_out),
            held_out[sample.bar],
        )
        log_weights[rows] = phrase_log_weights(sample, policy, "phrase")[rows]
        errors[rows] = (sample.rewards - expected_rewards(seen, model)).sum(axis=1)[rows]
        drawn, origin = sample.redraw(Sampler(sample.lexicon, policy), bars, random)
        predicted[bars[origin]] = drawn.per_bar(
            expected_rewards(Appearance(drawn), model).sum(axis=1)
        )

    def gain(sums: Array) -> Array:
        totals = Totals(*sums[1:])
        return np.asarray(
            sums[0] / totals.bars + estimators.self_normalised(totals) - estimators.logged(totals)
        )

    weights = extrapolated(log_weights, influence[sample.bar], M)
    sums = estimators.by_writer(sample, weights, influence, errors)
    direct = np.bincount(sample.writer, influence * predicted)
    return estimators.jackknife(gain, np.vstack([direct, sums])), log_weights
