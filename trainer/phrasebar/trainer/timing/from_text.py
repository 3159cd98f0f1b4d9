"""A first timing policy, learned by retyping text before there are any users."""

import logging
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from phrasebar.errors import CorpusError
from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.query import Lexicon
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.timing_features import LENGTHS, TIMING_FEATURES
from phrasebar.trainer.estimators import jackknife
from phrasebar.trainer.gate import Verdict
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.search.imitation import lols
from phrasebar.trainer.search.task import Chooser, total_loss
from phrasebar.trainer.timing.task import KeyboardTask, Moment, Script

BATCHES = 6
# Roll-outs with the reference learn no better here, and take several times as long.
BETA = 0.0
WORDS_OF_TEXT = 20_000
_FEWEST_PASSAGES = 24
_PASSAGE_CHUNKS = 60

log = logging.getLogger(__name__)


def blank_learner() -> Classifier:
    """It begins by showing first words only."""
    prior = np.zeros((len(LENGTHS), len(TIMING_FEATURES)))
    prior[LENGTHS.index(1), TIMING_FEATURES.index("constant")] = -1e-3
    return Classifier(prior)


def in_batches(scripts: Sequence[Script]) -> Iterator[Iterator[Moment]]:
    for batch in range(BATCHES):
        log.info("learning", extra={"batch": f"{batch + 1} of {BATCHES}"})
        yield (script.start() for script in scripts[batch::BATCHES])


def chooser(task: KeyboardTask, timing: Timing | None) -> Chooser[Moment]:
    return Classifier(timing.matrix).chooser(task) if timing else lambda _: len(LENGTHS) - 1


def learn_from_text(
    lexicon: Lexicon, live: Policy, lines: Iterable[str], attention_cost: float, exploration: float
) -> Verdict:
    """Learn on three quarters of the text, and compare with the live policy on the rest."""
    sampler, task = Sampler(lexicon, live.with_timing(None)), KeyboardTask(attention_cost)
    scripts = [Script(sampler, text, seed) for seed, text in enumerate(_passages(lines))]
    if len(scripts) < _FEWEST_PASSAGES:
        raise CorpusError(f"the text is too short: it needs {_FEWEST_PASSAGES} lines or more")
    learner = blank_learner()
    training = [script for index, script in enumerate(scripts) if index % 4]
    lols(task, in_batches(training), learner, np.random.default_rng(0), beta=BETA)
    timing = Timing.from_matrix(learner.weights, attention_cost, exploration)

    def row(script: Script) -> list[float]:
        losses = (total_loss(task, script.start(), chooser(task, t)) for t in (live.timing, timing))
        return [*losses, sum(map(bool, script.costs))]

    sums = np.array([row(script) for script in scripts[::4]]).T
    gain = jackknife(lambda total: (total[0] - total[1]) / total[2], sums)
    evidence = {"passages": len(scripts), "loss": sums[1].sum() / sums[2].sum()}
    unit = "keystrokes per word, on held-out text"
    return Verdict.by_gain(live.with_timing(timing), gain, unit, evidence)


def _passages(lines: Iterable[str]) -> Iterator[str]:
    words = 0
    for chunks in map(str.split, lines):
        for start in range(0, len(chunks), _PASSAGE_CHUNKS):
            passage = chunks[start : start + _PASSAGE_CHUNKS]
            yield " ".join(passage)
            if (words := words + len(passage)) >= WORDS_OF_TEXT:
                return
