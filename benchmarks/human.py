"""The paper's human data: Table 1 and Figure 4, with the logged propensities only."""

import numpy as np
import pyarrow.compute as pc

from benchmarks.common import figure, main, table
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.trainer import estimators
from phrasebar.trainer import log as logs
from phrasebar.trainer.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.fitting import OBJECTIVES
from phrasebar.trainer.gate import fit_whole
from phrasebar.trainer.objectives import M
from phrasebar.trainer.paper_log import import_paper_log
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.weighting import truncated

FOLDS = 5


def table1(data):
    _, account = import_paper_log(data.human, data.lexicon, "utf-8")
    table(["words accepted", *range(7)], [["suggestions", *(f"{n:,}" for n in account.by_words_accepted)]])


def figure4(data):
    """On the rows at a word boundary: footnote 4 pays almost nothing for the others."""
    log, _ = import_paper_log(data.human, data.lexicon, "utf-8")
    log = log.filter(np.isfinite(pc.list_element(log["log_propensities"], 0)) & (logs.column(log, "prefix") == ""))
    sample = Sample(data.lexicon, log)
    fold, everyone = sample.writer % FOLDS, np.ones(len(sample))
    fixed = {"temperature 1": Policy(weights={"lm": 1.0}), "reference": REFERENCE}
    log_weights = {name: phrase_log_weights(sample, policy, "phrase") for name, policy in fixed.items()}
    for objective in ("paper", "default"):
        fits = [fit_whole(sample, REFERENCE, OBJECTIVES[objective], fold != held) for held in range(FOLDS)]
        log_weights[f"fitted, {objective}"] = np.choose(fold, [phrase_log_weights(sample, f, "phrase") for f in fits])
        print(objective, REFERENCE.with_vector(np.mean([fit.vector for fit in fits], axis=0).round(1)).weights)

    def over_reference(name, estimator):
        sums = [estimators.by_writer(sample, truncated(log_weights[n], M), everyone) for n in (name, "reference")]
        ratio = estimators.jackknife(
            lambda t: estimator(estimators.Totals(*t[:5])) / estimator(estimators.Totals(*t[5:])), np.vstack(sums)
        )
        return f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})" if name != "reference" else "1"

    results = {name: evaluate(sample, weights) for name, weights in log_weights.items()}
    print(f"\n{len(sample):,} rows; logged reward {results['reference'].logged}\n")
    table(
        ["policy", "TIP, M = 10", "÷ reference", "mean weight", "self-normalised", "÷ reference"],
        [
            [name, (at := result.at(M)).tip, over_reference(name, estimators.plain), f"{at.mean_weight:.2f}", at.self_normalised, over_reference(name, estimators.self_normalised)]
            for name, result in results.items()
        ],
    )

    def draw(axes):
        for name, result in results.items():
            bounds, tips = zip(*((row.bound, row.tip) for row in result.estimates[:-1]), strict=True)
            axes.semilogx(bounds, [tip.value for tip in tips], label=name)
            axes.fill_between(bounds, [tip.low for tip in tips], [tip.high for tip in tips], alpha=0.1)

    figure("figure4", "M", "TIP: words accepted per suggestion", draw)


if __name__ == "__main__":
    main(table1, figure4)
