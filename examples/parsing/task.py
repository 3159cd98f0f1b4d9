"""Parsing as a search task. Its one loss comes at the end: the number of wrong heads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from examples.parsing.features import N_ATOMS, TEMPLATES, extract
from examples.parsing.transitions import ACTIONS, apply, initial, legal, reference, wrong_heads
from examples.parsing.treebank import Sentence
from phrasebar.compiled import Array, allocating_kernel
from phrasebar.trainer.search.hashed_classifier import HashedClassifier, score
from phrasebar.trainer.search.task import LossToGo

_ALLOWED = [tuple(action for action in ACTIONS if bits >> action & 1) for bits in range(8)]


@dataclass(eq=False, slots=True)
class State:
    sentence: Sentence
    parse: Array
    actions: Sequence[int]


def start(sentence: Sentence) -> State:
    parse = initial(len(sentence.rows))
    return State(sentence, parse, _ALLOWED[legal(parse)])


class Parsing:
    def __init__(self, quality: int) -> None:
        self.quality = quality  # of the reference

    def actions(self, state: State) -> Sequence[int]:
        return state.actions

    def features(self, state: State) -> Array:
        features = np.empty(len(TEMPLATES), np.int64)
        extract(state.parse, state.sentence.tokens, np.empty(N_ATOMS, np.int64), features)
        return features

    def step(self, state: State, action: int) -> tuple[State, float]:
        apply(parse := state.parse.copy(), action)
        actions = _ALLOWED[legal(parse)]
        loss = 0 if actions else wrong_heads(parse, state.sentence.gold)
        return State(state.sentence, parse, actions), loss

    def reference(self, state: State) -> int:
        return reference(state.parse, state.sentence.gold, self.quality)

    def roll_outs(self, learner: HashedClassifier) -> tuple[LossToGo[State], LossToGo[State]]:
        """Compiled, for LOLS. A finished state's loss was counted on the way to it."""

        def by_reference(state: State) -> float:
            gold = state.sentence.gold
            parse = finish_by_reference(state.parse, gold, self.quality)
            return wrong_heads(parse, gold) if state.actions else 0

        def by_learner(state: State) -> float:
            parse = finish(state.parse, state.sentence.tokens, learner.weights)
            return wrong_heads(parse, state.sentence.gold) if state.actions else 0

        return by_reference, by_learner


def parse_with(learner: HashedClassifier, sentence: Sentence) -> Array:
    return finish(initial(len(sentence.rows)), sentence.tokens, learner.weights)


def attachment_score(parses: Sequence[Array], sentences: Sequence[Sentence]) -> float:
    """UAS: the percentage of words, punctuation included, that have their gold head."""
    wrong = sum(wrong_heads(parse, s.gold) for parse, s in zip(parses, sentences, strict=True))
    return 100 - 100 * wrong / sum(len(sentence.rows) for sentence in sentences)


@allocating_kernel
def finish(parse: Array, tokens: Array, weights: Array) -> Array:
    """The parser itself."""
    parse, atoms = parse.copy(), np.empty(N_ATOMS, np.int64)
    features = np.empty(len(TEMPLATES), np.int64)
    while legal(parse):
        extract(parse, tokens, atoms, features)
        best, least = 0, np.inf
        for action in ACTIONS:
            cost = score(weights, features, action) if legal(parse) >> action & 1 else np.inf
            if cost < least:
                best, least = action, cost
        apply(parse, best)
    return parse


@allocating_kernel
def finish_by_reference(parse: Array, gold: Array, quality: int) -> Array:
    parse = parse.copy()
    while legal(parse):
        apply(parse, reference(parse, gold, quality))
    return parse
