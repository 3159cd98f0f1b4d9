"""What the trainer learns from simulated writers, by true reward on fresh contexts."""

import functools
import itertools

import numpy as np
import pyarrow as pa

from benchmarks.common import SEEDS, figure, in_parallel, main, mean, table
from phrasebar.ngram.trie import ROOT
from phrasebar.policy.kernels import candidates
from phrasebar.policy.kernels.decoder import Decoder
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.text.tokens import is_word
from phrasebar.trainer.estimation import estimators
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.estimation.importance_weights import WEIGHTINGS, truncated
from phrasebar.trainer.fitting import trust_region
from phrasebar.trainer.fitting.methods import OBJECTIVES, fit_whole
from phrasebar.trainer.gate.decision import fit_and_judge
from phrasebar.trainer.simulation.offline import (
    read_queries,
    sample_contexts,
    simulate_log,
    true_reward,
)
from phrasebar.trainer.simulation.writers import KINDS, STRENGTH, Writer
from phrasebar.trainer.thresholds import M

BARS = 2000


@functools.cache
def fresh(data, count=4000):
    return read_queries(data.lexicon, sample_contexts(data.fresh, count, np.random.default_rng(99)))


def truth(data, policy, writer, count=4000):
    sampler = Sampler(data.lexicon, policy)
    return true_reward(sampler, writer, fresh(data, count), np.random.default_rng(98))


def serve(data, sampler, writer, bars, random):
    queries = read_queries(data.lexicon, sample_contexts(data.learning, bars, random))
    return simulate_log(sampler, writer, queries, random)


class Discerning(Writer):
    """Is drawn to a phrase by how many of its later words are likely, or else unlikely.

    `lm` expresses that. The reward model cannot: it judges a first word by that word's odds alone.
    """

    def __init__(self, lexicon, likes_likely):
        super().__init__(lexicon, "neutral")
        self._likes_likely = likes_likely

    def appeal(self, words, log_base):
        return (
            STRENGTH
            * ((log_base > np.log(0.05)) == self._likes_likely)
            * (np.arange(words.shape[1]) > 0)
        )


BLIND = {"likes likely later words": True, "likes unlikely later words": False}


def without_tip(training, parent):
    """The default objective, with no error of the reward model left for its TIP term."""
    training.predicted_rewards = training.batch.rewards.sum(axis=1)
    return OBJECTIVES["default"](training, parent)


def _one_fit(data, kind, seed):
    writer = Discerning(data.lexicon, BLIND[kind]) if kind in BLIND else Writer(data.lexicon, kind)
    reference = Sampler(data.lexicon, REFERENCE)
    batch = LoggedBatch(
        data.lexicon, serve(data, reference, writer, BARS, np.random.default_rng(seed))
    )
    methods = (OBJECTIVES["paper"], OBJECTIVES["default"], without_tip)
    fits = (fit_whole(batch, REFERENCE, method) for method in methods)
    base = truth(data, REFERENCE, writer)
    return base, *(truth(data, policy, writer) / base for policy in fits)


def one_fit(data):
    kinds = (*KINDS, *BLIND)
    results = np.reshape(
        in_parallel(_one_fit, itertools.product(kinds, SEEDS)), (len(kinds), -1, 4)
    )
    table(
        [
            "writer",
            "reference, words per bar",
            "`--objective paper`",
            "default",
            "without its TIP term",
        ],
        [
            [kind, f"{r[0, 0]:.2f}", *map(mean, r.T[1:])]
            for kind, r in zip(kinds, results, strict=True)
        ],
    )


def _rounds(data, kind, seed):
    lexicon, random = data.lexicon, np.random.default_rng(seed)
    writer, policy, logs, gains = Writer(lexicon, kind), REFERENCE, [], []
    base = truth(data, REFERENCE, writer)
    for _ in range(5):
        logs.append(serve(data, Sampler(lexicon, policy), writer, BARS, random))
        verdict = fit_and_judge(
            LoggedBatch(lexicon, pa.concat_tables(logs)), policy, OBJECTIVES["default"]
        )
        policy = verdict.candidate if verdict.publish else policy
        gains.append(truth(data, policy, writer) / base)
    sampler, words = Sampler(lexicon, policy), lexicon.vocabulary.words
    phrases = [p for query in fresh(data) for p in sampler.draw(query, 3, 6, random).phrases]
    degenerate = sum(_is_degenerate([words[word] for word in phrase]) for phrase in phrases)
    return *gains, trust_region.exploration(LoggedBatch(lexicon, logs[-1]), policy), degenerate


def _is_degenerate(words):
    pairs = list(itertools.pairwise(words))
    return len(set(pairs)) < len(pairs) or any(
        a == b or not (is_word(a) or is_word(b)) for a, b in pairs
    )


