"""A reward model: how likely each shown word is to be accepted.

The writer picks one first word or none (a multinomial logit), then goes on or stops at each later
word (a logit). Before any data, the odds are those of the language model and advisers.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from phrasebar.compiled import Array
from phrasebar.policy.features import BASE_WEIGHTS, MARK_MATRIX, word_matrix
from phrasebar.trainer.estimation.bars import Bars
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.logit import Choices, fit_logit
from phrasebar.trainer.estimation.word_offsets import Evidence, Floors

_RAREST = 1e-9
_MOST_BARS = 15_000  # ample for the coefficients; the offsets learn from all
_OFFSET_ROUNDS = 2
_MANY = (2, 3, 4)  # words of one kind in a phrase


class RewardFeatures[Batch: Bars]:
    """The reward model's features for the words of a batch."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        draws = batch.rescorer.draws
        self._words, is_first = batch.spread(draws.word), np.nonzero(batch.drawn)[1] == 0
        self._marks = draws.marks[is_first]
        self._evidence = [batch.spread(column) for column in draws.evidence.T.astype(np.float32)]
        self._matrix = matrix = word_matrix(batch.lexicon.vocabulary).astype(np.float32)
        # The numbers of each word, and of each first word's pair, among the keys of batch.space.
        self.word_keys = batch.space.number_of_word[self._words]
        self.pair_keys = draws.pair[is_first]
        self._log_odds = _base_log_odds(batch).astype(np.float32)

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
        log_odds, typing = (
            self._log_odds[phrases, position],
            self.batch.is_completion[phrases] & first,
        )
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


def _base_log_odds(batch: Bars) -> Array:
    """The language model's odds on each word: a first word's are against taking none."""
    log_chances, _ = batch.rescorer.score(batch.space.padded(BASE_WEIGHTS))
    chances = np.exp(batch.spread(log_chances)).clip(_RAREST, 1 - _RAREST)
    # Later slots were scored without the first words before them: undo that.
    misses = np.log1p(-chances[:, 0])
    before = misses.cumsum() - misses
    chances[:, 0] *= np.exp(before - before[np.arange(len(before)) - batch.slot])
    others = 1 - chances
    others[:, 0] = 1 - batch.per_bar(chances[:, 0] * batch.shown[:, 0])[batch.bar]
    return np.asarray(np.log(chances / others.clip(min=1e-3)).clip(min=-15))


class RewardModel(NamedTuple):
    coefficients: Array
    offsets: Array  # to the log odds of words and pairs, by number


class TrainingSet:
    """The bars that one fit learns from."""

    def __init__(
        self,
        features: RewardFeatures[LoggedBatch],
        sample_weight: Array,
        rough_offsets: Array | None = None,
    ) -> None:
        """With `rough_offsets`, the coefficients leave to the words what is particular to them."""
        self.features, self.batch, self.sample_weight = features, features.batch, sample_weight
        self._rough_offsets = rough_offsets

    def sample(self, most: int) -> Array:
        """The rows of up to this many of its bars, in order."""
        rows = np.flatnonzero(self.sample_weight)
        return np.sort(np.random.default_rng(0).permutation(rows)[:most])

    @cached_property
    def reward_model(self) -> RewardModel:
        return RewardModel(self._coefficients, self.offsets_from(self.sample_weight))

    def offsets_from(self, sample_weight: Array) -> Array:
        """Words get offsets for what the features leave unexplained, and pairs for the rest."""
        features, batch = self.features, self.batch
        offsets = np.zeros(len(batch.space.keys) + 1)
        floors = Floors(batch, sample_weight)
        for numbers, of_pairs in ((features.word_keys[:, 0], False), (features.pair_keys, True)):
            evidence, own = Evidence(batch, numbers, sample_weight), np.zeros(len(offsets))
            lowest = floors.given(offsets, of_pairs)
            for _ in range(_OFFSET_ROUNDS if numbers.any() else 0):  # words of a bar compete
                chances = _chances(features, self._utilities[:, :1], offsets + own)[:, 0]
                own = np.maximum(evidence.log_ratios(chances, own), lowest)
            offsets = offsets + own
        return offsets

    def log_likelihoods(self, offsets: Array) -> Array:
        """For each bar, ln of the chance of the first word taken, or of none."""
        chances = _chances(self.features, self._utilities[:, :1], offsets)[:, 0]
        batch, taken = self.batch, self.batch.accepted[:, 0]
        outcome = np.where(
            batch.per_bar(taken), batch.per_bar(chances * taken), 1 - batch.per_bar(chances)
        )
        return np.asarray(np.log(outcome.clip(min=_RAREST)))

    @cached_property
    def _utilities(self) -> Array:
        return _utilities(self.features, self._coefficients)

    @cached_property
    def _coefficients(self) -> Array:
        batch, sample_weight = self.batch, self.sample_weight
        reached = batch.shown & np.isin(batch.bar, self.sample(_MOST_BARS))[:, None]
        reached[:, 1:] &= batch.accepted[:, :-1]
        positions, phrases = np.nonzero(reached.T)
        design = np.concatenate(
            [self.features.design(phrases[positions == k], k) for k in range(reached.shape[1])]
        )
        if (offsets := self._rough_offsets) is not None:
            pairs = self.features.pair_keys[phrases] * (positions == 0)
            design[:, 0] += offsets[self.features.word_keys[phrases, positions]] + offsets[pairs]
        bars = batch.bar[phrases]
        # First words of one bar are one choice; each later word is a choice of its own.
        choice = np.cumsum((positions > 0) | (np.diff(bars, prepend=-1) != 0)) - 1
        choices = Choices(design, choice, batch.accepted[phrases, positions], sample_weight[bars])
        return fit_logit(choices, prior=np.eye(design.shape[1])[0])

    @cached_property
    def predicted_rewards(self) -> Array:
        """The reward model's prediction for every phrase of the batch, held out or not."""
        return _rewards(self.features, self._utilities, self.reward_model.offsets)


def predict_rewards(features: RewardFeatures[Any], model: RewardModel) -> Array:
    return _rewards(features, _utilities(features, model.coefficients), model.offsets)


def _rewards(features: RewardFeatures[Any], utility: Array, offsets: Array) -> Array:
    """For each phrase, the sum of each word's value times its chance of being accepted."""
    return np.asarray(
        np.einsum("ij,ij->i", _chances(features, utility, offsets), features.batch.values)
    )


def _utilities(features: RewardFeatures[Any], coefficients: Array) -> Array:
    batch, coefficients = features.batch, coefficients.astype(np.float32)
    utility = np.full(batch.shown.shape, -np.inf, np.float32)
    for position, shown in enumerate(batch.shown.T):
        for phrases in np.array_split(np.flatnonzero(shown), len(shown) // 20_000 + 1):
            utility[phrases, position] = features.design(phrases, position) @ coefficients
    return utility


def _chances(features: RewardFeatures[Any], utility: Array, offsets: Array) -> Array:
    batch, keys = features.batch, features.word_keys[:, : utility.shape[1]]
    utility = utility + offsets.astype(np.float32)[keys]
    weight = np.exp((utility[:, 0] + offsets[features.pair_keys]).clip(max=50))
    chances = expit(utility, out=utility)
    chances[:, 0] = weight / (1 + batch.per_bar(weight))[batch.bar]
    return np.asarray(chances.cumprod(axis=1, out=chances))
