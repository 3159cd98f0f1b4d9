"""Buzzing as a search task. The loss is minus the lead over the humans who played the question."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from examples.learning import products
from examples.quizbowl.questions import Question, terms
from phrasebar.compiled import Array

WAIT, BUZZ = ACTIONS = range(2)
RIGHT, WRONG = 10, -5  # a wrong answer costs nothing once the question is over


@dataclass(eq=False)
class Tossup:
    """A question as one guesser heard it. Each array has a row for each word."""

    question: Question
    guesses: list[str]
    confidences: Array  # measures that a threshold could be put on
    evidence: Array  # those, and all else that the buzzer sees
    leads: Array


def hear(
    question: Question, parts: Sequence[Array], answers: Sequence[str], clues: Array
) -> Tossup:
    """The guess has the best sum of `parts`. `clues` counts the texts read about each answer."""
    scores, words = np.sum(parts, axis=0), np.arange(len(question.words))
    best = scores.argmax(axis=1)
    top = scores[words, best]
    mean, spread = scores.mean(axis=1), scores.std(axis=1) + 1e-6
    scores[words, best] = -np.inf
    margin = top - scores.max(axis=1)
    confidences = np.column_stack(
        [5 * top, 20 * margin, (top - mean) / spread / 10, margin / spread / 5]
    )

    guesses = [answers[index] for index in best]
    held = words - np.maximum.accumulate(words * (np.diff(best, prepend=-1) != 0))
    spoken = {term: i for i in words[::-1] for term in terms(question.words[i])}
    # A question does not name its own answer.
    named = [spoken.get(guess.split()[-1], np.inf) <= i for i, guess in enumerate(guesses)]
    giveaway = words >= spoken.get("points", np.inf)  # "For 10 points" opens the last clue
    others = [np.ones(len(words)), words / 100, np.log1p(held) / 4, np.log(clues[best]) / 3]
    for part in parts:  # what it makes of the guess, and how much it would prefer another
        others += [10 * part[words, best], 20 * (part.max(axis=1) - part[words, best])]
    evidence = np.column_stack([confidences, *others, named, giveaway])
    right = np.array([question.is_answered_by(guess) for guess in guesses])
    return Tossup(question, guesses, confidences, evidence, leads(question, right))


def leads(question: Question, right: Array) -> Array:
    """Our points less the humans', if we mean to buzz at each word: the mean over their rooms.

    Humans win a tie. After a wrong answer, the other side hears the rest and may still answer.
    """
    words, last = np.arange(len(right)), len(right) - 1
    rooms = []
    for position, they_are_right in question.buzzes:
        theirs = RIGHT if they_are_right else WRONG * (position < last)
        we_first = np.where(right, RIGHT, WRONG * (words < last) - RIGHT * they_are_right)
        they_first = RIGHT * (right[-1] and not they_are_right) - theirs
        rooms.append(np.where(words < position, we_first, they_first))
    return np.asarray(np.mean(rooms, axis=0))


class State(NamedTuple):
    tossup: Tossup
    word: int = 0  # past the last, once we have buzzed


class Buzzing:
    def actions(self, state: State) -> Sequence[int]:
        left = len(state.tossup.leads) - state.word
        return ACTIONS if left > 1 else (BUZZ,) if left else ()

    def features(self, state: State) -> Array:
        return products(state.tossup.evidence[state.word])

    def step(self, state: State, action: int) -> tuple[State, float]:
        tossup, word = state
        if action == BUZZ:
            return State(tossup, len(tossup.leads)), -tossup.leads.item(word)
        return State(tossup, word + 1), 0.0

    def reference(self, state: State) -> int:
        """The oracle buzzes once the guess is right, unless it must."""
        tossup, word = state
        right = tossup.question.is_answered_by(tossup.guesses[word])
        return BUZZ if right or word + 1 == len(tossup.leads) else WAIT
