import numpy as np
import pytest

from benchmarks.gate import Deployment
from phrasebar.policy.policy import Policy
from phrasebar.store.registry_io import update_registry
from phrasebar.trainer.gate.comparison import Tallies, measure
from phrasebar.trainer.simulation.writers import Writer
from tests.support import archived, result, run


def test_intervals_cover_the_truth_though_the_baseline_has_few_and_unequal_cohorts(random):
    cohort, everyone, covered = np.arange(256), np.ones(256, bool), 0
    for _ in range(400):
        bars = 1 + random.negative_binomial(3, 0.01, 256)
        rates = random.beta(20, 30, 256) * np.where(cohort < 13, 1, 1.05)
        taps = random.binomial(bars, rates)
        gain = measure(
            Tallies(0 * cohort, cohort, cohort < 13, everyone, bars, taps, taps), everyone
        ).reward_gain
        covered += gain.low <= 5 <= gain.high
    assert 0.91 <= covered / 400 <= 0.98


def test_a_run_measures_the_gain_over_the_baseline_and_status_shows_it(
    reference, lexicon, lines, redis, store, archive, monkeypatch
):
    monkeypatch.setattr(Deployment, "WRITERS", 400)
    deployment = Deployment(lexicon, lines, Writer(lexicon, "long-words"), store, archive, seed=0)
    assert not any("gain" in name for name in deployment.night(400).comparison)
    better = Policy(weights={"lm": 3, "long_word": 6})
    update_registry(store, lambda state: state.publishing(better, {}, by_trainer=True))
    figures = deployment.night(4000, objective="paper").comparison

    rows = archived(archive).to_pylist()
    later = [row for row in rows if row["rollout_ms"] == max(r["rollout_ms"] for r in rows[:50])]
    rest, held = (
        np.mean(
            [
                row["words_accepted"]
                for row in later
                if (row["policy_version"] == better.version) == side
            ]
        )
        for side in (True, False)
    )
    assert figures["reward_gain_percent_7d"] == pytest.approx(100 * (rest / held - 1))
    assert figures["reward_gain_percent_7d_low"] > 0
    taken = (row["phrases"][row["phrase"]].split()[: row["words_accepted"]] for row in rows)
    saved = sum(len(word) for words in taken for word in words if word not in ".,!?")
    assert figures["keystrokes_saved_percent_28d"] == pytest.approx(
        100 * saved / (saved + len(rows))
    )
    assert result("status", "--redis", redis.address)["comparison"] == figures
    assert "points of keystrokes" in run("status", "--redis", redis.address).stdout
