"""A reward model: how likely each shown word is to be accepted.

The writer picks one first word or none (a multinomial logit), then goes on or stops at each later
word (a logit). Before any data, the odds are those of the language model and advisers.
"""

from functools import cached_property

import numpy as np
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.policy.features import BASE_WEIGHTS, MARK_MATRIX, word_matrix
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.logit import Choices, fit_logit

_RAREST = 1e-9
_MANY = (2, 3, 4)  # words of one kind in a phrase


class RewardFeatures:
    """The reward model's features for the words of a batch."""

    def __init__(self, batch: LoggedBatch) -> None:
        self.batch = batch
        draws = batch.rescorer.draws
        self._words, self._marks = batch.spread(draws.word), batch.spread(draws.marks)[:, 0]
        self._evidence = [batch.spread(column) for column in draws.evidence.T.astype(np.float32)]
        self._matrix = matrix = word_matrix(batch.lexicon.vocabulary).astype(np.float32)
        self._typing = (batch.columns.prefix != "")[batch.bar]
        self._log_odds = _base_log_odds(batch)

        counts = np.zeros((len(batch.bar), matrix.shape[1]), np.float32)
        for words, shown in zip(self._words.T, batch.shown.T, strict=True):
            counts += matrix[words] * shown[:, None]
        lengths = batch.shown.sum(axis=1, keepdims=True, dtype=np.float32)
        self._previewed = (counts - matrix[self._words[:, 0]]).clip(min=0) / lengths.clip(min=1)
        self._many = np.column_stack([counts >= many for many in _MANY])
        self._many_beside = np.column_stack([batch.of_rivals(x) > 0 for x in self._many.T])

    def design(self, phrases: Array, position: int) -> Array:
        """A row of features for the word at `position` in each of some phrases."""
        first, slot = position == 0, self.batch.slot[phrases]
        log_odds, typing = self._log_odds[phrases, position], self._typing[phrases] & first
        features = {
            "base_log_odds": log_odds,  # first, as the only one whose prior is 1
            "first_word": first,
            "third_word_or_later": position > 1,
            "completion": typing,
            "second_slot_or_later": first & (slot > 0),
            "third_slot_or_later": first & (slot > 1),
            "constant": 1,
            "base_log_odds*first_word": log_odds * first,
            "base_log_odds*completion": log_odds * typing,
        }
        blocks = {
            "situation": np.stack(np.broadcast_arrays(*features.values()), 1),
            "first_word": self._matrix[self._words[phrases, 0]],
            "mean_later_word": self._previewed[phrases],
            "this_later_word": self._matrix[self._words[phrases, position]] * (not first),
            "marks": MARK_MATRIX[self._marks[phrases]] * first,
            "advice": np.stack([grid[phrases, position] for grid in self._evidence], 1),
            # A writer can tire of a kind of word, in one phrase or across the bar.
            "many_of_a_kind": self._many[phrases],
            "many_in_another_slot": self._many_beside[phrases] & first,
        }
        return np.concatenate(list(blocks.values()), axis=1, dtype=np.float32)


def _base_log_odds(batch: LoggedBatch) -> Array:
    """The language model's odds on each word: a first word's are against taking none."""
    log_chances, _ = batch.rescorer.score(BASE_WEIGHTS)
    chances = np.exp(batch.spread(log_chances)).clip(_RAREST, 1 - _RAREST)
    # Later slots were scored without the first words before them: undo that.
    misses = np.log1p(-chances[:, 0])
    before = misses.cumsum() - misses
    chances[:, 0] *= np.exp(before - before[np.arange(len(before)) - batch.slot])
    others = 1 - chances
    others[:, 0] = 1 - batch.per_bar(chances[:, 0] * batch.shown[:, 0])[batch.bar]
    return np.asarray(np.log(chances / others.clip(min=1e-3)).clip(min=-15))


class TrainingSet:
    """The bars that one fit learns from."""

    def __init__(self, features: RewardFeatures, sample_weight: Array) -> None:
        self.features, self.batch, self.sample_weight = features, features.batch, sample_weight

    @cached_property
    def reward_model(self) -> Array:
        batch, sample_weight = self.batch, self.sample_weight
        reached = batch.shown & (sample_weight[batch.bar, None] > 0)
        reached[:, 1:] &= batch.accepted[:, :-1]
        positions, phrases = np.nonzero(reached.T)
        design = np.concatenate(
            [self.features.design(phrases[positions == k], k) for k in range(reached.shape[1])]
        )
        bars = batch.bar[phrases]
        # First words of one bar are one choice; each later word is a choice of its own.
        choice = np.cumsum((positions > 0) | (np.diff(bars, prepend=-1) != 0)) - 1
        choices = Choices(design, choice, batch.accepted[phrases, positions], sample_weight[bars])
        return fit_logit(choices, prior=np.eye(design.shape[1])[0])

    @cached_property
    def predicted_rewards(self) -> Array:
        """The reward model's prediction for every word of the batch, held out or not."""
        return predict_rewards(self.features, self.reward_model)


def predict_rewards(features: RewardFeatures, coefficients: Array) -> Array:
    """Each word's value times its chance of being accepted."""
    batch, coefficients = features.batch, coefficients.astype(np.float32)
    utility = np.full(batch.shown.shape, -np.inf)
    for position, shown in enumerate(batch.shown.T):
        for phrases in np.array_split(np.flatnonzero(shown), len(shown) // 20_000 + 1):
            utility[phrases, position] = features.design(phrases, position) @ coefficients
    chances, weight = expit(utility), np.exp(utility[:, 0].clip(max=50))
    chances[:, 0] = weight / (1 + batch.per_bar(weight))[batch.bar]
    return np.asarray(chances.cumprod(axis=1) * batch.values)
