"""Improving a timing policy from the bars where it explored: bandit feedback alone."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.timing import Timer
from phrasebar.policy.timing_features import LENGTHS
from phrasebar.trainer import log as logs
from phrasebar.trainer.estimators import clustered_mean
from phrasebar.trainer.gate import Verdict, Withdrawals, folds, screen
from phrasebar.trainer.sample import TIMING_COLUMNS, Sample, capped_influence, timing_features
from phrasebar.trainer.search.bandit import Deviations, learn_from
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.thresholds import FOLDS

CAUTION = 30.0  # what the live timing policy is worth, in explored bars for each length
ESTIMATOR = "inverse propensity of one-phrase deviations, on held-out writers"


def learn_from_log(sample: Sample, live: Policy, withdrawals: Withdrawals) -> Verdict:
    if not live.timing:
        return Verdict(False, "the live policy has no timing to improve: start with --text")
    log, timing = sample.log, live.timing
    explored = (
        log["explored_phrase"].is_valid().to_numpy()
        & log["episode_keystrokes"].is_valid().to_numpy()
    )
    _, judging, objection = screen(sample, live, withdrawals, explored)
    if objection:
        return Verdict(False, objection)

    random = np.random.default_rng(0)
    features, alike, loss = explored_phrases(sample, timing.attention_cost, judging)
    # Given what was shown, each of the actions that show it is as likely to have been the one.
    deviations = Deviations(features, (alike * random.random(alike.shape)).argmax(axis=1), loss)
    cohort, fold = sample.cohort[judging], folds(log, FOLDS)[judging]
    influence = capped_influence(cohort, np.ones(len(cohort), bool))
    within_cap = random.random(len(cohort)) < influence
    # The loss that the state explains is the same under both policies, so it is only noise.
    surprise = loss - features @ np.linalg.lstsq(features, loss)[0]
    fits, saved = [], np.zeros(len(cohort))
    for held in range(FOLDS):
        learner = Classifier(timing.matrix, CAUTION)
        learn_from(Deviations(*(part[within_cap & (fold != held)] for part in deviations)), learner)
        fits.append(learner.weights)
        old, new = (
            importance_weights(costs, features, alike) for costs in (timing.matrix, learner.weights)
        )
        saved[fold == held] = ((old - new) * surprise)[fold == held]

    gain = clustered_mean(saved * sample.phrases[judging], cohort, influence)
    improved = Timing.from_matrix(np.mean(fits, axis=0), timing.attention_cost, timing.exploration)
    evidence = {"estimator": ESTIMATOR, "bars_judged": len(cohort)}
    unit = "keystrokes per bar, on held-out writers"
    return Verdict.by_gain(live.with_timing(improved), gain, unit, evidence)


def importance_weights(costs: Array, features: Array, alike: Array) -> Array:
    """1 if a timing policy would show what was shown, over the chance that exploring showed it."""
    actions = (features @ costs.T).argmin(axis=1)
    return np.asarray(alike[np.arange(len(alike)), actions] / alike.mean(axis=1))


def explored_phrases(
    sample: Sample, attention_cost: float, included: Array
) -> tuple[Array, Array, Array]:
    """For each: its features; which actions would show it as it was shown; and a loss.

    The loss is the part of its episode's that its length could change: its own attention cost
    and, if it was accepted, what this saved against bars where nothing was. The rest of an episode
    is mostly the length of the word, and would drown both.
    """
    timer, log = Timer.of(sample.lexicon), sample.log
    rows, shown, alike = [], [], []
    for row in logs.rows(log.filter(included), (*TIMING_COLUMNS, "shown", "explored_phrase")):
        (phrases, features), phrase = timing_features(timer, row), row["explored_phrase"]
        rows.append(features[phrase])
        shown.append(row["shown"][phrase])
        alike.append(np.minimum(LENGTHS, len(phrases[phrase])) == shown[-1])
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
    return features, np.array(alike), loss
