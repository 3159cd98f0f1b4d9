import numpy as np
import pytest

from phrasebar.policy.features import FEATURES
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.trainer import log as logs
from phrasebar.trainer.objectives import divergence, tip
from phrasebar.trainer.rewards import REWARDS
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.weighting import PER_WORD, WEIGHTINGS
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.support import archived, publish

REQUESTS = [
    ("", {}),
    ("Thank ", {"count": 8, "max_words": 12}),
    ("The soup was so good. The s", {"passed_over_words": ["Steak", "the", "zzz"]}),
    ("A zucchini. A z", {}),
    ("It was ", {"blocked_words": ["darn", "good", "."], "text_after_cursor": "."}),
    ("Hi An", {"personal_words": ["Anneke", "André", "Bo"], "count": 8}),
    ("definately", {}),
    ("the bar", {}),
    ("thank", {"continuing": {"slot": 0, "next_word": "you"}}),
    ("qwxz dont", {"max_words": 1}),
]
RICH = Policy(
    weights={
        name: 3.5 if name == "lm" else (-1) ** i * (0.3 + i / 10) for i, name in enumerate(FEATURES)
    }
)


@pytest.fixture
def served(client, store, archive, lexicon):
    """Every kind of request, served under a policy that uses every feature."""
    publish(store, RICH, client)
    responses = [client.suggest(text, **fields) for text, fields in REQUESTS * 20]
    client.report(
        [Outcome(ticket=r.ticket, slot=r.suggestions[-1].slot, words_accepted=1) for r in responses]
    )
    archive.sync(store)
    assert len(log := archived(archive)) == len(responses)
    return Sample(lexicon, log)


def test_served_bars_have_ratio_one_and_exact_gradients(served, random):
    assert np.abs(served.log_ratios(RICH.vector)[0]).max() < 1e-9

    rewards = random.normal(size=served.drawn.shape) * served.drawn
    terms = [lambda r, w=w: tip(served, w, rewards, r) for w in (*WEIGHTINGS.values(), PER_WORD)]
    point = RICH.vector + random.normal(0, 0.2, len(FEATURES))
    for term in (*terms, lambda ratios: divergence(served, ratios)):
        ratios, backward = served.log_ratios(point)
        gradient = backward(term(ratios)[1])
        heights = [
            [term(served.log_ratios(point + sign * step)[0])[0] for sign in (1, -1)]
            for step in 1e-6 * np.eye(len(point))
        ]
        assert gradient == pytest.approx(
            np.subtract(*np.transpose(heights)) / 2e-6, rel=1e-4, abs=1e-6
        )
        assert np.count_nonzero(gradient) >= len(FEATURES) - 3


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
    ratios, _ = Sample(lexicon, logs.from_rows(row | change for change in changes)).log_ratios(
        REFERENCE.vector
    )
    assert not np.exp(ratios).any()


def test_rewards(lexicon, simulate):
    outcome = {
        "prefix": "deli",
        "phrases": ["delicious , and fresh"],
        "shown": [4],
        "phrase": 0,
        "words_accepted": 3,
    }
    log = logs.from_rows(
        [simulate(bars=1).to_pylist()[0] | outcome | {"log_propensities": [-1.0] * 4}]
    )
    assert {
        name: Sample(lexicon, log, reward).rewards[0].tolist() for name, reward in REWARDS.items()
    } == {
        "words": [2 / len(lexicon.vocabulary), 1, 1, 0],
        "letters": [5, 0, 3, 0],
        "keystrokes": [1, 0, 1, 0],
    }
