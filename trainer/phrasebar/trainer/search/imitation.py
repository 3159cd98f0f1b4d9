"""DAgger and LOLS. Both roll in, cost the actions at each state, and refit."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from phrasebar.trainer.search.learner import Learner
from phrasebar.trainer.search.task import LossToGo, RollOut, Task, trajectory

RollIn = Literal["reference", "learned"]
type Costs[State] = Callable[[State], Sequence[float]]  # one for each allowed action


def dagger[State](task: Task[State], batches: Iterable[Iterable[State]], learner: Learner) -> None:
    """Learn to do what the reference would, in the states that the learner gets itself into."""

    def disagreement(state: State) -> list[float]:
        wanted = task.reference(state)
        return [float(action != wanted) for action in task.actions(state)]

    _aggregate(task, batches, learner, "learned", lambda: disagreement)


def lols[State](
    task: Task[State],
    batches: Iterable[Iterable[State]],
    learner: Learner,
    random: np.random.Generator,
    roll_in: RollIn = "learned",
    beta: float = 0.5,
    roll_outs: tuple[LossToGo[State], LossToGo[State]] | None = None,
) -> None:
    """Learn from the loss of each one-step deviation, which can improve on the reference.

    A state's roll-outs follow the reference with probability `beta`, and otherwise the learner.
    They take most of the time, so a task may bring compiled `roll_outs` for those two policies.
    """

    def deviations() -> Costs[State]:
        policies = (task.reference, learner.chooser(task))
        reference, learned = roll_outs or [RollOut(task, policy) for policy in policies]

        def costs(state: State) -> list[float]:
            roll_out = reference if random.random() < beta else learned
            steps = (task.step(state, action) for action in task.actions(state))
            return [loss + roll_out(following) for following, loss in steps]

        return costs

    _aggregate(task, batches, learner, roll_in, deviations)


def _aggregate[State](
    task: Task[State],
    batches: Iterable[Iterable[State]],
    learner: Learner,
    roll_in: RollIn,
    costing: Callable[[], Costs[State]],
) -> None:
    for number, batch in enumerate(batches):
        # Until its first fit, the learner has nothing to roll in with.
        driver = learner.chooser(task) if roll_in == "learned" and number else task.reference
        for example in batch:
            states = [state for state, _, _ in trajectory(task, example, driver)]
            if not states:
                continue
            costs_at, costs = costing(), np.full((len(states), learner.actions), np.nan)
            for row, state in zip(costs, states, strict=True):
                row[list(task.actions(state))] = costs_at(state)
            # Only differences between actions matter, and the rest would be noise to the learner.
            costs -= np.nanmean(costs, axis=1, keepdims=True)
            learner.add(np.array([task.features(state) for state in states]), costs)
        learner.fit()
