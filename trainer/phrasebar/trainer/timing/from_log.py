"""Improving a timing policy from the bars where it explored: bandit feedback alone."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.timing import Timer
from phrasebar.policy.timing_features import LENGTHS
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import jackknife
from phrasebar.trainer.gate import FOLDS, Verdict, folds, screen
from phrasebar.trainer.sample import TIMING_COLUMNS, Sample, capped_influence, timing_features
from phrasebar.trainer.search.bandit import Deviations, learn_from
from phrasebar.trainer.search.classifier import Classifier

CAUTION = 30.0  # what the live timing policy is worth, in explored bars for each length
ESTIMATOR = "inverse propensity of one-phrase deviations, on held-out writers"


def learn_from_log(sample: Sample, live: Policy) -> Verdict:
    if not live.timing:
        return Verdict(False, "the live policy has no timing to improve: start with --text")
    log, timing = sample.log, live.timing
    explored = (
        log["explored_phrase"].is_valid().to_numpy()
        & log["episode_keystrokes"].is_valid().to_numpy()
    )
    _, judging, objection = screen(sample, live, explored)
    if objection:
        return Verdict(False, objection)

    deviations = _deviations(sample, timing.attention_cost, judging)
    writer, fold = sample.writer[judging], folds(log, FOLDS)[judging]
    influence = capped_influence(writer, np.ones(len(writer), bool))
    within_cap = np.random.default_rng(0).random(len(writer)) < influence
    # The loss that the state explains is the same under both policies, so it is only noise.
    surprise = (
        deviations.loss
        - deviations.features @ np.linalg.lstsq(deviations.features, deviations.loss)[0]
    )
    fits, saved = [], np.zeros(len(writer))
    for held in range(FOLDS):
        learner = Classifier(timing.matrix, CAUTION)
        learn_from(Deviations(*(part[within_cap & (fold != held)] for part in deviations)), learner)
        fits.append(learner.weights)
        old, new = (_would_choose(costs, deviations) for costs in (timing.matrix, learner.weights))
        saved[fold == held] = (len(LENGTHS) * (old - new) * surprise)[fold == held]

    sums = np.array(
        [np.bincount(writer, influence * x) for x in (saved * sample.phrases[judging], 1)]
    )
    gain = jackknife(lambda total: total[0] / total[1], sums)
    improved = Timing.from_matrix(np.mean(fits, axis=0), timing.attention_cost, timing.exploration)
    evidence = {"estimator": ESTIMATOR, "bars_judged": len(writer)}
    unit = "keystrokes per bar, on held-out writers"
    return Verdict.by_gain(live.with_timing(improved), gain, unit, evidence)


def _would_choose(costs: Array, deviations: Deviations) -> Array:
    return np.asarray((deviations.features @ costs.T).argmin(axis=1) == deviations.action, float)


def _deviations(sample: Sample, attention_cost: float, included: Array) -> Deviations:
    """Each explored phrase, with the part of its episode's loss that its length could change.

    That is its own attention cost and, if it was accepted, what this saved against bars where
    nothing was. The rest of an episode is mostly the length of the word, and would drown both.
    """
    timer, log = Timer.of(sample.lexicon), sample.log
    rows, shown = [], []
    for row in logs.rows(log.filter(included), (*TIMING_COLUMNS, "shown", "explored_phrase")):
        rows.append(timing_features(timer, row)[1][row["explored_phrase"]])
        shown.append(row["shown"][row["explored_phrase"]])
    features = np.array(rows)

    def column(name: str) -> Array:
        return logs.column(log, name)

    # Episodes cover different amounts of text, so each is credited for it at the average rate.
    spent = column("episode_keystrokes") + attention_cost * column("episode_words_shown")
    characters, whole_words = column("episode_characters"), column("prefix") == ""
    rate = np.nansum(spent[whole_words]) / max(np.nansum(characters[whole_words]), 1)
    after = (spent - rate * characters - attention_cost * sample.per_bar(column("shown")))[included]

    ignored = (column("words_accepted") == 0)[included]
    taken = ~ignored & (column("phrase") == column("explored_phrase"))[included]
    otherwise = features @ np.linalg.lstsq(features[ignored], after[ignored])[0]
    loss = attention_cost * np.array(shown) + taken * (after - otherwise)
    return Deviations(features, np.searchsorted(LENGTHS, shown), loss)
