"""What DAgger, LOLS and the bandit ask of a cost-sensitive classifier."""

from typing import Protocol

from phrasebar.compiled import Array
from phrasebar.trainer.search.task import Chooser, Task


class Learner(Protocol):
    @property
    def actions(self) -> int:
        """How many there are. They are numbered from 0."""

    def add(self, features: Array, costs: Array) -> None:
        """Add examples, one per row, with a cost for each action. One that was not seen is NaN."""

    def fit(self) -> None:
        """Only this may change what the learner chooses."""

    def chooser[State](self, task: Task[State]) -> Chooser[State]:
        """The learner's policy, which follows later fits."""
