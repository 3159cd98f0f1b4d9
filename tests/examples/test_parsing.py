import functools
import gzip

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from examples.parsing import __main__ as command
from examples.parsing.task import Parsing, parse_with, start
from examples.parsing.training import by_bandit, by_lols
from examples.parsing.transitions import BAD, HEAD, OPTIMAL
from examples.parsing.treebank import Sentence, read_treebank
from phrasebar.errors import CorpusError
from phrasebar.trainer.search.task import RollOut, total_loss, trajectory


def conllu(random, count):
    """Such as "the old dog saw a cat with fur": "with" belongs to the noun, "at" to the verb."""

    def noun_phrase(words, head):
        before = [("the", "DET"), ("old", "ADJ")][: random.integers(3)]
        at = len(words) + len(before) + 1
        words += [[*word, at] for word in before]
        words.append([random.choice(["dog", "cat", "fur"]), "NOUN", head])
        return at

    for _ in range(count):
        words = []
        verb = noun_phrase(words, None) + 1
        words[-1][2] = verb
        words.append(["saw", "VERB", 0])
        noun = noun_phrase(words, verb)
        words.append(preposition := [random.choice(["with", "at"]), "ADP", None])
        preposition[2] = noun_phrase(words, noun if preposition[0] == "with" else verb)
        yield "# a comment\n1-2\tcontraction\n"
        for number, (word, tag, head) in enumerate(words, 1):
            yield f"{number}\t{word}\t_\t{tag}\t{tag}\t_\t{head}\tdep\t_\t_\n"
        yield "\n"


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    (folder := tmp_path_factory.mktemp("data") / "treebank").mkdir()
    for seed, name in enumerate(("train", "test")):
        text = "".join(conllu(np.random.default_rng(seed), (200, 30)[seed]))
        (folder / f"{name}.conllu.gz").write_bytes(gzip.compress(text.encode()))
    return folder.parent


@pytest.fixture(scope="module")
def training(data):
    return read_treebank(data / "treebank/train.conllu.gz")


@pytest.fixture(scope="module")
def unseen(data):
    return read_treebank(data / "treebank/test.conllu.gz")


def wander(sentence, random):
    task = Parsing(OPTIMAL)
    steps = list(trajectory(task, start(sentence), lambda s: int(random.choice(s.actions))))
    return [state for state, _, _ in steps] + [task.step(*steps[-1][:2])[0]]


@given(st.integers(1, 5), st.integers(0, 1000))
def test_the_dynamic_oracle_agrees_with_exhaustive_search(words, seed):
    random, task = np.random.default_rng(seed), Parsing(OPTIMAL)
    blank = Sentence([[]] * words, None, np.zeros(words + 2, int))
    gold = wander(blank, random)[-1].parse[:, HEAD].copy()
    assert np.count_nonzero(gold == words + 1) == 1

    @functools.cache
    def least(state):
        steps = (task.step(state, action) for action in state.actions)
        return min((loss + least(following) for following, loss in steps), default=0)

    states = wander(blank._replace(gold=gold), random)
    assert total_loss(task, states[0], task.reference) == 0
    for state in states:
        # It does not foresee that the root takes only one child, which can cost one arc more.
        assert 0 <= total_loss(task, state, task.reference) - least(state) <= 1


def test_compiled_roll_outs_equal_the_librarys(training, unseen, random):
    learner, task = by_lols(training[:2], seed=0), Parsing(BAD)
    plain = [RollOut(task, policy) for policy in (task.reference, learner.chooser(task))]
    for state in (state for sentence in unseen[:5] for state in wander(sentence, random)):
        assert [f(state) for f in task.roll_outs(learner)] == [f(state) for f in plain]


def test_it_learns_attachments_that_depend_on_the_word(training, unseen):
    learner = by_lols(training, seed=0)
    for sentence in unseen:
        assert parse_with(learner, sentence)[:, HEAD].tolist() == sentence.gold.tolist()


def test_the_bandit_improves_a_poor_parser(training, unseen):
    before = command.uas(learner := by_lols(training[:1], seed=0), unseen)
    assert before + 3 < command.uas(by_bandit(learner, training, seed=0), unseen)


def test_the_command_prints_its_tables_and_shows_a_sentence(data, capsys, monkeypatch):
    monkeypatch.setattr(command, "TABLE_SENTENCES", 3)
    monkeypatch.setattr("examples.parsing.training.BANDIT_PASSES", 1)
    monkeypatch.setattr(command, "POOR_SENTENCES", 1)
    command.main([str(data)])
    output = capsys.readouterr().out
    assert "| 200 | 100.00 ± 0.00 |" in output
    assert output.count("| optimal (100.0) |") == output.count("| bad (") == 2
    command.main([str(data), "--show", "0"])
    assert "| saw | ROOT | left |" in capsys.readouterr().out


@pytest.mark.parametrize("head", ["_", "7"])
def test_a_missing_or_impossible_head_is_refused(tmp_path, head):
    (path := tmp_path / "bad.conllu").write_text(f"1\ta\t_\tX\tX\t_\t{head}\n")
    with pytest.raises(CorpusError, match="not CoNLL-U"):
        read_treebank(path)
