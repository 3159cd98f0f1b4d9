"""The paper's human data: Table 1 and Figure 4, with the logged propensities only."""

import functools

import numpy as np
import pyarrow.compute as pc

from benchmarks.common import SEEDS, figure, in_parallel, main, table
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.trainer.estimation import estimators
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import Totals, estimate
from phrasebar.trainer.estimation.evaluation import BOUNDS, phrase_log_weights
from phrasebar.trainer.estimation.importance_weights import truncated
from phrasebar.trainer.fitting.methods import OBJECTIVES, fit_whole
from phrasebar.trainer.logs import schema
from phrasebar.trainer.logs.paper_csv import import_paper_log
from phrasebar.trainer.thresholds import M

FOLDS = 5


def table1(data):
    _, summary = import_paper_log(data.human, data.lexicon, "utf-8")
    table(
        ["words accepted", *range(7)],
        [["suggestions", *(f"{n:,}" for n in summary.by_words_accepted)]],
    )


def _held_out(data, at_boundary, objective, seed):
    """Each row's log weight under a fit that never saw its writer."""
    batch = _batch(data, at_boundary)
    fold = np.random.default_rng(seed).permutation(batch.cohort.max() + 1)[batch.cohort] % FOLDS
    fits = [
        fit_whole(batch, REFERENCE, OBJECTIVES[objective], fold != held) for held in range(FOLDS)
    ]
    return np.choose(fold, [phrase_log_weights(batch, fit, "phrase") for fit in fits])


@functools.cache
def _batch(data, at_boundary):
    log, _ = import_paper_log(data.human, data.lexicon, "utf-8")
    usable = np.isfinite(pc.list_element(log["log_propensities"], 0))
    return LoggedBatch(
        data.lexicon, log.filter(usable & ((schema.Columns(log).prefix == "") | (not at_boundary)))
    )


def _compare(data, at_boundary):
    batch = _batch(data, at_boundary)
    fixed = {"temperature 1": Policy(weights={"lm": 1.0}), "reference": REFERENCE}
    log_weights = {
        name: [phrase_log_weights(batch, policy, "phrase")] for name, policy in fixed.items()
    }
    for objective in OBJECTIVES:
        log_weights[f"fitted, {objective}"] = in_parallel(
            _held_out, [(at_boundary, objective, seed) for seed in SEEDS]
        )

    def sums(name, bound=M):
        """Averaged over the ways of splitting writers into folds."""
        weights = truncated(np.array(log_weights[name]), bound).mean(axis=0)
        return estimators.by_cohort(batch, weights, np.ones(len(batch)))

    def cells(name, estimator):
        both = np.vstack([sums(name), sums("reference")])
        ratio = estimators.jackknife(
            lambda t: estimator(Totals(*t[:5])) / estimator(Totals(*t[5:])), both
        )
        relative = (
            f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})" if name != "reference" else 1
        )
        return f"{estimate(estimator, sums(name)).value:.3f}", relative

    print(f"{len(batch):,} rows; logged reward {estimate(estimators.logged, sums('reference'))}\n")
    table(
        ["policy", "TIP, M = 10", "÷ reference", "self-normalised", "÷ reference", "mean weight"],
        [
            [
                name,
                *cells(name, estimators.ips),
                *cells(name, estimators.snips),
                f"{estimate(estimators.mean_weight, sums(name)).value:.2f}",
            ]
            for name in log_weights
        ],
    )
    return {
        name: [estimate(estimators.ips, sums(name, bound)) for bound in BOUNDS[:-1]]
        for name in log_weights
    }


def figure4(data):
    curves = _compare(data, at_boundary=False)
    _compare(data, at_boundary=True)

    def draw(axes):
        for name, tips in curves.items():
            axes.semilogx(BOUNDS[:-1], [tip.value for tip in tips], label=name)
            axes.fill_between(
                BOUNDS[:-1], [tip.low for tip in tips], [tip.high for tip in tips], alpha=0.1
            )

    figure("figure4", "M", "TIP: words accepted per suggestion", draw)


if __name__ == "__main__":
    main(table1, figure4)
