"""Fitting weights: by the paper's Eq. 4, or by doubly robust TIP, which is the default."""

from collections.abc import Callable

import numpy as np
from scipy.optimize import minimize

from phrasebar.compiled import Array
from phrasebar.policy.features import FEATURES, MARK_FEATURES
from phrasebar.policy.policy import HIGHEST, LM_RANGE, LOWEST, REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import log as logs
from phrasebar.trainer.acceptance import Appearance, TrainingSet, expected_rewards
from phrasebar.trainer.objectives import divergence, tip
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.weighting import PER_WORD, WEIGHTINGS

STEPS = 3
EVALUATIONS = 15  # per step
SOFTENING = 0.7  # new bars come from a softer policy, since a sharp one shows few alternatives
COPIES = 3  # bars drawn for each context, which serve as one another's baseline
FEWEST_CONTEXTS, MOST_CONTEXTS = 1200, 6000
STEP_COST = 0.004  # of the reward, per nat that a step moves a bar's distribution
CAUTION = 2.0  # the pull towards the parent, in bars' worth of reward per squared step
IMPORTED_CAUTION = 0.005  # the same pull, as a share of the reward
RESIDUAL_TRUST = 10_000  # the number of bars at which the reward model's errors count by half

# From weights to a share of the logged reward, and its gradient.
Value = Callable[[Array], tuple[float, Array]]
Fit = Callable[[TrainingSet, Policy], Array]


def fit_paper(training: TrainingSet, parent: Policy) -> Array:
    """Maximise Eq. 4. It is not concave, so the start matters: this climbs from the parent."""
    return _fit_tip(training, training.sample.rewards, parent, caution=0.0)


def fit_default(training: TrainingSet, parent: Policy) -> Array:
    if not (training.influence[training.sample.bar] @ training.sample.rewards).any():
        return parent.vector
    if logs.is_imported(training.sample.log):
        # Another model drew these bars, so ours cannot draw their like. Eq. 4 then rests on the
        # few accepted phrases of high weight; predicted rewards let every phrase speak.
        return _fit_tip(training, training.expected, parent, IMPORTED_CAUTION)
    return _fit_doubly_robust(training, parent)


OBJECTIVES: dict[str, Fit] = {"default": fit_default, "paper": fit_paper}


def _fit_tip(training: TrainingSet, rewards: Array, parent: Policy, caution: float) -> Array:
    sample = training.sample
    rewards = training.influence[sample.bar, None] * rewards
    if not rewards.any():
        return parent.vector
    shares = rewards / rewards.sum()

    def value(weights: Array) -> tuple[float, Array]:
        ratios, backward = sample.log_ratios(weights)
        total, gradient = tip(sample, WEIGHTINGS["phrase"], shares, ratios)
        return total, backward(gradient)

    return _climb(value, parent.vector, parent.vector, caution, evaluations=40)


def _fit_doubly_robust(training: TrainingSet, parent: Policy) -> Array:
    """Maximise  E_p[r̂] + Σ (r − r̂) · min(p/q, M) / n,  where r̂ is the reward model's prediction.

    The first term is estimated on new bars, drawn in the logged contexts at each step. So unlike
    Eq. 4 the fit sees what a policy would show instead, and is not held within M of the log.
    """
    sample, influence, random = training.sample, training.influence, np.random.default_rng(0)
    counted, bars = influence[sample.bar, None], influence.sum()
    logged = (counted * sample.rewards).sum()
    residuals = counted * (sample.rewards - training.expected) / logged
    residuals *= bars / (bars + RESIDUAL_TRUST)
    contexts = int(np.clip(bars / 4, FEWEST_CONTEXTS, MOST_CONTEXTS))

    def step_from(start: Array) -> Array:
        chosen = random.choice(len(sample), contexts, p=influence / bars).repeat(COPIES)
        softer = parent.with_vector(
            start * np.clip(REFERENCE.weights["lm"] / start[0], SOFTENING, 1)
        )
        drawn, origin = sample.redraw(Sampler(sample.lexicon, softer), chosen, random)
        advantages = _advantages(
            drawn, origin // COPIES, expected_rewards(Appearance(drawn), training.reward_model)
        )
        advantages /= len(drawn) * logged / bars

        def value(weights: Array) -> tuple[float, Array]:
            ratios, backward = drawn.log_ratios(weights)
            predicted, towards = tip(drawn, WEIGHTINGS["joint"], advantages, ratios)
            moved, away = divergence(drawn, ratios)
            logged_ratios, logged_backward = sample.log_ratios(weights)
            correction, correcting = tip(sample, PER_WORD, residuals, logged_ratios)
            gradient = backward(towards - STEP_COST * away) + logged_backward(correcting)
            return predicted - STEP_COST * moved + correction, gradient

        return _climb(value, start, parent.vector, CAUTION / bars, evaluations=EVALUATIONS)

    weights = parent.vector
    for _ in range(STEPS):
        weights = step_from(weights)
    return weights


def _advantages(drawn: Sample, context: Array, rewards: Array) -> Array:
    """Each phrase's reward, less the mean for its slot in its context."""
    group = context[drawn.bar] * (drawn.slot.max() + 1) + drawn.slot
    totals, advantages = rewards.sum(axis=1), np.zeros(rewards.shape)
    means = np.bincount(group, totals)[group] / np.bincount(group)[group]
    advantages[:, 0] = (totals - means) * COPIES / (COPIES - 1)
    return advantages


def _climb(value: Value, start: Array, parent: Array, caution: float, evaluations: int) -> Array:
    basis = _step_basis(parent)

    def loss(step: Array) -> tuple[float, Array]:
        wanted = parent + basis @ step
        weights = wanted.clip(LOWEST, HIGHEST)
        height, gradient = value(weights)
        uphill = gradient * (np.abs(wanted - weights) < 1e-9) @ basis
        return float(caution * step @ step) - height, 2 * caution * step - uphill

    sharpening = tuple((limit - parent[0]) / basis[0, 0] for limit in LM_RANGE)
    result = minimize(
        loss,
        np.linalg.solve(basis, start - parent),
        jac=True,
        method="L-BFGS-B",
        bounds=[sharpening, *[(None, None)] * (len(parent) - 1)],
        options={"maxfun": evaluations, "ftol": 1e-6},
    )
    return np.asarray((parent + basis @ result.x).clip(LOWEST, HIGHEST))


def _step_basis(weights: Array) -> Array:
    """Directions in which a step of 1 is about equally bold, whatever the parent's temperature.

    The first scales every weight, which sharpens the policy and keeps its preferences.
    Marks touch few words, so they take longer steps.
    """
    basis: Array = (
        np.diag([5.0 if name in MARK_FEATURES else 1.0 for name in FEATURES]) * weights[0] / 2
    )
    basis[:, 0] = weights
    return basis
