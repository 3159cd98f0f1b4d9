"""A structured problem, as a sequence of decisions."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from phrasebar.compiled import Array

type Chooser[State] = Callable[[State], int]
type LossToGo[State] = Callable[[State], float]


class Task[State](Protocol):
    """An example is its first state. States are hashable, and equal ones have equal futures."""

    def actions(self, state: State) -> Sequence[int]:
        """The actions allowed here. There are none once the example is finished."""

    def features(self, state: State) -> Array: ...

    def step(self, state: State, action: int) -> tuple[State, float]:
        """The next state, and the loss on the way. A loss of the whole output comes last."""

    def reference(self, state: State) -> int:
        """What the reference policy does. It may know the answer, and need not be good."""


def trajectory[State](
    task: Task[State], state: State, choose: Chooser[State]
) -> Iterator[tuple[State, int, float]]:
    """Yield each state passed through, the action taken there, and its loss."""
    while task.actions(state):
        action = choose(state)
        following, loss = task.step(state, action)
        yield state, action, loss
        state = following


def total_loss[State](task: Task[State], state: State, choose: Chooser[State]) -> float:
    return sum(loss for _, _, loss in trajectory(task, state, choose))


class RollOut[State]:
    """The loss still to come under a fixed policy. Roll-outs that meet are finished only once."""

    def __init__(self, task: Task[State], choose: Chooser[State]) -> None:
        self._task, self._choose = task, choose
        self._known: dict[State, float] = {}

    def __call__(self, state: State) -> float:
        path = []
        while state not in self._known and self._task.actions(state):
            following, loss = self._task.step(state, self._choose(state))
            path.append((state, loss))
            state = following
        remaining = self._known.get(state, 0.0)
        for passed, loss in reversed(path):
            self._known[passed] = remaining = remaining + loss
        return remaining
