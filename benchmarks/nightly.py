"""Nightly training on real text, by the real trainer with its defaults."""

import contextlib
import functools
import itertools
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.advice import sms_messages
from benchmarks.common import SEEDS, in_parallel, main, mean, table
from benchmarks.gate import Deployment
from phrasebar.advisers.neural.preparing import open_reader, prepare
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.cli.options import NETWORK
from phrasebar.policy.policy import Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import DEFAULT_WORDS
from phrasebar.store.connection import Store
from phrasebar.store.pseudonyms import COHORTS
from phrasebar.store.registry import Baseline
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.text.corpus import Corpus
from phrasebar.trainer.gate.comparison import Tallies, measure
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.simulation.messages import in_order, passages
from phrasebar.trainer.simulation.offline import Tally, with_ids
from phrasebar.trainer.simulation.typist import PASSAGE_CHUNKS, Passage, retype, typist_rows

ROUNDS, BARS = 5, 50_000


class Typists(Deployment):
    """They retype passages in a random order, each once before any comes again."""

    WRITERS = 500

    def __init__(self, lexicon, passages, store, archive, seed):
        super().__init__(lexicon, None, None, store, archive, seed)
        self._passages = itertools.cycle(
            map(passages.__getitem__, self._random.permutation(len(passages)))
        )
        self._owed = 0

    def _write(self, sampler, bars):
        rows, self._owed = [], self._owed + bars
        while len(rows) < self._owed:
            rows += typist_rows(
                sampler, next(self._passages), self._random, DEFAULT_WORDS, 0, Tally()
            )
        self._owed -= len(rows)
        return with_ids(rows)


