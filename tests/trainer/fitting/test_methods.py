import numpy as np

from benchmarks.learning import without_tip
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.reward_model import RewardFeatures
from phrasebar.trainer.fitting.methods import fit_default, fit_paper, fit_whole
from phrasebar.trainer.simulation.offline import read_queries, sample_contexts, true_reward
from phrasebar.trainer.simulation.writers import Writer


def test_with_a_blind_reward_model_the_default_learns_from_logged_reward(
    lexicon, lines, simulate, random, monkeypatch
):
    """The model is left with a constant for each position, and no offsets."""
    monkeypatch.setattr(
        RewardFeatures,
        "design",
        lambda _, rows, position: np.eye(6, dtype="f4")[[position] * len(rows)],
    )
    monkeypatch.setattr("phrasebar.trainer.fitting.methods.common_keys", lambda _: [])
    batch, writer = LoggedBatch(lexicon, simulate(bars=3000)), Writer(lexicon, "long-words")
    queries = read_queries(lexicon, sample_contexts(lines, 1500, random))
    policies = [fit_whole(batch, REFERENCE, fit) for fit in (fit_default, fit_paper, without_tip)]
    default, paper, predicted_only, before = (
        true_reward(Sampler(lexicon, policy), writer, queries, np.random.default_rng(0))
        for policy in (*policies, REFERENCE)
    )
    assert default > 0.97 * paper > 1.15 * before > predicted_only
