import gzip
import itertools
import math

import pytest

from examples.interpretation import __main__ as command
from examples.interpretation.pairs import Pair, read_pairs, split
from examples.interpretation.task import ACTIONS, Models, Speech, State, bleu, unsaid
from phrasebar.trainer.search.task import total_loss

TASK = command.TASK
SUBJECTS = {"Ich habe": "I have", "Er hat": "He has", "Wir haben": "We have", "Du hast": "You have"}
THINGS = {"Brot": "bread", "Obst": "fruit", "Buch": "book", "Heft": "magazine", "Auto": "car"}
ADJECTIVES = {"alte": "old", "neue": "new", "gute": "good", "kleine": "small"}
TIMES = {"heute": "today", "gestern": "yesterday", "hier": "here"}
VERBS = {"Brot": ("gegessen", "eaten"), "Buch": ("gelesen", "read"), "Auto": ("gekauft", "bought")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Some things give their verb away, and the others go with any."""
    lines = [
        f"{s} das {a} {n} {t} {verb}.\t"
        f"{SUBJECTS[s]} {done} the {ADJECTIVES[a]} {THINGS[n]} {TIMES[t]}."
        for s, a, n, t in itertools.product(SUBJECTS, ADJECTIVES, THINGS, TIMES)
        for verb, done in ([VERBS[n]] if n in VERBS else VERBS.values())
    ]
    (folder := tmp_path_factory.mktemp("data") / "parallel").mkdir()
    (folder / "de-en.tsv.gz").write_bytes(gzip.compress("\r\n\r\n".join(lines).encode()))
    return folder.parent


@pytest.fixture(scope="module")
def models(data):
    return Models(read_pairs(data / "parallel/de-en.tsv.gz"))


def words(text):
    return tuple(text.split())


def test_bleu_by_hand():
    assert bleu(words("a b c d"), words("a b c d")) == 100
    assert bleu((), words("a")) == 0
    expected = 100 * math.exp(1 - 4 / 3) * (2 / 3 * 2 / 3 * 1 / 2 * 1) ** 0.25
    assert bleu(words("a b x"), words("a b c d")) == pytest.approx(expected)


def test_nothing_is_said_twice():
    assert unsaid(words("i have read the book the end"), words("i have the")) == words(
        "read book the end"
    )


def test_pairs_that_share_a_sentence_stay_together(tmp_path):
    lines = (f"A{i}.\tX{i}.\nA{i}!\tY{i}.\nB{i}.\ty{i}!\n" for i in range(30))
    (path := tmp_path / "pairs.tsv").write_text("".join(lines))
    first, second = (
        {pair.german[0][1:] for pair in part} for part in split(read_pairs(path), (0.5, 0.5))
    )
    assert first and second and not first & second


def test_the_models_predict_reorder_and_translate(models):
    outlook = models.outlook(words("er hat das alte Buch"))
    assert outlook.verb.word == "gelesen"
    assert models.outlook(words("wir")).next_word.word == "haben"
    reordered = models.grammar.reorder(words("er hat das Buch nicht gelesen , um es zu lesen"))
    assert reordered[:6] == words("er hat nicht gelesen das buch")
    assert models.outlook(words("er hat das alte Buch hier")).drafts[-1] == words(
        "he has read the old book here"
    )


def test_the_policy_cannot_see_the_future(models):
    one = Speech(Pair(words("er hat das Heft gelesen"), words("he has read the magazine")), models)
    other = Speech(
        Pair(words("er hat das Heft hier heute gekauft"), words("something else")), models
    )
    for word in range(4):
        assert (TASK.features(State(one, word)) == TASK.features(State(other, word))).all()
        assert one.outlooks[word] == other.outlooks[word]


def test_the_oracle_finds_the_best_of_all_action_sequences(models):
    speech = Speech(Pair(words("er hat das Buch gelesen"), words("he has read the book")), models)
    plans = ((*plan, 1) for plan in itertools.product(ACTIONS, repeat=4))
    losses = [total_loss(TASK, State(speech), lambda s, p=plan: p[s.word]) for plan in plans]
    assert total_loss(TASK, State(speech), command.oracle()) == pytest.approx(min(losses))


def test_the_learned_policy_beats_batch_and_monotone(data, tmp_path, capsys):
    command.main([str(data), "--figure", str(figure := tmp_path / "curves.png")])
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[4:8]]
    batch, monotone, learned, oracle = (float(row[5]) for row in rows)
    assert max(batch, monotone) < learned <= oracle
    assert figure.stat().st_size
    command.main([str(data), "--show", "0"])
    assert "| heard | next word | verb | action | said |" in capsys.readouterr().out