def _nights(lexicon, passages, start, seed, rounds=ROUNDS, bars=BARS):
    """After each night, the run and the live policy."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        store = Store(stack.enter_context(embedded_redis(folder / "redis")).address)
        update_registry(store, lambda state: state.publishing(start, {}))
        typists = Typists(lexicon, passages, store, Archive(folder / "archive"), seed)
        for _ in range(rounds):
            run = typists.night(bars)
            yield run, read_registry(store).policy(run.live)


def taps_saved(lexicon, policy, retyped, seed):
    sampler, random = Sampler(lexicon, policy), np.random.default_rng(seed)
    keys = (key for passage in retyped for key in retype(sampler, passage, 1, random))
    spent = sum(key.presses for key in keys if key.token.cost)
    return 100 - 100 * spent / sum(token.cost for passage in retyped for token in passage.tokens)


@functools.cache
def _texts(data, name):
    """Passages to learn from, and others, of other conversations or writers, to be measured on."""
    if name == "reviews":
        learning, unseen = data.learning, data.dev[:200]
    else:
        learning = list(Corpus([data.folder / name / "train.txt.gz"]))
        learning = learning[:: len(learning) // 15_000]
        unseen = (
            [m.text for m in sms_messages(data)]
            if name == "sms"
            else list(Corpus([data.folder / "chat/dev.jsonl.gz"]))[:1000]
        )
    shortened = (" ".join(line.split()[:PASSAGE_CHUNKS]) for line in learning)
    return [[Passage(data.lexicon, line) for line in lines] for lines in (shortened, unseen)]


def _rounds(data, name, seed):
    learning, unseen = _texts(data, name)
    saved = functools.cache(lambda json: taps_saved(data.lexicon, Policy.parse(json), unseen, seed))
    nights = list(_nights(data.lexicon, learning, DEFAULT, seed))
    before, last = saved(DEFAULT.to_json()), nights[-1][1]
    return before, *(saved(live.to_json()) - before for _, live in nights), len(last.words)


def _text(name):
    def part(data):
        _texts(data, name)
        before, *gains, words = np.transpose(in_parallel(_rounds, [(name, seed) for seed in SEEDS]))
        rounds = (f"round {number + 1}" for number in range(ROUNDS))
        row = [name, f"{before.mean():.1f}", *map(mean, gains), f"{words.mean():.0f}"]
        table(["typed", "saved at first, %", *rounds, "words and pairs"], [row])

    part.__name__ = name
    return part


@functools.cache
def _advised(data):
    """The SMS writers with both advisers: earlier messages to learn from, and the measured ones."""
    lexicon = data.lexicon_of("sms")
    rows = list(Corpus([data.folder / "sms/dev.jsonl.gz"]).rows("writer"))
    learning = []
    for writer in sorted({writer for _, writer in rows}):
        learning += list(in_order((text, "", w) for text, w in rows if w == writer))[-280:-80]
    reader = open_reader(lexicon, prepare(NETWORK))
    return [
        list(passages(lexicon, messages, reader)) for messages in (learning, sms_messages(data))
    ]


def _weighing(neural, history):
    weights = DEFAULT.weights | {"neural": neural, "history": history}
    return Policy(weights=weights, timing=DEFAULT.timing, reward=DEFAULT.reward)


def _searched(data, neural, history, seed=0):
    return taps_saved(data.lexicon_of("sms"), _weighing(neural, history), _advised(data)[1], seed)


def _retrained(data, factor, seed):
    lexicon, (learning, measured) = data.lexicon_of("sms"), _advised(data)
    start = _weighing(*(factor * DEFAULT.weights[name] for name in ("neural", "history")))
    *_, (_, live) = _nights(lexicon, learning, start, seed, bars=20_000)
    saved = (taps_saved(lexicon, policy, measured, seed) for policy in (start, live))
    return *saved, *(
        live.weights.get(name, 0) / live.weights["lm"] for name in ("neural", "history")
    )


def adviser_weights(data):
    """The search is on the measured messages themselves, which flatters it."""
    _advised(data)
    grid = list(itertools.product((5.5, 6.8, 8.2), repeat=2))
    best = grid[np.argmax(in_parallel(_searched, grid))]
    searched = mean(in_parallel(_searched, [(*best, seed) for seed in SEEDS]))
    rows = [
        ["the best of a search", searched, "", *(f"{w / DEFAULT.weights['lm']:.2f}" for w in best)]
    ]
    for name, factor in (("a third of `default`'s", 1 / 3), ("three times `default`'s", 3)):
        runs = in_parallel(_retrained, [(factor, seed) for seed in SEEDS])
        rows.append([name, *map(mean, np.transpose(runs))])
    table(
        ["adviser weights", "saved, %", "after training", "`neural` ÷ `lm`", "`history` ÷ `lm`"],
        rows,
    )


def _per_message(lexicon, policy, retyped):
    """The bars and useful taps of each."""
    sampler, random = Sampler(lexicon, policy), np.random.default_rng(0)
    messages = [list(retype(sampler, passage, 1, random)) for passage in retyped]
    useful = (sum(k.words_accepted and k.letters < len(k.token.typed) for k in m) for m in messages)
    return np.array([list(map(len, messages)), list(useful)]).T


def baseline(data, writers=10_000, messages=2):
    """Each writer types a few real messages, and heeds a share of the right offers that is theirs.

    The policies differ only in sharpness. The baseline's is set so that the true gain is near 5%.
    """
    lexicon, retyped = data.lexicon, _texts(data, "chat")[0][:6000]
    softer = DEFAULT.with_vector(DEFAULT.vector * 0.25)
    pools = np.array([_per_message(lexicon, policy, retyped) for policy in (DEFAULT, softer)])
    rates, rows = pools[..., 1].sum(axis=1) / pools[..., 0].sum(axis=1), []
    for name, arms in (("none", (0, 0)), (f"{rates[0] / rates[1] - 1:.1%}", (0, 1))):
        truth, found, bars = 100 * (rates[arms[0]] / rates[arms[1]] - 1), [], []
        for seed in range(100):
            random = np.random.default_rng(seed)
            cohort = random.integers(COHORTS, size=writers)
            is_held = np.isin(cohort, [int(name, 16) for name in Baseline(salt=seed).cohorts])
            typed = random.integers(len(retyped), size=(messages, writers))
            counts, taps = pools[np.take(arms, is_held.astype(int)), typed].sum(axis=0).T
            taps = random.binomial(taps, random.beta(8, 2, writers))
            everyone = np.ones(writers, bool)
            measured = measure(
                Tallies(0 * cohort, cohort, is_held, everyone, counts, taps, taps), everyone
            )
            found.append(measured.reward_gain)
            bars.append(measured.bars)
        covered = sum(gain.low <= truth <= gain.high for gain in found)
        rows.append([name, f"{np.mean(bars):,.0f}", covered, sum(gain.low > 0 for gain in found)])
    table(
        ["true gain", "logged bars", "intervals that cover it, of 100", "that are above zero"], rows
    )


if __name__ == "__main__":
    main(*map(_text, ("chat", "sms", "reviews")), adviser_weights, baseline)
