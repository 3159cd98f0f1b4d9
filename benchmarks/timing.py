"""When to suggest and how much: losses, the roll-in by roll-out table, and learning live."""

import itertools
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.common import LOG_ALL, SEEDS, figure, in_parallel, main, mean, protocol, table
from phrasebar.cli.local.processes import embedded_redis, local_server
from phrasebar.policy.features import TIMING_FEATURES
from phrasebar.policy.presets import PRESETS
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import LENGTHS
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import update_registry
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.run import Plan, Trainer
from phrasebar.trainer.search.imitation import dagger, lols
from phrasebar.trainer.search.task import trajectory
from phrasebar.trainer.simulation.live import Habits
from phrasebar.trainer.simulation.population import TYPIST, Population
from phrasebar.trainer.timing.from_text import BETA, blank_learner, in_batches
from phrasebar.trainer.timing.task import Example, KeyboardTask

POLICY = PRESETS["keystrokes"]
COSTS = (0.01, 0.02, 0.035, 0.05, 0.06, 0.1, 0.15, 0.25)
COMPARED = (0.02, 0.06, 0.15)
CONFIDENCE = TIMING_FEATURES.index("confidence")


def examples(data, seed, training, testing, policy=POLICY):
    sampler, random = Sampler(data.lexicon, policy), np.random.default_rng(seed)
    return [
        [
            Example(sampler, text, seed)
            for text in protocol(lines[i] for i in random.choice(len(lines), count, replace=False))
        ]
        for lines, count in ((data.learning, training), (data.fresh, testing))
    ]


def measure(task, choose, tests):
    """Loss per word, percent of keystrokes saved, and words shown per word."""
    loss = shown = 0
    for example in tests:
        for state, action, step_loss in trajectory(task, example.start(), choose):
            loss += step_loss
            shown += min(LENGTHS[action], state.offer.lengths[state.slot])
    costs = np.concatenate([example.costs for example in tests])
    words = np.count_nonzero(costs)
    return (
        loss / words,
        100 * (1 - (loss - task.attention_cost * shown) / costs.sum()),
        shown / words,
    )


def _threshold(task, training):
    """The best rule that shows a phrase, at one fixed length, if its confidence is high enough."""

    def rule(least, action):
        return lambda state: action * (task.features(state)[CONFIDENCE] > least)

    rules = [
        rule(task.attention_cost * x, action)
        for x in (0.25, 0.4, 0.6, 1, 1.6)
        for action in (1, 2, 3)
    ]
    return min(rules, key=lambda choose: measure(task, choose, training[:60])[0])


def _losses(data, seed):
    (training, tests), results = examples(data, seed, 200, 80), {}
    for cost in COSTS:
        task, learner = KeyboardTask(cost), blank_learner()
        lols(task, in_batches(training), learner, np.random.default_rng(seed), beta=BETA)
        choosers = {"learned": learner.chooser(task)}
        if cost in COMPARED:
            choosers |= {
                "always": lambda _: len(LENGTHS) - 1,
                "first words": lambda _: 1,
                "threshold": _threshold(task, training),
                "oracle": task.reference,
            }
        results |= {(cost, name): measure(task, choose, tests) for name, choose in choosers.items()}
    return results


def _against_first_words(data, name, cost, seed):
    (training, tests), task = examples(data, seed, 200, 80, PRESETS[name]), KeyboardTask(cost)
    lols(
        task,
        in_batches(training),
        learner := blank_learner(),
        np.random.default_rng(seed),
        beta=BETA,
    )
    return [measure(task, choose, tests)[:0:-1] for choose in (lambda _: 1, learner.chooser(task))]


def equal_attention(data):
    """At about the cost where it shows as many words as first words only."""
    rows = []
    for name, cost in (("reference", 0.035), ("keystrokes", 0.068)):
        first, learned = np.transpose(
            in_parallel(_against_first_words, [(name, cost, seed) for seed in SEEDS]), (1, 2, 0)
        )
        rows.append(
            [f"`{name}`", cost, mean(first[0]), mean(learned[0]), mean(learned[1] - first[1])]
        )
    table(
        [
            "weights",
            "cost",
            "words shown, first words only",
            "words shown, learned",
            "more keystrokes saved, points",
        ],
        rows,
    )


