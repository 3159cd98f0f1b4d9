"""A reward model: how likely each shown word is to be accepted.

The writer picks one first word or none (a multinomial logit), then goes on or stops at each later
word (a logit). Before any data, the odds are the language model's own.
"""

from functools import cached_property

import numpy as np
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.policy.features import BASE_WEIGHTS, MARK_MATRIX, word_matrix
from phrasebar.trainer import log as logs
from phrasebar.trainer.logit import Choices, fit_logit
from phrasebar.trainer.sample import Sample

_RAREST = 1e-9
_MANY = (2, 3, 4)  # words of one kind in a phrase


class Appearance:
    """What a sample's words look like to the reward model."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        draws = sample.scorer.draws
        self._words, self._marks = sample.spread(draws.word), sample.spread(draws.marks)[:, 0]
        self._matrix = matrix = word_matrix(sample.lexicon.vocabulary).astype(np.float32)
        self._typing = (logs.column(sample.log, "prefix") != "")[sample.bar]
        self._log_odds = _base_log_odds(sample)

        counts = sum(
            (
                matrix[words] * shown[:, None]
                for words, shown in zip(self._words.T, sample.shown.T, strict=True)
            ),
            np.zeros((len(sample.bar), matrix.shape[1]), np.float32),
        )
        lengths = sample.shown.sum(axis=1, keepdims=True, dtype=np.float32)
        self._previewed = (counts - matrix[self._words[:, 0]]).clip(min=0) / lengths.clip(min=1)
        self._many = np.column_stack([counts >= many for many in _MANY])
        self._many_beside = np.column_stack([sample.of_rivals(x) > 0 for x in self._many.T])

    def design(self, phrases: Array, position: int) -> Array:
        """A row of features for the word at `position` in each of some phrases."""
        first, slot = position == 0, self.sample.slot[phrases]
        log_odds, typing = self._log_odds[phrases, position], self._typing[phrases] & first
        situation = (log_odds, first, position > 1, typing, first & (slot > 0), first & (slot > 1))
        blocks = [
            np.stack(np.broadcast_arrays(*situation, 1, log_odds * first, log_odds * typing), 1),
            self._matrix[self._words[phrases, 0]],
            self._previewed[phrases],
            self._matrix[self._words[phrases, position]] * (not first),
            MARK_MATRIX[self._marks[phrases]] * first,
            # More of a good thing may stop being good, and may spoil the phrases beside it.
            self._many[phrases],
            self._many_beside[phrases] & first,
        ]
        return np.concatenate(blocks, axis=1, dtype=np.float32)


def _base_log_odds(sample: Sample) -> Array:
    """The language model's odds on each word: a first word's are against taking none."""
    log_chances, _ = sample.scorer.score(BASE_WEIGHTS)
    chances = np.exp(sample.spread(log_chances)).clip(_RAREST, 1 - _RAREST)
    # Later slots were scored without the first words before them: undo that.
    misses = np.log1p(-chances[:, 0])
    before = misses.cumsum() - misses
    chances[:, 0] *= np.exp(before - before[np.arange(len(before)) - sample.slot])
    others = 1 - chances
    others[:, 0] = 1 - sample.per_bar(chances[:, 0] * sample.shown[:, 0])[sample.bar]
    return np.asarray(np.log(chances / others.clip(min=1e-3)).clip(min=-15))


class TrainingSet:
    """The bars that one fit learns from."""

    def __init__(self, seen: Appearance, influence: Array) -> None:
        self.seen, self.sample, self.influence = seen, seen.sample, influence

    @cached_property
    def reward_model(self) -> Array:
        sample, influence = self.sample, self.influence
        reached = sample.shown & (influence[sample.bar, None] > 0)
        reached[:, 1:] &= sample.accepted[:, :-1]
        positions, phrases = np.nonzero(reached.T)
        design = np.concatenate(
            [self.seen.design(phrases[positions == k], k) for k in range(reached.shape[1])]
        )
        bars = sample.bar[phrases]
        # First words of one bar are one choice; each later word is a choice of its own.
        choice = np.cumsum((positions > 0) | (np.diff(bars, prepend=-1) != 0)) - 1
        choices = Choices(design, choice, sample.accepted[phrases, positions], influence[bars])
        return fit_logit(choices, prior=np.eye(design.shape[1])[0])

    @cached_property
    def expected(self) -> Array:
        """The reward model's prediction for every word of the sample, held out or not."""
        return expected_rewards(self.seen, self.reward_model)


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
