"""Fitting weights: by the paper's Eq. 4, or by doubly robust TIP, which is the default."""

from collections.abc import Callable
from functools import partial

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import MAX_SLOTS
from phrasebar.trainer.estimation.bars import Bars
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.evaluation import check_model
from phrasebar.trainer.estimation.reward_model import RewardFeatures, TrainingSet, predict_rewards
from phrasebar.trainer.estimation.word_offsets import common_keys
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.objectives import Rewarded, doubly_robust_objective, tip_objective
from phrasebar.trainer.fitting.optimiser import maximise

STEPS = 3
CALLS_PER_STEP = 15
SOFTENING = 0.7  # new bars come from a softer policy, since a sharp one shows few alternatives
COPIES = 3  # bars drawn for each context, which serve as one another's baseline
FEWEST_CONTEXTS, MOST_CONTEXTS = 1200, 3000
MOST_RESIDUAL_BARS, MOST_RESIDUAL_WORDS = 15_000, 120_000
L2_PENALTY = 2.0  # in bars' worth of reward per squared step from the parent
IMPORTED_L2_PENALTY = 0.005  # the same, as a share of the reward

Fit = Callable[[TrainingSet, Policy], Policy]


def fit_paper(training: TrainingSet, parent: Policy) -> Policy:
    """Maximise Eq. 4. It is not concave, so the start matters: this climbs from the parent."""
    return _fit_tip(training, training.batch.rewards.sum(axis=1), parent, l2=0.0)


def fit_default(training: TrainingSet, parent: Policy) -> Policy:
    if not (training.sample_weight[training.batch.bar] @ training.batch.rewards).any():
        return parent
    if training.batch.is_imported:
        # Another model drew these bars, so ours cannot redraw them. With logged rewards Eq. 4
        # would rest on a few accepted phrases of high weight; predicted ones use every phrase.
        return _fit_tip(training, training.predicted_rewards, parent, IMPORTED_L2_PENALTY)
    return _fit_doubly_robust(training, parent)


OBJECTIVES: dict[str, Fit] = {"default": fit_default, "paper": fit_paper}


def with_words_for(fit: Fit, batch: LoggedBatch, parent: Policy) -> LoggedBatch:
    """The bars, with room for each word and pair that a fit may weigh. Eq. 4 adds none."""
    return batch.with_words([*parent.words, *([] if fit is fit_paper else common_keys(batch))])


def fit_whole(
    batch: LoggedBatch, parent: Policy, fit: Fit, included: Array | bool = True
) -> Policy:
    """One fit on all the included bars, within the trust region, and with no gate."""
    batch = with_words_for(fit, batch, parent)
    check_model(batch)
    sample_weight = capped_sample_weight(batch.cohort, np.ones(len(batch), bool) & included)
    fits = batch.space.vector(fit(TrainingSet(RewardFeatures(batch), sample_weight), parent))[None]
    is_covered = trust_region.coverage_limit(batch, sample_weight, parent)
    return batch.space.policy(parent, trust_region.project(batch, parent, fits, is_covered)[0])


def _fit_tip(training: TrainingSet, rewards: Array, parent: Policy, l2: float) -> Policy:
    part, rewards = _weighted(training, training.sample(len(training.batch)), rewards)
    if not rewards.any():
        return parent
    objective = partial(tip_objective, Rewarded(part, rewards / rewards.sum()))
    start = training.batch.space.vector(parent)
    return training.batch.space.policy(parent, maximise(objective, start, start, l2, calls=40))


def _fit_doubly_robust(training: TrainingSet, parent: Policy) -> Policy:
    """Each step redraws bars in the logged contexts, so a fit can go beyond M of the log."""
    batch, sample_weight, random = training.batch, training.sample_weight, np.random.default_rng(0)
    bars, start = sample_weight.sum(), batch.space.vector(parent)
    mean_reward = (sample_weight[batch.bar] @ batch.rewards).sum() / bars
    rows = training.sample(
        min(MOST_RESIDUAL_BARS, MOST_RESIDUAL_WORDS * len(batch) // int(batch.drawn.sum()))
    )
    part, errors = _weighted(training, rows, batch.rewards.sum(axis=1) - training.predicted_rewards)
    residuals = Rewarded(part, errors / (mean_reward * sample_weight[rows].sum()))
    contexts = int(np.clip(bars / 4, FEWEST_CONTEXTS, MOST_CONTEXTS))
    # An offset is in nats, as `lm`'s feature is. The fit begins with them taken at their word.
    words = start[0] * training.reward_model.offsets[1:]
    weights = np.concatenate([parent.vector, words])
    for _ in range(STEPS):
        chosen = random.choice(len(batch), contexts, p=sample_weight / bars).repeat(COPIES)
        softening = np.clip(REFERENCE.weights["lm"] / weights[0], SOFTENING, 1)
        softer = Sampler(batch.lexicon, batch.space.policy(parent, weights * softening))
        drawn = batch.redraw(softer, chosen, random)
        predicted = predict_rewards(RewardFeatures(drawn), training.reward_model)
        advantages = _advantages(drawn, predicted) / (len(drawn) * mean_reward)
        objective = partial(doubly_robust_objective, Rewarded(drawn, advantages), residuals)
        weights = maximise(objective, weights, start, L2_PENALTY / len(rows), CALLS_PER_STEP, words)
        del softer, drawn, objective  # or two steps' tables would be in memory at once
    return batch.space.policy(parent, weights)


def _weighted(training: TrainingSet, rows: Array, rewards: Array) -> Rewarded:
    """Some of its bars, apart, so that folds can be fitted at once."""
    bar = training.batch.bar
    per_phrase = rewards * training.sample_weight[bar]
    return Rewarded(training.batch.take(rows), per_phrase[np.isin(bar, rows)])


def _advantages(drawn: Bars, rewards: Array) -> Array:
    """Each phrase's reward, less the mean for its slot in its context."""
    group = drawn.bar // COPIES * MAX_SLOTS + drawn.slot
    means = np.bincount(group, rewards)[group] / np.bincount(group)[group]
    return np.asarray((rewards - means) * COPIES / (COPIES - 1))
