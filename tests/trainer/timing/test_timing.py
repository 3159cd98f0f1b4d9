import numpy as np
import pytest

from benchmarks.common import eventually
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import LENGTHS
from phrasebar.store.registry_io import read_registry
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.evaluation import evaluate, phrase_log_weights
from phrasebar.trainer.search.task import total_loss
from phrasebar.trainer.simulation.live import Habits
from phrasebar.trainer.simulation.population import TYPIST, Population
from phrasebar.trainer.simulation.typist import Passage, measure_savings
from phrasebar.trainer.thresholds import M
from phrasebar.trainer.timing.from_log import explored_phrases, importance_weights
from phrasebar.trainer.timing.from_text import chooser, learn_from_text
from phrasebar.trainer.timing.task import Example, KeyboardTask
from tests.support import archived, metric, result

COST = 0.15


@pytest.fixture(scope="module")
def timed(lexicon, lines):
    verdict = learn_from_text(lexicon, REFERENCE, lines[:200], COST, exploration=0.3)
    assert verdict.publish
    return verdict.candidate


def test_keystrokes_counted_by_hand(lexicon, random):
    sampler = Sampler(lexicon, REFERENCE)
    example = Example(sampler, "Thank zzq, 42", 0)
    assert total_loss(KeyboardTask(1.0), example.start(), lambda _: 0) == len("Thank zzq ")
    for text, saved in (("zzq", 0), ("zzq xylophone", 1 - (4 + 2) / 14)):
        measured = measure_savings(sampler, [Passage(lexicon, text)], random)
        assert measured.keystrokes_saved == pytest.approx(saved)


def test_the_learned_policy_lies_between_the_oracle_and_fixed_rules(lexicon, lines, timed):
    task, sampler = KeyboardTask(COST), Sampler(lexicon, REFERENCE)
    examples = [Example(sampler, line, 0) for line in lines[300:340]]
    choosers = (
        task.reference,
        chooser(task, timed.timing),
        *(lambda _, a=a: a for a in range(len(LENGTHS))),
    )
    oracle, learned, *fixed = (
        sum(total_loss(task, s.start(), choose) for s in examples) for choose in choosers
    )
    assert oracle < learned < min(fixed)


def test_tip_stays_valid_with_timing_on(lexicon, simulate, timed):
    greedier = timed.timing.model_copy(update={"exploration": 0.05})
    target = timed.with_vector(timed.vector * 1.1).with_timing(greedier)
    log, truth = (
        simulate("neutral", 12_000, policy, seed=seed)
        for seed, policy in enumerate((timed, target))
    )
    own = LoggedBatch(lexicon, log, timing=timed.timing)
    assert np.abs(phrase_log_weights(own, timed, "bar")).max() < 1e-9
    batch = LoggedBatch(lexicon, log, timing=greedier)
    estimate = evaluate(batch, phrase_log_weights(batch, target, "bar")).at(M)
    assert estimate.mean_weight == pytest.approx(1, abs=0.03)
    assert estimate.self_normalised.value == pytest.approx(
        np.mean(truth["words_accepted"]), abs=0.04
    )


@pytest.mark.parametrize("max_words", [1, 3, 6])
def test_explored_lengths_are_weighted_by_their_true_chance(lexicon, lines, timed, max_words):
    exploring = timed.with_timing(timed.timing.model_copy(update={"exploration": 1.0}))
    log, _ = Population(lexicon, lines, TYPIST).simulate(exploring, 3000, max_words)
    features, alike, _ = explored_phrases(LoggedBatch(lexicon, log), COST, np.ones(len(log), bool))
    for action in range(len(LENGTHS)):
        always = -np.outer(np.eye(len(LENGTHS))[action], np.eye(features.shape[1])[0])
        assert importance_weights(always, features, alike).mean() == pytest.approx(1, abs=0.15)


def test_it_learns_from_text_and_then_from_writers_with_other_habits(
    model, lexicon, lines, held_out, redis, store, start_server, archive
):
    server = start_server("--writer-rate", 0)

    def train(*arguments):
        run = result(
            "train-timing",
            "--model",
            model,
            "--redis",
            redis.address,
            "--archive",
            archive.path,
            "--settle",
            0,
            *arguments,
        )
        eventually(lambda: metric(server, "phrasebar_policy_info", version=run["live"]))
        assert run["decision"] == "published", run["reason"]

    def loss(bars):
        habits = Habits(letters_before_looking=2, gestures=False)
        tally = Population(lexicon, lines, TYPIST).visit(server.address, bars, habits)
        return (tally.keystrokes + COST * tally.words_shown) / tally.characters

    train("--text", held_out, "--attention-cost", COST, "--exploration", 0.4)
    before = loss(6000)
    assert metric(server, "phrasebar_waits_total") > 0
    train()
    assert loss(2000) < 0.95 * before

    state = read_registry(store)
    first = state.policy(state.record(state.live).parent)
    log = archived(archive)
    served = log.filter(np.array(log["policy_version"]) == first.version)  # not the baseline's
    assert (
        np.abs(
            phrase_log_weights(LoggedBatch(lexicon, served, timing=first.timing), first, "bar")
        ).max()
        < 1e-9
    )
    assert result("policy", "rollback", "--redis", redis.address)["live"] == first.version
