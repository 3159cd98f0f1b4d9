import pytest

from phrasebar.policy.policy import REFERENCE
from phrasebar.trainer.simulation.population import Population
from tests.corpus import reviews


@pytest.fixture(scope="session")
def lines():
    return reviews(400, seed=3)


@pytest.fixture(scope="session")
def simulate(lexicon, lines):
    def log(kind="long-words", bars=2000, policy=REFERENCE, writers=50, seed=0):
        return Population(lexicon, lines, kind, writers, seed).simulate(policy, bars)[0]

    return log
