"""Train a parser on a treebank, and compare roll-ins, roll-outs, DAgger and the bandit."""

from collections.abc import Sequence

import numpy as np

from examples import terminal
from examples.parsing.task import Parsing, attachment_score, finish_by_reference, parse_with, start
from examples.parsing.training import by_bandit, by_dagger, by_lols
from examples.parsing.transitions import (
    ACTION_NAMES,
    OPTIMAL,
    REFERENCES,
    UNDER,
    arcs_lost,
    focus,
    initial,
)
from examples.parsing.treebank import Sentence, read_treebank
from examples.terminal import SEEDS, over_seeds, table
from phrasebar.trainer.search.hashed_classifier import HashedClassifier
from phrasebar.trainer.search.task import trajectory

TABLE_SENTENCES, POOR_SENTENCES = 2000, 50
ROLL_OUTS = {"reference": 1.0, "mixture": 0.5, "learned": 0.0}


def sample(sentences: Sequence[Sentence], count: int, seed: int) -> list[Sentence]:
    return [sentences[i] for i in np.random.default_rng(seed).permutation(len(sentences))[:count]]


def uas(learner: HashedClassifier, tests: Sequence[Sentence]) -> float:
    return attachment_score([parse_with(learner, sentence) for sentence in tests], tests)


def accuracy(training: Sequence[Sentence], tests: Sequence[Sentence]) -> None:
    scores = [uas(by_lols(training, seed), tests) for seed in SEEDS]
    table(["training sentences", "UAS"], [[f"{len(training):,}", over_seeds(scores, 2)]])


def grid(training: Sequence[Sentence], tests: Sequence[Sentence]) -> None:
    samples, rows = [(sample(training, TABLE_SENTENCES, seed), seed) for seed in SEEDS], []
    for quality, name in enumerate(REFERENCES):
        own = [finish_by_reference(initial(len(s.rows)), s.gold, quality) for s in tests]
        copied = over_seeds([uas(by_dagger(*part, quality), tests) for part in samples])
        for roll_in in ("reference", "learned"):
            cells = [
                over_seeds([uas(by_lols(*part, quality, roll_in, beta), tests) for part in samples])
                for beta in ROLL_OUTS.values()
            ]
            title = f"{name} ({attachment_score(own, tests):.1f})"
            rows.append([title, roll_in, *cells, copied * (roll_in == "learned")])
    table(
        ["reference (its UAS)", "roll-in", *(f"roll-out: {n}" for n in ROLL_OUTS), "DAgger"], rows
    )


def bandit(training: Sequence[Sentence], tests: Sequence[Sentence]) -> None:
    scores = []
    for seed in SEEDS:
        shuffled = sample(training, len(training), seed)
        learner = by_lols(shuffled[:POOR_SENTENCES], seed)
        before = uas(learner, tests)
        after = uas(by_bandit(learner, shuffled[POOR_SENTENCES:], seed), tests)
        scores.append([before, after, after - before])
    header = [f"from {POOR_SENTENCES} trees", "after the bandit", "gain"]
    table(header, [[*map(over_seeds, np.transpose(scores))]])


def show(sentence: Sentence, learner: HashedClassifier) -> None:
    task, rows = Parsing(OPTIMAL), []
    words = ["", *(row[1] for row in sentence.rows), "ROOT"]
    for state, action, _ in trajectory(task, start(sentence), learner.chooser(task)):
        stack = [front := focus(state.parse)[2]]
        while under := state.parse[stack[0], UNDER]:
            stack.insert(0, under)
        lost = arcs_lost(state.parse, sentence.gold, action)
        rows.append(
            [" ".join(words[i] for i in stack[:-1]), words[front], ACTION_NAMES[action], lost or ""]
        )
    table(["stack", "next word", "action", "gold arcs lost"], rows)


def main(argv: Sequence[str] | None = None) -> None:
    parts = {part.__name__: part for part in (accuracy, grid, bandit)}
    parser = terminal.command_line(__doc__, "treebank")
    parser.add_argument("--only", choices=parts, help="print just this table")
    options = parser.parse_args(argv)
    names = ("train", "dev" if options.dev else "test")
    training, tests = (read_treebank(options.data / f"treebank/{n}.conllu.gz") for n in names)
    if options.show is not None:
        sentence = terminal.pick(tests, options.show)
        show(sentence, by_lols(sample(training, TABLE_SENTENCES, seed=0), seed=0))
        return
    for name in [options.only] if options.only else parts:
        parts[name](training, tests)


if __name__ == "__main__":
    terminal.run(main)