def rounds(data):
    kinds = ("long-words", "neutral")
    results = np.reshape(in_parallel(_rounds, itertools.product(kinds, SEEDS)), (len(kinds), -1, 7))
    table(
        ["writer", *(f"round {n}" for n in range(1, 6)), "least exploration", "loops"],
        [
            [kind, *map(mean, r.T[:5]), f"{r[:, 5].min():.2f}", int(r[:, 6].sum())]
            for kind, r in zip(kinds, results, strict=True)
        ],
    )


def ceiling(data):
    """The neutral writer's reward from each context's best bar, searched over likely words."""
    lexicon, width = data.lexicon, 12
    decoder = Decoder(lexicon)
    trie, offered = lexicon.model.trie, lexicon.vocabulary.offered

    @functools.cache
    def likeliest(state):
        nodes = np.arange(trie.children[state], trie.children[state + 1])
        nodes = nodes[offered[trie.word[nodes]]]
        words = set(trie.word[nodes[np.argsort(-trie.log10_prob[nodes])[:width]]].tolist())
        if state != ROOT:
            words.update(word for _, _, word in likeliest(int(trie.suffix[state])))
        return sorted(
            ((*candidates.advance(decoder.workspace, state, w), w) for w in words), reverse=True
        )[:width]

    @functools.cache
    def values(state, words_left):
        """The expected words accepted of the best phrase that starts with each likely word."""
        return sorted(
            np.exp(log_p) * (1 + (values(after, words_left - 1)[-1] if words_left > 1 else 0))
            for log_p, after, _ in likeliest(state)[: width if words_left > 3 else 4]
        )

    states = (
        candidates.begin(decoder.workspace, decoder.constraints(query).context)[0]
        for query in fresh(data)
    )
    best = np.mean([sum(values(state, 6)[-3:]) for state in states])
    writer = Writer(lexicon, "neutral")
    base, sharp = (truth(data, Policy(weights={"lm": lm}), writer) for lm in (2, 6))
    table(
        ["reference", "`lm` = 6", "best possible bars"],
        [[f"{base:.3f}", f"{sharp / base:.2f}x", f"{best / base:.2f}x"]],
    )


NEARBY = Policy(weights={"lm": 2.15, "long_word": 0.25})


@functools.cache
def _reference(data):
    return Sampler(data.lexicon, REFERENCE), Writer(data.lexicon, "long-words")


def _intervals(data, seed):
    batch = LoggedBatch(
        data.lexicon, serve(data, *_reference(data), BARS, np.random.default_rng(seed))
    )
    intervals = []
    for weighting in WEIGHTINGS:
        weights = truncated(phrase_log_weights(batch, NEARBY, weighting), M)
        sums = estimators.by_cohort(batch, weights, np.ones(len(batch)))
        intervals += [estimators.estimate(e, sums) for e in (estimators.ips, estimators.snips)]
    return intervals


def coverage(data):
    random, writer = np.random.default_rng(1000), Writer(data.lexicon, "long-words")
    queries = read_queries(data.lexicon, sample_contexts(data.learning, 150_000, random))
    value = true_reward(Sampler(data.lexicon, NEARBY), writer, queries, random)
    results = zip(*in_parallel(_intervals, [(seed,) for seed in range(200)]), strict=True)
    names = itertools.product(WEIGHTINGS, ("TIP", "self-normalised"))
    table(
        ["weighting", "estimator", "bias", "intervals that cover the truth"],
        [
            [
                *name,
                f"{np.mean([i.value for i in found]) / value - 1:+.1%}",
                f"{np.mean([i.low <= value <= i.high for i in found]):.1%}",
            ]
            for name, found in zip(names, results, strict=True)
        ],
    )


def _at_size(data, bars, seed):
    sampler, writer = _reference(data)
    batch = LoggedBatch(
        data.lexicon, serve(data, sampler, writer, bars, np.random.default_rng(seed))
    )
    paper, default = (
        fit_whole(batch, REFERENCE, OBJECTIVES[name]) for name in ("paper", "default")
    )
    estimate = evaluate(batch, phrase_log_weights(batch, paper, "phrase")).at(M).tip.value
    return truth(data, default, writer, 2000), truth(data, paper, writer, 2000), estimate


def figure2(data):
    sizes = (100, 400, 1000, 2000)
    results = np.reshape(
        in_parallel(_at_size, itertools.product(sizes, SEEDS)), (len(sizes), -1, 3)
    )
    lines = (
        ("default, true", "C0-"),
        ("Eq. 4, true", "C1-"),
        ("Eq. 4, TIP estimate on its own log", "C1:"),
    )

    def draw(axes):
        for values, (label, style) in zip(results.transpose(2, 0, 1), lines, strict=True):
            axes.errorbar(
                sizes,
                values.mean(1),
                values.std(1, ddof=1) / len(SEEDS) ** 0.5,
                fmt=style,
                label=label,
            )
        axes.axhline(
            truth(data, REFERENCE, _reference(data)[1]), color="gray", label="reference policy"
        )
        axes.set_ylim(0)

    figure("figure2", "bars in the log", "words accepted per bar", draw)


if __name__ == "__main__":
    main(one_fit, rounds, ceiling, coverage, figure2)
