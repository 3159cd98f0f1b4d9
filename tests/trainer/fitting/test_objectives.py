from functools import partial

import numpy as np
import pytest

from phrasebar.policy.features import FEATURES
from phrasebar.policy.policy import Policy
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.importance_weights import WEIGHTINGS
from phrasebar.trainer.fitting.objectives import (
    Rewarded,
    doubly_robust_objective,
    tip_objective,
    truncated_sum,
)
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
    ("We went to P", {}),
    ("it was si", {}),
    ("Thaddeus had th", {}),
    ("a soup-sal", {}),
    (
        "It was the ",
        {"history": ["the soup Zorbek is", "the soup Zorbek was", "the Xu", "the tea"]},
    ),
    ("Is s", {"reply_to": "Is Scunthorpe far?", "history": ["so", "sal is"]}),
]


RICH = Policy(
    weights={
        name: 3.5 if name in ("lm", "history") else (-1) ** i * (0.3 + i / 10)
        for i, name in enumerate(FEATURES)
    },
    words={"soup": 1.5, "the": -2, "the soup": -1, "the salad": 3, "<s> we": 2},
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
    return LoggedBatch(lexicon, log).with_words(RICH.words)


def test_served_bars_have_ratio_one_and_exact_gradients(served, random):
    assert np.abs(served.ratios_of(RICH)).max() < 1e-9

    one, other = (Rewarded(served, random.normal(size=len(served.bar))) for _ in "12")

    def whole_bar_objective(weights):
        ratios, backward = served.log_ratios(weights)
        value, gradient = truncated_sum(one, WEIGHTINGS["bar"], ratios)
        return value, backward(gradient)

    point = random.normal(served.space.vector(RICH), 0.2)
    for objective in (
        partial(tip_objective, one),
        partial(doubly_robust_objective, one, other),
        whole_bar_objective,
    ):
        gradient = objective(point)[1]
        steps = 1e-6 * np.eye(len(point))
        heights = [[objective(point + sign * step)[0] for sign in (1, -1)] for step in steps]
        assert gradient == pytest.approx(
            np.subtract(*np.transpose(heights)) / 2e-6, rel=1e-4, abs=1e-6
        )
        assert np.count_nonzero(gradient) >= len(point) - 4
