"""Learn when to buzz, and play against recorded humans."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from examples import terminal
from examples.learning import in_batches
from examples.quizbowl.embeddings import MODEL, embed
from examples.quizbowl.guessers import BagOfWords, Embeddings, Kinds, pieces
from examples.quizbowl.questions import Question, read_questions, without_editions
from examples.quizbowl.task import ACTIONS, BUZZ, Buzzing, State, Tossup, hear
from examples.quizbowl.threshold import best_threshold, threshold_leads
from phrasebar.compiled import Array
from phrasebar.errors import CorpusError
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import dagger, lols
from phrasebar.trainer.search.task import Chooser, total_loss, trajectory

GUESSERS = {
    "bag of words": {"words": 1.0, "kinds": 0.007},
    "embeddings": {"meaning": 0.15},
    "both": {"words": 1.0, "kinds": 0.005, "meaning": 0.15},
}
BATCHES, BETA, L2_PENALTY = 10, 0.5, 1.0
TASK = Buzzing()
Vectors = Mapping[str, Array]


def split(questions: Sequence[Question]) -> tuple[list[Question], ...]:
    """Whole tournaments, dealt out from the largest down: to training, test or development."""
    names = [name for name, _ in Counter(q.tournament for q in questions).most_common()]
    if len(names) < 4:
        raise CorpusError("the buzzes must come from four tournaments or more")
    part = {name: (0, 1, 0, 2, 1)[i % 5] for i, name in enumerate(names)}
    return tuple([q for q in questions if part[q.tournament] == p] for p in range(3))


def play(
    questions: Sequence[Question], library: Sequence[Question], vectors: Vectors
) -> dict[str, list[Tossup]]:
    """Each question that humans played, as each guesser hears it."""
    clues = Counter(question.answer for question in library)
    answers, counts = list(clues), np.array(list(clues.values()))
    ids = {answer: index for index, answer in enumerate(answers)}
    scorers = {
        "words": BagOfWords(library, ids).scores,
        "kinds": Kinds(library, ids).scores,
        "meaning": Embeddings(library, ids, vectors).scores,
    }
    tossups = defaultdict(list)
    for question in terminal.progress([q for q in questions if q.buzzes], "guessing"):
        scores = {name: scorer(question.words) for name, scorer in scorers.items()}
        for name, weights in GUESSERS.items():
            parts = [weight * scores[part] for part, weight in weights.items()]
            tossups[name].append(hear(question, parts, answers, counts))
    return tossups


def practise(
    questions: Sequence[Question], library: Sequence[Question], vectors: Vectors
) -> dict[str, list[Tossup]]:
    """The buzzer must learn from guessers that have not read the question, as in a real game."""
    tossups: dict[str, list[Tossup]] = defaultdict(list)
    for tournament in sorted({question.tournament for question in questions}):
        held_out = [question for question in questions if question.tournament == tournament]
        for name, part in play(held_out, without_editions(library, held_out), vectors).items():
            tossups[name] += part
    return tossups


def learn(training: Sequence[Tossup], seed: int, method: str = "DAgger") -> Chooser[State]:
    random, starts = np.random.default_rng(seed), list(map(State, training))
    learner = Classifier(np.zeros((len(ACTIONS), len(TASK.features(starts[0])))), L2_PENALTY)
    batches = in_batches(starts, BATCHES, random, method)
    if method == "DAgger":
        dagger(TASK, batches, learner)
    else:
        lols(TASK, batches, learner, random, beta=BETA)
    return learner.chooser(TASK)


def compare(name: str, training: Sequence[Tossup], tests: Sequence[Tossup]) -> list[str]:
    def leads(choose: Chooser[State]) -> Array:
        return -np.array([total_loss(TASK, State(tossup), choose) for tossup in tests])

    end = np.array([tossup.leads[-1] for tossup in tests])
    threshold = threshold_leads(tests, *best_threshold(training))
    by_dagger, by_lols = (
        np.array([leads(learn(training, seed, method)) for seed in terminal.SEEDS])
        for method in ("DAgger", "LOLS")
    )
    answers = [tossup.question.answer for tossup in tests]
    return [
        name,
        f"{np.mean([t.question.is_answered_by(t.guesses[-1]) for t in tests]):.1%}",
        *(f"{rule.mean():.2f}" for rule in (end, threshold)),
        *(terminal.over_seeds(runs.mean(axis=1), 2) for runs in (by_dagger, by_lols)),
        f"{leads(TASK.reference).mean():.2f}",
        *(terminal.interval(by_dagger.mean(axis=0) - rule, answers) for rule in (end, threshold)),
    ]


def show(tossup: Tossup, choose: Chooser[State]) -> None:
    question, rows = tossup.question, []
    for (_, word), action, _ in trajectory(TASK, State(tossup), choose):
        humans = "".join("✓" if right else "✗" for at, right in question.buzzes if at == word)
        rows.append([question.words[word], tossup.guesses[word], humans, "buzz" * (action == BUZZ)])
    terminal.table(["word", "guess", "humans", "action"], rows)
    print(f"answer: {question.answer}; lead: {tossup.leads[word]:+.1f}")


def main(argv: Sequence[str] | None = None) -> None:
    parser = terminal.command_line(__doc__, "quizbowl")
    parser.add_argument("--model", default=MODEL, help="for embeddings: a name, or a folder")
    parser.add_argument("--cache", type=Path, default=Path("build/examples"), help="for embeddings")
    options = parser.parse_args(argv)
    folder = options.data / "quizbowl"
    played = read_questions(folder / "buzzes.jsonl.gz")
    others = sorted(path for path in folder.glob("*.jsonl.gz") if path.name != "buzzes.jsonl.gz")
    unplayed = [question for path in others for question in read_questions(path)]
    texts = (t for q in played + unplayed for _, t, ends in pieces(q.words) if ends or q.buzzes)
    vectors = embed(texts, options.model, options.cache)

    training, test, dev = split(played)
    offered = len(training) + len(unplayed)
    training, unplayed = (without_editions(part, test + dev) for part in (training, unplayed))
    library = training + unplayed
    dropped = offered - len(library)
    held_out = [question for question in (dev if options.dev else test) if question.buzzes]
    if options.show is not None:
        [tossup] = play([terminal.pick(held_out, options.show)], library, vectors)["both"]
        show(tossup, learn(practise(training, library, vectors)["both"], seed=0))
        return

    practice, tests = practise(training, library, vectors), play(held_out, library, vectors)
    known = {question.answer for question in library}
    knowable = sum(not known.isdisjoint({q.answer, *q.accepted}) for q in held_out)
    print(f"The guesser read {len(library):,} texts. Possible editions dropped: {dropped}.")
    print(f"It could know {knowable:,} of {len(held_out):,} answers.")
    print(f"The buzzer learned from {len(practice['both']):,} questions.")
    rules = ["end", "threshold", "DAgger", "LOLS", "oracle", "DAgger − end", "DAgger − threshold"]
    rows = [compare(name, practice[name], tests[name]) for name in GUESSERS]
    terminal.table(["guesser", "right at the end", *rules], rows)


if __name__ == "__main__":
    terminal.run(main)
