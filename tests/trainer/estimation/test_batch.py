import numpy as np

from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import DEFAULT
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.rewards import REWARDS
from phrasebar.trainer.logs import schema


def test_a_word_that_could_not_be_drawn_gets_no_weight(lexicon, simulate):
    row = simulate(bars=1).to_pylist()[0] | {
        "shown": [1],
        "log_propensities": [-1.0],
        "phrase": 0,
        "words_accepted": 1,
    }
    changes = [
        {"phrases": ["aardvark"]},
        {"phrases": ["shit"]},
        {"phrases": ["soup"], "prefix": "t"},
        {"phrases": ["soup"], "blocked": "soup"},
    ]
    ratios, _ = LoggedBatch(
        lexicon, schema.from_rows(row | change for change in changes)
    ).log_ratios(REFERENCE.vector)
    assert not np.exp(ratios).any()


def test_some_bars_score_as_they_do_among_the_rest(lexicon, simulate, random):
    batch = LoggedBatch(lexicon, simulate("typist", 300, DEFAULT), REWARDS["letters"])
    rows = np.flatnonzero(random.random(len(batch)) < 0.3)
    part, phrases = batch.take(rows), np.isin(batch.bar, rows)
    ratios, own = (bars.log_ratios(REFERENCE.vector)[0] for bars in (batch, part))
    assert np.allclose(own, ratios[phrases])
    assert np.array_equal(part.values * part.shown, (batch.values * batch.shown)[phrases])


def test_rewards(lexicon, simulate):
    outcome = {
        "prefix": "deli",
        "phrases": ["delicious , and fresh"],
        "shown": [4],
        "phrase": 0,
        "words_accepted": 3,
    }
    log = schema.from_rows(
        [simulate(bars=1).to_pylist()[0] | outcome | {"log_propensities": [-1.0] * 4}]
    )
    assert {
        name: LoggedBatch(lexicon, log, reward).rewards[0].tolist()
        for name, reward in REWARDS.items()
    } == {
        "words": [2 / len(lexicon.vocabulary), 1, 1, 0],
        "letters": [5, 0, 3, 0],
        "keystrokes": [1, 0, 1, 0],
    }
