"""Improving a timing policy from the bars where it explored: bandit feedback alone."""

import numpy as np

from phrasebar.compiled import Array
from phrasebar.policy.policy import Policy
from phrasebar.policy.shape import LENGTHS
from phrasebar.policy.timing import TimingFeatures
from phrasebar.trainer.estimation.batch import LoggedBatch, capped_sample_weight
from phrasebar.trainer.estimation.estimators import clustered_mean
from phrasebar.trainer.gate.decision import Verdict, Withdrawals, screen
from phrasebar.trainer.gate.gain import folds
from phrasebar.trainer.logs import schema
from phrasebar.trainer.search.bandit import Deviations, learn_from
from phrasebar.trainer.search.classifier import Classifier
from phrasebar.trainer.thresholds import FOLDS

L2_PENALTY = 30.0  # what the live timing policy is worth, in explored bars for each length
ESTIMATOR = "inverse propensity of one-phrase deviations, on held-out writers"


def learn_from_log(batch: LoggedBatch, live: Policy, withdrawals: Withdrawals) -> Verdict:
    if not (timing := live.learned_timing):
        return Verdict(False, "the live policy has no learned timing to improve: start with --text")
    columns = batch.columns
    explored = ~np.isnan(columns.explored_phrase + columns.episode_keystrokes)
    _, judging, objection = screen(batch, live, withdrawals, explored)
    if objection:
        return Verdict(False, objection)

    random = np.random.default_rng(0)
    features, alike, loss = explored_phrases(batch, timing.attention_cost, judging)
    # Given what was shown, each of the actions that show it is as likely to have been the one.
    deviations = Deviations(features, (alike * random.random(alike.shape)).argmax(axis=1), loss)
    cohort, fold = batch.cohort[judging], folds(batch.log, FOLDS)[judging]
    sample_weight = capped_sample_weight(cohort, np.ones(len(cohort), bool))
    within_cap = random.random(len(cohort)) < sample_weight
    # The loss that the state explains is the same under both policies, so it is only noise.
    residual = loss - features @ np.linalg.lstsq(features, loss)[0]
    fits, saved = [], np.zeros(len(cohort))
    for held in range(FOLDS):
        learner = Classifier(timing.matrix, L2_PENALTY)
        learn_from(Deviations(*(part[within_cap & (fold != held)] for part in deviations)), learner)
        fits.append(learner.weights)
        old, new = (importance_weights(c, features, alike) for c in (timing.matrix, fits[-1]))
        saved[fold == held] = ((old - new) * residual)[fold == held]

    gain = clustered_mean(saved * batch.phrases[judging], cohort, sample_weight)
    improved = timing.with_matrix(np.mean(fits, axis=0))
    evidence = {"estimator": ESTIMATOR, "bars_judged": len(cohort)}
    unit = "keystrokes per bar, on held-out writers"
    return Verdict.by_gain(live.with_timing(improved), gain, unit, evidence)


def importance_weights(costs: Array, features: Array, alike: Array) -> Array:
    """1 if a timing policy would show what was shown, over the chance that exploring showed it."""
    actions = (features @ costs.T).argmin(axis=1)
    return np.asarray(alike[np.arange(len(alike)), actions] / alike.mean(axis=1))


def explored_phrases(
    batch: LoggedBatch, attention_cost: float, included: Array
) -> tuple[Array, Array, Array]:
    """For each: its features; which actions would show it as it was shown; and a loss.

    The loss is the part of its episode's that its length could change: its own attention cost
    and, if it was accepted, what this saved against bars where nothing was. The rest of an episode
    is mostly the length of the word, and would drown both.
    """
    extractor, columns = TimingFeatures(batch.lexicon), batch.columns
    bars = schema.bars(batch.log.filter(included), batch.lexicon)
    rows, shown, alike = [], [], []
    for bar, phrase in zip(bars, columns.explored_phrase[included].astype(int), strict=True):
        rows.append(extractor.of(bar.query, bar.phrases, bar.after_accepting)[phrase])
        shown.append(bar.shown[phrase])
        alike.append(np.minimum(LENGTHS, len(bar.phrases[phrase])) == shown[-1])
    features = np.array(rows)

    # Episodes cover different amounts of text, so each is credited for it at the average rate.
    spent = columns.episode_keystrokes + attention_cost * columns.episode_words_shown
    characters, whole_words = columns.episode_characters, columns.prefix == ""
    rate = np.nansum(spent[whole_words]) / max(np.nansum(characters[whole_words]), 1)
    after = (spent - rate * characters - attention_cost * batch.per_bar(columns.shown))[included]

    ignored = (columns.words_accepted == 0)[included]
    taken = ~ignored & (columns.phrase == columns.explored_phrase)[included]
    otherwise = features @ np.linalg.lstsq(features[ignored], after[ignored])[0]
    loss = attention_cost * np.array(shown) + taken * (after - otherwise)
    return features, np.array(alike), loss
