import gzip
import json

import numpy as np
import onnx
import pytest

from examples.quizbowl import __main__ as command
from examples.quizbowl.embeddings import FILES, embed
from examples.quizbowl.guessers import pieces
from examples.quizbowl.questions import Buzz, Question, read_questions, without_editions
from examples.quizbowl.task import leads
from phrasebar.errors import CorpusError

ANSWERS, CLUES, FILLERS = 8, 6, 200
VOCABULARY = [f"clue{i}" for i in range(ANSWERS * CLUES)] + [f"word{i}" for i in range(FILLERS)]


def record(random):
    """Clues to the answer come ever more thickly, and a human knows it near the end."""
    answer, length = int(random.integers(ANSWERS)), 20
    clues = answer * CLUES + random.integers(CLUES, size=length)
    fillers = ANSWERS * CLUES + random.integers(FILLERS, size=length)
    chosen = np.where(random.random(length) < np.linspace(0, 0.8, length), clues, fillers)
    return {
        "text": " ".join(VOCABULARY[i] for i in chosen),
        "answer": f"answer {answer}",
        "set": f"tournament {random.integers(5)}",
        "buzzes": [{"position": int(random.integers(14, length)), "value": 10, "game": 1}],
    }


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    random = np.random.default_rng(0)
    (folder := tmp_path_factory.mktemp("data") / "quizbowl").mkdir()
    for name in ("buzzes", "others"):
        lines = "\n".join(json.dumps(record(random)) for _ in range(120))
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return folder.parent


@pytest.fixture(scope="module")
def embedder(tmp_path_factory):
    """A real ONNX model and tokenizer, with a random vector for each word."""
    (folder := tmp_path_factory.mktemp("embedder")).joinpath("onnx").mkdir()
    ids = {word: index for index, word in enumerate(["?", *VOCABULARY])}
    model = {"type": "WordLevel", "vocab": ids, "unk_token": "?"}
    tokenizer = {"version": "1.0", "model": model, "pre_tokenizer": {"type": "Whitespace"}}
    (folder / FILES[0]).write_text(json.dumps(tokenizer))
    network = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        embed (int64[1, N] input_ids, int64[1, N] attention_mask, int64[1, N] token_type_ids)
        => (float[1, N, 64] hidden) { hidden = Gather(table, input_ids) }""")
    vectors = np.random.default_rng(0).normal(size=(len(ids), 64)).astype(np.float32)
    network.graph.initializer.append(onnx.numpy_helper.from_array(vectors, "table"))
    onnx.save(network, folder / FILES[1])
    return str(folder)


def test_scoring_by_hand():
    right = np.array([False, True, True, False, True])

    def against(*buzzes):
        return leads(Question((), "", buzzes=buzzes), right).tolist()

    assert against(Buzz(2, True)) == [-5 - 10, 10, -10, -10, -10]
    assert against(Buzz(2, False)) == [-5, 10, 10 + 5, 10 + 5, 10 + 5]
    assert against(Buzz(4, False)) == [-5, 10, 10, -5, 10]
    assert against(Buzz(2, True), Buzz(2, False)) == [-10, 10, 2.5, 2.5, 2.5]


def test_reading_takes_each_rooms_first_buzz_and_the_accepted_answers(tmp_path):
    buzzes = [{"position": 9, "value": 10, "game": 1}, {"position": 4, "value": -5, "game": 1}]
    line = "The Birds [or Ornithes; prompt on comedy or play; accept Aves]"
    question = {"text": "a", "answer": "The Birds", "answer_line": line, "buzzes": buzzes}
    (path := tmp_path / "q.jsonl").write_text(json.dumps(question))
    assert read_questions(path) == [
        Question(("a",), "bird", "", (Buzz(4, False),), {"ornithe", "ave"})
    ]
    path.write_text('\n{"answer": "a"}')
    with pytest.raises(CorpusError, match="line 2"):
        read_questions(path)


def test_another_edition_is_dropped_whatever_its_answer(data):
    held_out, other = read_questions(data / "quizbowl/buzzes.jsonl.gz")[:2]
    reworded = Question(("New", "opening.", *held_out.words[3:9], "x", *held_out.words[10:]), "y")
    excerpt = Question(held_out.words[5:12], "z")
    assert without_editions([held_out, reworded, excerpt, other], [held_out]) == [other]


def test_no_guesser_sees_words_that_have_not_been_read(data, embedder, tmp_path):
    whole, *library = read_questions(data / "quizbowl/buzzes.jsonl.gz")
    changed = whole._replace(words=whole.words[:11] + library[0].words[5:])
    texts = (text for q in (whole, changed, *library) for _, text, _ in pieces(q.words))
    for one, other in command.play(
        [whole, changed], library, embed(texts, embedder, tmp_path)
    ).values():
        assert one.guesses[:11] == other.guesses[:11]
        assert one.evidence[:11] == pytest.approx(other.evidence[:11], abs=1e-4)


def test_the_learned_buzzer_beats_waiting_for_the_end(data, embedder, tmp_path, capsys):
    arguments = [str(data), "--model", embedder, "--cache", str(tmp_path)]
    command.main(arguments)
    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[5:8]]
    assert len(rows) == len(command.GUESSERS)
    for row in rows:
        end, _, learned, _, oracle = (float(cell.split()[0]) for cell in row[2:7])
        assert end + 5 < learned <= oracle
    command.main([*arguments, "--show", "0"])
    assert capsys.readouterr().out.count("| buzz |") == 1
