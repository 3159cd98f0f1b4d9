import contextlib
import hashlib

import kenlm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.errors import ModelError, PhrasebarError
from phrasebar.ngram.arpa.checked_import import import_arpa
from phrasebar.ngram.arpa.convert import export_arpa
from phrasebar.ngram.build import build_model
from phrasebar.ngram.model import load_model
from phrasebar.ngram.trie import LN10, score_sequence
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Sampler
from phrasebar.text.files import read_lines
from tests.corpus import GAPPY_ARPA
from tests.support import LMPLZ, data_file

EDITS = st.lists(
    st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=4
)


def scores(model, words):
    ids = np.array([model.vocabulary.words.index(word) for word in words], np.int32)
    score_sequence(model.trie, ids, found := np.empty(len(ids)))
    return found / LN10


def edited(data, edits):
    data = bytearray(data)
    for place, byte in edits:
        data[int(place * len(data))] = byte
    return bytes(data)


def use(path):
    lexicon = Lexicon(load_model(path))
    return Sampler(lexicon, REFERENCE).draw(Query(["<s>", "a"]), 3, 6, np.random.default_rng(0))


def test_export_then_import_changes_nothing(lexicon, tmp_path):
    export_arpa(lexicon.model, tmp_path / "lm.arpa.gz")
    assert "score as in KenLM" in import_arpa(tmp_path / "lm.arpa.gz", tmp_path / "m", [])
    for ours, theirs in zip(load_model(tmp_path / "m").trie, lexicon.model.trie, strict=True):
        assert np.array_equal(ours, theirs)


def test_missing_prefixes_and_suffixes_are_filled_in(tmp_path):
    (tmp_path / "lm.arpa").write_text(GAPPY_ARPA.replace("\n", "\r\n"))
    import_arpa(tmp_path / "lm.arpa", tmp_path / "m", [])
    model = load_model(tmp_path / "m")
    assert scores(model, ["a", "b", "d"])[-1] == pytest.approx(-4)  # "b d" is not listed
    assert scores(model, ["d", "c", "a"])[-1] == pytest.approx(-0.2)  # nor is "d c"
    assert scores(model, ["a", "b", "a"])[-1] == pytest.approx(-0.6 + -0.25 + 0.5)


@pytest.mark.parametrize("name", ["whole.arpa.gz", "pruned.arpa.gz", "arpa/kenlm-test.arpa"])
def test_scores_equal_kenlms(tmp_path, name, random):
    source = data_file(name) if "/" in name else LMPLZ / name
    (plain := tmp_path / "lm.arpa").write_text("".join(read_lines(source)), "utf-8")
    import_arpa(plain, tmp_path / "m", [])
    model, reference = load_model(tmp_path / "m"), kenlm.Model(str(plain))
    grams = [line.split("\t")[1].split() for line in read_lines(plain) if "\t" in line]
    for _ in range(500):
        words = [word for index in random.integers(len(grams), size=3) for word in grams[index]]
        theirs = [
            score for score, _, _ in reference.full_scores(" ".join(words), bos=False, eos=False)
        ]
        assert scores(model, words) == pytest.approx(theirs, abs=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("\\data\\", "", "no \\\\data"),
        ("\\end\\", "", "the file ends"),
        ("ngram 2=4", "ngram 2=3", "should come at line"),
        ("ngram 2=4", "ngram 2=9999999999", "should hold a log probability"),
        ("-4\ta b d", "nan\ta b d", "line 24"),
        ("a b d", "a b z", "not among the 1-grams"),
        ("a b d", "a b c", "twice"),
    ],
)
def test_a_malformed_arpa_file_harms_nothing(tmp_path, old, new, cause):
    (tmp_path / "lm.arpa").write_text(GAPPY_ARPA.replace(old, new))
    (tmp_path / "m").write_text("the model before")
    with pytest.raises(ModelError, match=cause):
        import_arpa(tmp_path / "lm.arpa", tmp_path / "m", [])
    assert (tmp_path / "m").read_text() == "the model before"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [("<unk>", "<UNK>"), ("-99\t<s>", "-inf\t<s>"), ("a\t-0.5\n-0.75", "a\t99.999\n-0.75")],
)
def test_the_quirks_of_other_toolkits_are_imported(tmp_path, old, new):
    text = GAPPY_ARPA.replace("-0.2\td c a\n-4\ta b d\n", "").replace("3=3", "3=1")
    (tmp_path / "lm.arpa").write_text(text.replace(old, new))
    assert "score as in KenLM" in import_arpa(tmp_path / "lm.arpa", tmp_path / "m", [])
    assert scores(load_model(tmp_path / "m"), ["<unk>", "a", "b"]) == pytest.approx(
        [-2, -0.6, -0.5]
    )
    assert np.isfinite(np.concatenate(use(tmp_path / "m").log_propensities)).all()


def test_blank_lines_and_spaces_change_nothing_but_the_line_numbers(lexicon, tmp_path):
    export_arpa(lexicon.model, path := tmp_path / "lm.arpa")
    lines = path.read_text("utf-8").replace("\t", "  ").replace("\n", " \n\n").split("\n")
    path.write_text("\n".join(lines), "utf-8")
    import_arpa(path, tmp_path / "m", [])
    assert np.array_equal(load_model(tmp_path / "m").trie.log10_prob, lexicon.model.trie.log10_prob)
    assert lines[5000].startswith("-")
    lines[5000] = "x" + lines[5000]
    path.write_text("\n".join(lines), "utf-8")
    with pytest.raises(ModelError, match="line 5001 should"):
        import_arpa(path, tmp_path / "m", [])


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.floats(0, 1, exclude_max=True), st.sampled_from(b"\n\t -0159.abe\\\xff")),
        max_size=3,
    )
)
def test_a_fuzzed_arpa_file_is_refused_or_usable(tmp_path, edits):
    (tmp_path / "lm.arpa").write_bytes(edited(GAPPY_ARPA.encode(), edits))
    with contextlib.suppress(PhrasebarError):
        import_arpa(tmp_path / "lm.arpa", tmp_path / "m", [])
        assert np.isfinite(np.concatenate([[0], *use(tmp_path / "m").log_propensities])).all()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    build_model(
        ["a b c a b d", "b c a"] * 2, path := tmp_path_factory.mktemp("tiny") / "m", blocklist=[]
    )
    return path.read_bytes()


@given(EDITS, st.floats(0, 1))
def test_any_damage_to_a_model_is_noticed(tmp_path, tiny, edits, kept):
    for damaged in {edited(tiny, edits), tiny[: int(kept * len(tiny))]} - {tiny}:
        (tmp_path / "m").write_bytes(damaged)
        with pytest.raises(ModelError):
            load_model(tmp_path / "m")


@settings(max_examples=300)
@given(EDITS)
def test_a_crafted_model_with_a_good_checksum_is_refused_or_usable(tmp_path, tiny, edits):
    magic, _, body = tiny.split(b"\n", 2)
    body = edited(body, edits)
    (path := tmp_path / "m").unlink(missing_ok=True)
    path.write_bytes(b"\n".join([magic, hashlib.sha256(body).hexdigest().encode(), body]))
    with contextlib.suppress(ModelError):
        assert len(use(path).phrases) <= 3


def test_a_later_format_is_named_as_such(tmp_path, tiny):
    (tmp_path / "m").write_bytes(tiny.replace(b"model 2\n", b"model 3\n"))
    with pytest.raises(ModelError, match="format that this release does not know"):
        load_model(tmp_path / "m")
