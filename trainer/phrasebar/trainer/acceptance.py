"""A reward model: how likely each shown word is to be accepted.

The writer picks one first word or none (a multinomial logit), then goes on or stops at each later
word (a logit). Before any data, the odds are the language model's own.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.policy.features import BASE_WEIGHTS, MARK_MATRIX, word_matrix
from phrasebar.trainer import log as logs
from phrasebar.trainer.sample import Sample

_RIDGE = 0.25
_RAREST = 1e-9


class Appearance:
    """What a sample's words look like to the reward model."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        draws = sample.scorer.draws
        self._words, self._marks = sample.spread(draws.word), sample.spread(draws.marks)[:, 0]
        self._matrix = word_matrix(sample.lexicon.vocabulary).astype(np.float32)
        self._typing = (logs.column(sample.log, "prefix") != "")[sample.bar]
        self._share = 1 / sample.shown.sum(axis=1, keepdims=True, dtype=np.float32).clip(min=1)
        self._previewed = self._share * sum(
            (
                self._matrix[self._words[:, k]] * sample.shown[:, k, None]
                for k in range(1, sample.shown.shape[1])
            ),
            np.zeros((len(sample.bar), self._matrix.shape[1]), np.float32),
        )

        chances = np.exp(sample.spread(sample.scorer.score(BASE_WEIGHTS)[0])).clip(
            _RAREST, 1 - _RAREST
        )
        # Later slots were scored without the first words before them: undo that.
        misses = np.log1p(-chances[:, 0])
        before = misses.cumsum() - misses
        chances[:, 0] *= np.exp(before - before[np.arange(len(before)) - sample.slot])
        others = 1 - chances
        others[:, 0] = 1 - sample.per_bar(chances[:, 0] * sample.shown[:, 0])[sample.bar]
        self._log_odds = np.log(chances / others.clip(min=1e-3)).clip(min=-15)

    def design(self, phrases: Array, position: int) -> Array:
        """A row of features for the word at `position` in each of some phrases."""
        first, slot = position == 0, self.sample.slot[phrases]
        log_odds, typing = self._log_odds[phrases, position], self._typing[phrases] & first
        situation = (log_odds, first, position > 1, typing, first & (slot > 0), first & (slot > 1))
        whole = (
            self._previewed[phrases] + self._matrix[self._words[phrases, 0]] * self._share[phrases]
        )
        return np.column_stack(
            [
                *np.broadcast_arrays(*situation, 1, log_odds * first, log_odds * typing),
                self._matrix[self._words[phrases, 0]],
                self._previewed[phrases],
                whole**2,  # more of a good thing may stop being good
                self._matrix[self._words[phrases, position]] * (not first),
                MARK_MATRIX[self._marks[phrases]] * first,
            ]
        ).astype(np.float32)


def fit_acceptance(seen: Appearance, influence: Array) -> Array:
    """The coefficients of greatest likelihood, pulled slightly towards the language model."""
    sample = seen.sample
    reached = sample.shown & (influence[sample.bar, None] > 0)
    reached[:, 1:] &= sample.accepted[:, :-1]
    positions, phrases = np.nonzero(reached.T)
    design = np.concatenate(
        [seen.design(phrases[positions == k], k) for k in range(reached.shape[1])]
    )
    taken, counted = sample.accepted[phrases, positions], influence[sample.bar[phrases]]
    # First words of one bar are one choice; each later word is a choice of its own.
    choice = np.where(positions == 0, sample.bar[phrases], len(sample) + np.arange(len(phrases)))
    _, leaders, choice = np.unique(choice, return_index=True, return_inverse=True)
    prior = np.eye(design.shape[1])[0]
    scale = 1 / np.sqrt(
        0.1 * np.einsum("ij,ij->j", design, design) + 2 * _RIDGE
    )  # a preconditioner

    def loss(step: Array) -> tuple[float, Array]:
        shift = step * scale
        utility = (design @ (prior + shift).astype(np.float32)).astype(float).clip(max=50)
        weight = np.exp(utility)
        total = 1 + np.bincount(choice, weight)
        surprise = counted[leaders] @ np.log(total) - (counted * taken) @ utility
        errors = (counted * (weight / total[choice] - taken)).astype(np.float32)
        return surprise + _RIDGE * shift @ shift, (errors @ design + 2 * _RIDGE * shift) * scale

    result = minimize(
        loss, 0 * prior, jac=True, method="L-BFGS-B", options={"maxfun": 150, "ftol": 1e-7}
    )
    return np.asarray(prior + result.x * scale)


def expected_rewards(seen: Appearance, coefficients: Array) -> Array:
    """Each word's value times its chance of being accepted."""
    sample = seen.sample
    utility = np.full(sample.shown.shape, -np.inf)
    for position, shown in enumerate(sample.shown.T):
        for phrases in np.array_split(np.flatnonzero(shown), len(shown) // 20_000 + 1):
            utility[phrases, position] = seen.design(phrases, position) @ coefficients.astype(
                np.float32
            )
    chances, weight = expit(utility), np.exp(utility[:, 0].clip(max=50))
    chances[:, 0] = weight / (1 + sample.per_bar(weight))[sample.bar]
    return np.asarray(chances.cumprod(axis=1) * sample.values)
