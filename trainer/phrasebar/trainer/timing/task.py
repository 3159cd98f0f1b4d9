"""The keyboard as a search task: before each letter, choose a length for each phrase in turn.

The loss is the simulated typist's keystrokes, plus an attention cost for each word shown.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.features import TIMING_FEATURES
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS, LENGTHS
from phrasebar.text.plain_forms import completes
from phrasebar.trainer.simulation.typist import Passage

_LONGEST_WORD = 30
_ACTIONS = tuple(range(len(LENGTHS)))


class Offer(NamedTuple):
    """A drawn bar, and what the typist would make of each phrase."""

    firsts: list[str]
    lengths: list[int]
    shown: list[int]  # by a policy with no learned timing
    right: list[int]  # how many of its words are the text's next
    lingers: list[bool]  # its first word would still fit after the next letter
    features: Array


class Example:
    """A passage with its bars. A bar depends only on the state, so policies meet the same luck."""

    def __init__(self, sampler: Sampler, text: str, seed: int) -> None:
        self._sampler, self._seed = sampler, seed
        self.passage = Passage(sampler.lexicon, text)
        self.costs = [t.cost if len(t.typed) <= _LONGEST_WORD else 0 for t in self.passage.tokens]
        self.offer = lru_cache(maxsize=None)(self._offer)

    def start(self, index: int = 0, tapped: bool = False) -> KeyboardState:
        """The state before the first counted word from token `index` on."""
        while index < len(self.costs) and not self.costs[index]:
            index, tapped = index + 1, False
        return KeyboardState(self, index, 0, frozenset(), tapped, 0, frozenset(), 0)

    def _offer(self, index: int, letters: int, passed_over: frozenset[str], tapped: bool) -> Offer:
        passage = self.passage
        random = np.random.default_rng((self._seed, index, letters))
        request = passage.request(index, letters, passed_over)
        bar = request and self._sampler.draw(request.query, DEFAULT_SLOTS, DEFAULT_WORDS, random)
        if not (request and bar and bar.phrases):
            return Offer([""], [0], [0], [0], [False], np.zeros((1, len(TIMING_FEATURES))))
        phrases = passage.spell(request, bar._replace(shown=list(map(len, bar.phrases))), random)
        longer = self._sampler.lexicon.fold(passage.tokens[index].typed[: letters + 1])
        return Offer(
            [phrase[0] for phrase in phrases],
            [len(phrase) for phrase in phrases],
            bar.shown,
            [passage.match(index, [phrase])[1] for phrase in phrases],
            [completes(phrase[0], longer) for phrase in phrases],
            self._sampler.timing_features.of(request.query, bar.phrases, tapped),
        )


class KeyboardState(NamedTuple):
    example: Example
    token: int
    letters: int  # typed of it so far
    passed_over: frozenset[str]
    tapped: bool  # the last keystroke accepted a word
    slot: int  # the phrase whose length is chosen next
    showing: frozenset[str]  # first words in the slots before it, where they will still matter
    taking: int  # words that the typist will accept from those slots

    @property
    def offer(self) -> Offer:
        return self.example.offer(self.token, self.letters, self.passed_over, self.tapped)


class KeyboardTask:
    def __init__(self, attention_cost: float) -> None:
        self.attention_cost = attention_cost
        self._least: dict[KeyboardState, tuple[float, int]] = {}

    def actions(self, state: KeyboardState) -> Sequence[int]:
        return _ACTIONS if state.token < len(state.example.costs) else ()

    def features(self, state: KeyboardState) -> Array:
        return state.offer.features[state.slot]  # type: ignore[no-any-return]

    def step(self, state: KeyboardState, action: int) -> tuple[KeyboardState, float]:
        example, token, letters, passed_over, tapped, slot, showing, taking = state
        offer = example.offer(token, letters, passed_over, tapped)
        shown = min(LENGTHS[action], offer.lengths[slot])
        loss, taking = self.attention_cost * shown, taking or min(shown, offer.right[slot])
        if shown and offer.lingers[slot]:
            showing |= {offer.firsts[slot]}
        if slot + 1 < len(offer.firsts):
            onward = KeyboardState(
                example, token, letters, passed_over, tapped, slot + 1, showing, taking
            )
            return onward, loss
        if taking:
            return example.start(token + taking, tapped=True), loss + 1
        if letters + 2 == example.costs[token]:
            return example.start(token + 1), loss + 2  # the last letter, and the space
        typed = KeyboardState(
            example, token, letters + 1, passed_over | showing, False, 0, frozenset(), 0
        )
        return typed, loss + 1

    def reference(self, state: KeyboardState) -> int:
        """The best action, knowing the text to come and the bars that would be drawn."""
        if state not in self._least:
            example = state.example
            if example.start() not in self._least:
                for token in reversed(range(len(example.costs))):  # keeps the recursion shallow
                    for tapped in (False, True):
                        self._least_loss(example.start(token, tapped))
            self._least_loss(state)
        return self._least[state][1]

    def _least_loss(self, state: KeyboardState) -> float:
        if not self.actions(state):
            return 0.0
        if state not in self._least:
            steps = ((self.step(state, action), action) for action in _ACTIONS)
            losses = ((loss + self._least_loss(then), action) for (then, loss), action in steps)
            self._least[state] = min(losses)
        return self._least[state][0]
