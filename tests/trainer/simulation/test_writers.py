import numpy as np
import pytest

from phrasebar.trainer.simulation.offline import (
    read_queries,
)
from phrasebar.trainer.simulation.writers import Writer


def test_a_writers_chances_follow_the_papers_formula(lexicon):
    query = read_queries(lexicon, ["The food was "])[0]
    phrases = [
        [lexicon.vocabulary.ids[word] for word in phrase]
        for phrase in (["delicious", "."], ["good", "."])
    ]
    base = Writer(lexicon, "neutral").chances(query, phrases)[:, 0]
    desire = np.exp([10 / 2, 0])
    assert Writer(lexicon, "long-words").chances(query, phrases)[:, 0] == pytest.approx(
        base * desire / (1 - base @ (1 - desire))
    )
