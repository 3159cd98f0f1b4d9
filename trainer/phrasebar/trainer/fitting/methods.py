"""Fitting weights: by the paper's Eq. 4, or by doubly robust TIP, which is the default."""

from collections.abc import Callable
from functools import partial

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.evaluation import check_model
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet, predict_rewards
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.objectives import Rewarded, doubly_robust_objective, tip_objective
from phrasebar.trainer.fitting.optimiser import maximise

STEPS = 3
CALLS_PER_STEP = 15
SOFTENING = 0.7  # new bars come from a softer policy, since a sharp one shows few alternatives
COPIES = 3  # bars drawn for each context, which serve as one another's baseline
FEWEST_CONTEXTS, MOST_CONTEXTS = 1200, 6000
L2_PENALTY = 2.0  # in bars' worth of reward per squared step from the parent
IMPORTED_L2_PENALTY = 0.005  # the same, as a share of the reward
SHRINKAGE_BARS = 10_000  # residuals are scaled by s = n / (n + this), for a log of n bars

Fit = Callable[[TrainingSet, Policy], Array]


def fit_paper(training: TrainingSet, parent: Policy) -> Array:
    """Maximise Eq. 4. It is not concave, so the start matters: this climbs from the parent."""
    return _fit_tip(training, training.batch.rewards, parent, l2=0.0)


def fit_default(training: TrainingSet, parent: Policy) -> Array:
    if not (training.sample_weight[training.batch.bar] @ training.batch.rewards).any():
        return parent.vector
    if training.batch.is_imported:
        # Another model drew these bars, so ours cannot redraw them. With logged rewards Eq. 4
        # would rest on a few accepted phrases of high weight; predicted ones use every phrase.
        return _fit_tip(training, training.predicted_rewards, parent, IMPORTED_L2_PENALTY)
    return _fit_doubly_robust(training, parent)


OBJECTIVES: dict[str, Fit] = {"default": fit_default, "paper": fit_paper}


def fit_whole(
    batch: LoggedBatch, parent: Policy, fit: Fit, included: Array | bool = True
) -> Policy:
    """One fit on all the included bars, within the trust region, and with no gate."""
    check_model(batch)
    sample_weight = capped_sample_weight(batch.cohort, np.ones(len(batch), bool) & included)
    fits = fit(TrainingSet(RewardFeatures(batch), sample_weight), parent)[None]
    is_covered = trust_region.coverage_limit(batch, sample_weight, parent)
    return parent.with_vector(trust_region.project(batch, parent, fits, is_covered)[0])


def _fit_tip(training: TrainingSet, rewards: Array, parent: Policy, l2: float) -> Array:
    rewards = training.sample_weight[training.batch.bar, None] * rewards
    if not rewards.any():
        return parent.vector
    objective = partial(tip_objective, Rewarded(training.batch, rewards / rewards.sum()))
    return maximise(objective, parent.vector, parent.vector, l2, calls=40)


def _fit_doubly_robust(training: TrainingSet, parent: Policy) -> Array:
    """Each step redraws bars in the logged contexts, so a fit can go beyond M of the log."""
    batch, sample_weight, random = training.batch, training.sample_weight, np.random.default_rng(0)
    row_weight, bars = sample_weight[batch.bar, None], sample_weight.sum()
    logged = (row_weight * batch.rewards).sum()
    errors = row_weight * (batch.rewards - training.predicted_rewards) / logged
    residuals = Rewarded(batch, errors * (bars / (bars + SHRINKAGE_BARS)))
    contexts, weights = int(np.clip(bars / 4, FEWEST_CONTEXTS, MOST_CONTEXTS)), parent.vector
    for _ in range(STEPS):
        chosen = random.choice(len(batch), contexts, p=sample_weight / bars).repeat(COPIES)
        softening = np.clip(REFERENCE.weights["lm"] / weights[0], SOFTENING, 1)
        softer = Sampler(batch.lexicon, parent.with_vector(weights * softening))
        drawn, origin = batch.redraw(softer, chosen, random)
        predicted = predict_rewards(RewardFeatures(drawn), training.reward_model)
        advantages = _advantages(drawn, origin // COPIES, predicted) / (len(drawn) * logged / bars)
        objective = partial(doubly_robust_objective, Rewarded(drawn, advantages), residuals)
        weights = maximise(objective, weights, parent.vector, L2_PENALTY / bars, CALLS_PER_STEP)
        del softer, drawn, objective  # or two steps' tables would be in memory at once
    return weights


def _advantages(drawn: LoggedBatch, context: Array, rewards: Array) -> Array:
    """Each phrase's reward, less the mean for its slot in its context."""
    group = context[drawn.bar] * (drawn.slot.max() + 1) + drawn.slot
    totals, advantages = rewards.sum(axis=1), np.zeros(rewards.shape)
    means = np.bincount(group, totals)[group] / np.bincount(group)[group]
    advantages[:, 0] = (totals - means) * COPIES / (COPIES - 1)
    return advantages
