"""Learn when to speak and when to guess, and compare with batch, monotone and the oracle."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from examples import terminal
from examples.interpretation.pairs import Pair, read_pairs, split
from examples.interpretation.task import (
    ACTION_NAMES,
    ACTIONS,
    COMMIT,
    Interpreting,
    Models,
    Speech,
    State,
)
from examples.learning import in_batches
from phrasebar.compiled import Array
from phrasebar.errors import CorpusError
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import lols
from phrasebar.trainer.search.task import Chooser, trajectory

SHARES = (0.8, 0.12, 0.03, 0.05)  # for the models, the policy, development and test
FEWEST_WORDS = 5  # in a shorter sentence, a last verb is seldom late
ORACLE_BEAM = 20
BATCHES, L2_PENALTY, BETA = 8, 10.0, 0.5
PROGRESS = np.linspace(0, 1, 21)
TASK = Interpreting()


def speeches(pairs: Sequence[Pair], models: Models) -> list[Speech]:
    """One for each verb-final sentence."""
    wanted = (
        p for p in pairs if len(p.german) >= FEWEST_WORDS and models.grammar.is_verb_final(p.german)
    )
    if not (distinct := list({pair.german: pair for pair in wanted}.values())):
        raise CorpusError("there are too few verb-final sentences to hold some out")
    return [Speech(pair, models) for pair in terminal.progress(distinct, "translating")]


def learn(training: Sequence[Speech], seed: int) -> Chooser[State]:
    random, starts = np.random.default_rng(seed), list(map(State, training))
    learner = Classifier(np.zeros((len(ACTIONS), len(TASK.features(starts[0])))), L2_PENALTY)
    lols(TASK, in_batches(starts, BATCHES, random, "LOLS"), learner, random, beta=BETA)
    return learner.chooser(TASK)


def oracle() -> Chooser[State]:
    plan = cache(lambda speech: TASK.plan(State(speech), ORACLE_BEAM, speech.length))
    return lambda state: plan(state.speech)[state.word]


def judge(choose: Chooser[State], tests: Sequence[Speech]) -> Array:
    """For each sentence: latency-BLEU, then the BLEU so far at each point of PROGRESS."""
    rows = []
    for speech in tests:
        steps = list(trajectory(TASK, State(speech), choose))
        so_far = np.array([0, *(speech.bleu(TASK.step(s, a)[0].said) for s, a, _ in steps)])
        heard = (PROGRESS * speech.length + 1e-9).astype(int)
        rows.append([-sum(loss for _, _, loss in steps), *so_far[heard]])
    return np.array(rows)


def compare(training: Sequence[Speech], tests: Sequence[Speech], figure: Path | None) -> None:
    learned = np.array([judge(learn(training, seed), tests) for seed in terminal.SEEDS])
    results = {
        "batch": judge(lambda state: TASK.actions(state)[0], tests),
        "monotone": judge(lambda _: COMMIT, tests),
        "learned": learned.mean(axis=0),
        "oracle": judge(oracle(), tests),
    }
    groups = [str(speech.pair.group) for speech in tests]
    print(f"{len(tests):,} verb-final sentences; the policy learned from {len(training):,} others")
    print("latency-BLEU of the learned policy:", terminal.over_seeds(learned[..., 0].mean(1), 2))
    rows = []
    for name, scores in results.items():
        latency, *curve = (f"{mean:.1f}" for mean in scores.mean(axis=0))
        gain = terminal.interval(results["learned"][:, 0] - scores[:, 0], groups)
        rows.append([name, *curve[5::5], latency, "" if name == "learned" else gain])
    header = ["policy", "BLEU at 25%", "50%", "75%", "the end", "latency-BLEU", "learned − this"]
    terminal.table(header, rows)
    if figure:
        draw({name: scores.mean(axis=0)[1:] for name, scores in results.items()}, figure)


def draw(curves: Mapping[str, Array], path: Path) -> None:
    canvas = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = canvas.subplots(subplot_kw={"xlabel": "German words heard, %", "ylabel": "BLEU so far"})
    for name, curve in curves.items():
        axes.plot(100 * PROGRESS, curve, label=name)
    axes.legend()
    canvas.savefig(path, dpi=120)


def show(speech: Speech, choose: Chooser[State]) -> None:
    rows = []
    for state, action, _ in trajectory(TASK, State(speech), choose):
        outlook, said = speech.outlooks[state.word], TASK.step(state, action)[0].said
        guesses = (f"{word} {p:.2f}" for word, p in (outlook.next_word, outlook.verb))
        rows.append([outlook.heard[-1], *guesses, ACTION_NAMES[action], " ".join(said)])
    terminal.table(["heard", "next word", "verb", "action", "said"], rows)
    print("reference:", *speech.pair.english)


def main(argv: Sequence[str] | None = None) -> None:
    parser = terminal.command_line(__doc__, "parallel")
    parser.add_argument("--figure", type=Path, help="draw the curves in this file")
    options = parser.parse_args(argv)
    pairs, for_policy, dev, test = split(read_pairs(options.data / "parallel/de-en.tsv.gz"), SHARES)
    models = Models(pairs)
    training, tests = speeches(for_policy, models), speeches(dev if options.dev else test, models)
    if options.show is None:
        compare(training, tests, options.figure)
    else:
        show(terminal.pick(tests, options.show), learn(training, seed=0))


if __name__ == "__main__":
    terminal.run(main)
