"""A first timing policy, learned by retyping text before there are any users."""

import logging
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from phrasebar.errors import CorpusError
from phrasebar.policy.features import TIMING_FEATURES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import LENGTHS
from phrasebar.trainer.estimation.estimators import jackknife
from phrasebar.trainer.gate.decision import Verdict
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import lols
from phrasebar.trainer.search.task import Chooser, total_loss
from phrasebar.trainer.simulation.typist import PASSAGE_CHUNKS
from phrasebar.trainer.timing.task import Example, KeyboardState, KeyboardTask

BATCHES = 6
# Roll-outs with the reference learn no better here, and take several times as long.
BETA = 0.0
WORDS_OF_TEXT = 20_000
_FEWEST_PASSAGES = 24

log = logging.getLogger(__name__)


def blank_learner() -> Classifier:
    """It begins by showing first words only."""
    prior = np.zeros((len(LENGTHS), len(TIMING_FEATURES)))
    prior[LENGTHS.index(1), TIMING_FEATURES.index("constant")] = -1e-3
    return Classifier(prior)


def in_batches(examples: Sequence[Example]) -> Iterator[Iterator[KeyboardState]]:
    for batch in range(BATCHES):
        log.info("learning", extra={"batch": f"{batch + 1} of {BATCHES}"})
        yield (example.start() for example in examples[batch::BATCHES])


def chooser(task: KeyboardTask, timing: Timing | None) -> Chooser[KeyboardState]:
    if timing and timing.costs is not None:
        return Classifier(timing.matrix).chooser(task)
    return lambda state: bisect_left(LENGTHS, state.offer.shown[state.slot])


def learn_from_text(
    lexicon: Lexicon, live: Policy, lines: Iterable[str], attention_cost: float, exploration: float
) -> Verdict:
    """Learn on three quarters of the text, and compare with the live policy on the rest."""
    rule = Timing(
        stop_below=live.stop_below, attention_cost=attention_cost, exploration=exploration
    )
    sampler, task = Sampler(lexicon, live.with_timing(rule)), KeyboardTask(attention_cost)
    examples = [Example(sampler, text, seed) for seed, text in enumerate(_passages(lines))]
    if len(examples) < _FEWEST_PASSAGES:
        raise CorpusError(f"the text is too short: it needs {_FEWEST_PASSAGES} lines or more")
    learner = blank_learner()
    training = [example for index, example in enumerate(examples) if index % 4]
    lols(task, in_batches(training), learner, np.random.default_rng(0), beta=BETA)
    timing = rule.with_matrix(learner.weights)

    def row(example: Example) -> list[float]:
        losses = (
            total_loss(task, example.start(), chooser(task, t)) for t in (live.timing, timing)
        )
        return [*losses, sum(map(bool, example.costs))]

    sums = np.array([row(example) for example in examples[::4]]).T
    gain = jackknife(lambda total: (total[0] - total[1]) / total[2], sums)
    evidence = {"passages": len(examples), "loss": sums[1].sum() / sums[2].sum()}
    unit = "keystrokes per word, on held-out text"
    return Verdict.by_gain(live.with_timing(timing), gain, unit, evidence)


def _passages(lines: Iterable[str]) -> Iterator[str]:
    words = 0
    for chunks in map(str.split, lines):
        for start in range(0, len(chunks), PASSAGE_CHUNKS):
            passage = chunks[start : start + PASSAGE_CHUNKS]
            yield " ".join(passage)
            if (words := words + len(passage)) >= WORDS_OF_TEXT:
                return
