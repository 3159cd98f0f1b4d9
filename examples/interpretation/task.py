"""Interpreting as a search task: one action after each German word. What is said stays said.

The loss is minus latency-BLEU: the mean, over the German words, of the BLEU of what had been said
by then, plus the BLEU of the finished translation.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from examples.interpretation.german import Grammar
from examples.interpretation.pairs import Pair, Words
from examples.interpretation.predictors import FinalVerb, Guess, NextWord
from examples.interpretation.translator import Translator
from examples.learning import products
from phrasebar.compiled import Array

WAIT, COMMIT, NEXT_WORD, VERB = ACTIONS = range(4)
ACTION_NAMES = ("wait", "commit", "next word", "verb")


class Outlook(NamedTuple):
    """All that the interpreter knows after some words. It is made from those words alone."""

    heard: Words
    next_word: Guess
    verb: Guess
    drafts: list[Words]  # the translation that each action would speak from
    evidence: list[float]


class Models:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        german = [pair.german for pair in pairs]
        self.grammar = Grammar(german)
        reordered = list(map(self.grammar.reorder, german))
        self.translator = Translator(reordered, [pair.english for pair in pairs])
        self.next_word = NextWord(german)
        verb_final = list(filter(self.grammar.is_verb_final, german))
        self.final_verb = FinalVerb(verb_final, np.random.default_rng(0))

    def outlook(self, heard: Words) -> Outlook:
        word, verb = self.next_word.guess(heard), self.final_verb.guess(heard)
        sources = (heard, (*heard, word.word), (*heard, verb.word))
        translations = [self.translator.translate(self.grammar.reorder(s)) for s in sources]
        scores, drafts = zip(*translations, strict=True)
        verbs = [w in self.grammar.verbs for w in heard]
        evidence = [
            *(word.probability, verb.probability, word.word in self.grammar.verbs),
            *(scores[0] / 10, (scores[1] - scores[0]) / 5, (scores[2] - scores[0]) / 5),
            *(1 / len(heard), verbs[-1], any(verbs), heard[-1].istitle(), "," in heard),
        ]
        return Outlook(heard, word, verb, [(), *drafts], evidence)


class Speech:
    """A pair, with the outlook after each of its words."""

    def __init__(self, pair: Pair, models: Models) -> None:
        self.pair, self.length = pair, len(pair.german)
        self.outlooks = [models.outlook(pair.german[: end + 1]) for end in range(self.length)]
        self.bleu = cache(lambda said: bleu(said, pair.english))


class State(NamedTuple):
    speech: Speech
    word: int = 0  # the German word just heard
    said: Words = ()


class Interpreting:
    def actions(self, state: State) -> Sequence[int]:
        """The last word is seen to be the last, and whatever is left must then be said."""
        left = state.speech.length - state.word
        return ACTIONS if left > 1 else (COMMIT,) if left else ()

    def features(self, state: State) -> Array:
        """The models' confidence and what each action would add, with all their products."""
        outlook, said = state.speech.outlooks[state.word], state.said
        additions = [unsaid(draft, said) for draft in outlook.drafts[1:]]
        values = [1.0, *outlook.evidence, len(said) / len(outlook.heard)]
        for draft, addition in zip(outlook.drafts[1:], additions, strict=True):
            values += [len(addition) / 3, not addition, draft[: len(said)] == said]
        # Words that would stand whatever comes next are safe to say.
        values += [other[: len(additions[0])] == additions[0] for other in additions[1:]]
        return products(np.array(values))

    def step(self, state: State, action: int) -> tuple[State, float]:
        speech, word, said = state
        said += unsaid(speech.outlooks[word].drafts[action], said)
        weight = 1 / speech.length + (word + 1 == speech.length)
        return State(speech, word + 1, said), -weight * speech.bleu(said)

    def reference(self, state: State) -> int:
        return self.plan(state, width=1, depth=1)[0]

    def plan(self, state: State, width: int, depth: int) -> tuple[int, ...]:
        """The best actions that a beam finds, knowing the whole sentence and its reference."""
        beam: list[tuple[State, tuple[float, tuple[int, ...]]]] = [(state, (0.0, ()))]
        for _ in range(min(depth, state.speech.length - state.word)):
            reached: dict[State, tuple[float, tuple[int, ...]]] = {}
            for before, (spent, actions) in beam:
                for action in self.actions(before):
                    after, loss = self.step(before, action)
                    way = (spent + loss, (*actions, action))
                    reached[after] = min(way, reached.get(after, way))
            beam = sorted(reached.items(), key=lambda x: x[1][0] + _if_silent(x[0]))[:width]
        return beam[0][1][1]


def _if_silent(state: State) -> float:
    """The loss to come if nothing more is said until the last word."""
    speech, word, said = state
    if word == speech.length:
        return 0.0
    finished = said + unsaid(speech.outlooks[-1].drafts[COMMIT], said)
    waiting = (speech.length - 1 - word) * speech.bleu(said)
    return -(waiting + speech.bleu(finished)) / speech.length - speech.bleu(finished)


def unsaid(draft: Words, said: Words) -> Words:
    """The words of a draft that have not been said yet."""
    left = list(draft)
    for word in said:
        if word in left:
            left.remove(word)
    return tuple(left)


def bleu(said: Words, reference: Words) -> float:
    """Sentence BLEU from 0 to 100, with one added to the counts of n-grams above unigrams."""
    precision = 1.0
    for n in range(1, 5):
        ours, theirs = ([s[i : i + n] for i in range(len(s) - n + 1)] for s in (said, reference))
        matches = (Counter(ours) & Counter(theirs)).total()
        if n == 1 and not matches:
            return 0.0
        precision *= (matches + (n > 1)) / (len(ours) + (n > 1))
    return 100 * math.exp(min(0, 1 - len(reference) / len(said)) + math.log(precision) / 4)
