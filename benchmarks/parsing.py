"""The example parser beside Vowpal Wabbit's dep_parser, which needs `pip install vowpalwabbit`.

Both learn heads without labels from the same sentences. Each is timed with its model loaded, on
one thread, from a file of tagged words to their heads.
"""

import argparse
import gzip
import tempfile
from pathlib import Path
from timeit import timeit

from vowpalwabbit import Workspace

from benchmarks.common import COMPARISON, compared, table
from examples.parsing.task import attachment_score, parse_with
from examples.parsing.training import by_lols
from examples.parsing.treebank import read_treebank

# Chosen on the development file: docs/search.md says what else was tried.
VW_OPTIONS = (
    "--search_task dep_parser --search 4 --num_label 2 --root_label 1 --search_rollout none "
    "--search_rollin mix_per_roll --search_alpha 1e-5 --search_history_length 3 "
    "--search_no_caching -b 24 --passes 3 --holdout_off"
)
ESCAPES = str.maketrans(":| ", "꞉¦_")
REPEATS = 5


def write_examples(sentences, path):
    with path.open("w", encoding="utf-8") as file:
        for sentence in sentences:
            for row in sentence.rows:
                word, upos, xpos = (cell.translate(ESCAPES) for cell in (row[1].lower(), *row[3:5]))
                print(f"{row[6]},{1 + (row[6] != '0')} |w {word} |p {xpos} {upos}", file=file)
            print(file=file)


def vw_score(output, sentences):
    """It can leave a last word unattached. That goes to the root's word, as full stops do."""
    arcs, right = iter(output.split()), []
    for sentence in sentences:
        heads = [int(next(arcs).partition(":")[0]) for _ in sentence.rows]
        heads = [head if head <= len(heads) else heads.index(0) + 1 for head in heads]
        right += [head == int(row[6]) for head, row in zip(heads, sentence.rows, strict=True)]
    return 100 * sum(right) / len(right)


def compare(data, folder):
    training = read_treebank(data / "treebank/train.conllu.gz")
    conllu, model, output = folder / "test.conllu", folder / "model", folder / "heads"
    conllu.write_bytes(gzip.decompress((data / "treebank/test.conllu.gz").read_bytes()))
    tests = read_treebank(conllu)
    write_examples(training, folder / "train")
    write_examples(tests, folder / "test")
    (folder / "empty").touch()

    learner = by_lols(training, seed=0)
    Workspace(f"--quiet {VW_OPTIONS} -c -d {folder / 'train'} -f {model}").finish()

    def ours():
        return [parse_with(learner, sentence) for sentence in read_treebank(conllu)]

    def theirs(name):
        Workspace(f"--quiet -t -i {model} -d {folder / name} -p {output}").finish()

    works = (ours, lambda: theirs("empty"), lambda: theirs("test"))
    runs = [[timeit(work, number=1) for work in works] for _ in range(REPEATS)]
    our_time, loading, their_time = map(min, zip(*runs, strict=True))
    scores = attachment_score(ours(), tests), vw_score(output.read_text(), tests)
    return [
        ["UAS", f"{scores[0]:.2f}", f"Vowpal Wabbit: {scores[1]:.2f}", ""],
        compared("parsing the test file", our_time, their_time - loading, "Vowpal Wabbit"),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with treebank/")
    with tempfile.TemporaryDirectory() as scratch:
        table(COMPARISON, compare(parser.parse_args().data, Path(scratch)))
