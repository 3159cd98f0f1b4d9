"""The ways to train the parser. Each returns the learner, whose weights are the whole model."""

from collections.abc import Iterator, Sequence

import numpy as np

from examples.learning import in_batches
from examples.parsing.task import Parsing, State, start
from examples.parsing.transitions import ACTIONS, OPTIMAL
from examples.parsing.treebank import TAG, Sentence
from phrasebar.compiled import Array
from phrasebar.trainer.search.bandit import epsilon_greedy
from phrasebar.trainer.search.hashed_classifier import HashedClassifier
from phrasebar.trainer.search.imitation import RollIn, dagger, lols

BATCH, PASSES = 32, 4
BANDIT_BATCH, BANDIT_PASSES, BANDIT_RATE = 3000, 8, 0.03


def by_lols(
    sentences: Sequence[Sentence],
    seed: int,
    quality: int = OPTIMAL,
    roll_in: RollIn = "learned",
    beta: float = 1.0,
) -> HashedClassifier:
    task, random = Parsing(quality), np.random.default_rng(seed)
    learner = _blank_learner(sentences, random)
    batches = _batches(sentences, random, BATCH, PASSES, f"LOLS, {roll_in} roll-in, β = {beta}")
    lols(task, batches, learner, random, roll_in, beta, task.roll_outs(learner))
    return learner


def by_dagger(sentences: Sequence[Sentence], seed: int, quality: int) -> HashedClassifier:
    random = np.random.default_rng(seed)
    learner = _blank_learner(sentences, random)
    dagger(Parsing(quality), _batches(sentences, random, BATCH, PASSES, "DAgger"), learner)
    return learner


def by_bandit(
    learner: HashedClassifier, sentences: Sequence[Sentence], seed: int
) -> HashedClassifier:
    """Improve a parser that is told only how many heads it got wrong in each sentence."""

    def difficulty(state: State) -> Array:
        tags = state.sentence.tokens[:, TAG]
        return np.append(np.bincount(tags % 127, minlength=127), len(tags) ** 2)

    random, learner.rate = np.random.default_rng(seed), BANDIT_RATE
    batches = _batches(sentences, random, BANDIT_BATCH, BANDIT_PASSES, "bandit")
    epsilon_greedy(Parsing(OPTIMAL), batches, learner, random, epsilon=1, context=difficulty)
    return learner


def _blank_learner(sentences: Sequence[Sentence], random: np.random.Generator) -> HashedClassifier:
    """Little text has few features, and a smaller table stays in the processor's cache."""
    return HashedClassifier(len(ACTIONS), random, bits=20 if len(sentences) < 4000 else 22)


def _batches(
    sentences: Sequence[Sentence], random: np.random.Generator, size: int, passes: int, name: str
) -> Iterator[list[State]]:
    count = max(passes, passes * len(sentences) // size)
    return in_batches(list(map(start, sentences)), count, random, name, passes)