def losses(data):
    runs = in_parallel(_losses, [(seed,) for seed in SEEDS])
    found = {key: np.array([run[key] for run in runs]) for key in runs[0]}
    names = ("always", "first words", "threshold", "learned", "oracle")
    table(
        ["attention cost", *names, "threshold − learned"],
        [
            [
                cost,
                *(mean(found[cost, name][:, 0]) for name in names),
                mean((found[cost, "threshold"] - found[cost, "learned"])[:, 0], 3),
            ]
            for cost in COMPARED
        ],
    )
    fixed = {name: found[COMPARED[0], name] for name in names[:2]}
    points = {f"learned, cost {cost}": found[cost, "learned"] for cost in COSTS} | fixed
    table(
        ["policy", "words shown per word", "keystrokes saved, %", "points over first words"],
        [
            [name, mean(p[:, 2]), mean(p[:, 1]), mean(p[:, 1] - fixed["first words"][:, 1])]
            for name, p in points.items()
        ],
    )

    def draw(axes):
        _, saved, shown = np.transpose([found[cost, "learned"].mean(0) for cost in COSTS])
        axes.plot(shown, saved, "o-", label="learned, by attention cost")
        for cost, x, y in zip(COSTS, shown, saved, strict=True):
            axes.annotate(cost, (x, y), (-6, 3), textcoords="offset points", ha="right", size=8)
        for name, point in fixed.items():
            axes.plot(*point.mean(0)[:0:-1], "s", label=name)
        axes.set_xlim(0)

    figure("timing", "words shown per word typed", "keystrokes saved, %", draw)


class Suboptimal(KeyboardTask):
    """It knows the next word, but never shows a second."""

    def reference(self, state):
        return int(state.offer.right[state.slot] > 0)


class Bad(KeyboardTask):
    """It picks a length at random."""

    def reference(self, state):
        return hash((state.token, state.letters, state.slot)) % len(LENGTHS)


REFERENCES = {"optimal": KeyboardTask, "suboptimal": Suboptimal, "bad": Bad}
ROLL_INS = ("reference", "learned")
ROLL_OUTS = {"reference": 1.0, "mixture": 0.5, "learned": 0.0}


def _grid(data, seed):
    (training, tests), results = examples(data, seed, 36, 40), []
    for kind in REFERENCES.values():
        task = kind(0.06)
        for roll_in, beta in itertools.product(ROLL_INS, ROLL_OUTS.values()):
            lols(
                task,
                in_batches(training),
                learner := blank_learner(),
                np.random.default_rng(seed),
                roll_in,
                beta,
            )
            results.append(measure(task, learner.chooser(task), tests)[0])
        dagger(task, in_batches(training), learner := blank_learner())
        results.append(measure(task, learner.chooser(task), tests)[0])
    return np.reshape(results, (len(REFERENCES), -1))


def grid(data):
    results = np.stack(in_parallel(_grid, [(seed,) for seed in SEEDS]), axis=-1)
    rows = []
    for name, cells in zip(REFERENCES, results, strict=True):
        rows.append([name, "reference", *(mean(cell, 3) for cell in cells[:3]), ""])
        rows.append([name, "learned", *(mean(cell, 3) for cell in cells[3:])])
    table(["reference", "roll-in", *(f"roll-out: {name}" for name in ROLL_OUTS), "DAgger"], rows)


def _live(data, seed):
    cost, habits = 0.06, Habits(letters_before_looking=2, gestures=False)
    with (
        tempfile.TemporaryDirectory() as name,
        embedded_redis((folder := Path(name)) / "redis") as redis,
        local_server(
            data.model, redis.address, folder / "server.log", "--writer-rate", "0", *LOG_ALL
        ) as server,
    ):
        store = Store(redis.address)
        update_registry(store, lambda state: state.publishing(POLICY, {}))
        trainer = Trainer(data.lexicon, store, Archive(folder / "archive"), Plan(0, 3600, 100_000))

        def loss(lines, bars):
            time.sleep(1.5)  # for the swap
            typists = Population(data.lexicon, protocol(lines), TYPIST, seed=seed)
            tally = typists.visit(server.address, bars, habits)
            return (tally.keystrokes + cost * tally.words_shown) / tally.characters

        trainer.start_timing(protocol(data.learning[seed * 300 :][:150]), cost, exploration=0.2)
        before = loss(data.fresh, 4000)
        with store.primary("") as connection:
            connection.delete(*events.streams(store))  # the test passages must stay unseen
        loss(data.learning, 40_000)
        published = trainer.improve_timing().decision == "published"
        return before, loss(data.fresh, 4000), published


def live(data):
    """The same passages are typed before and after, by writers who look only after two letters."""
    before, after, published = np.transpose(in_parallel(_live, [(seed,) for seed in SEEDS]))
    table(
        ["loss per character, from text", "after learning from outcomes", "gain", "published"],
        [
            [
                mean(before, 3),
                mean(after, 3),
                mean(before - after, 3),
                f"{published.sum():.0f} of {len(SEEDS)}",
            ]
        ],
    )


if __name__ == "__main__":
    main(losses, equal_attention, grid, live)
