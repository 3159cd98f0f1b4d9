import math

import kenlm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.ngram.arpa.convert import export_arpa
from phrasebar.ngram.build import build_model
from phrasebar.ngram.english.tags import TAGS
from phrasebar.ngram.perplexity import measure_perplexity
from phrasebar.ngram.trie import step
from phrasebar.text.corpus import Corpus
from phrasebar.text.tokens import STANDARD
from tests.corpus import reviews
from tests.dense import read_arpa
from tests.support import LMPLZ


def test_a_model_small_enough_to_check_by_hand(tmp_path):
    model = build_model(["a b", "a c", "a b"], tmp_path / "m", order=2, prune=[0], tokenized=True)
    export_arpa(model, tmp_path / "arpa")
    grams = read_arpa(tmp_path / "arpa")
    # Too small for estimated discounts, so they are 0.5, 1 and 1.5. Of five continuations b has
    # one, and half of the mass is spread over five words.
    b = (1 - 0.5) / 5 + 0.5 / 5
    assert 10 ** grams["b",][0] == pytest.approx(b)
    assert 10 ** grams["a",][1] == pytest.approx((1 + 0.5) / 3)
    assert 10 ** grams["a", "b"][0] == pytest.approx((2 - 1) / 3 + (1 + 0.5) / 3 * b)


@pytest.mark.parametrize(("name", "prune"), [("whole", [0]), ("pruned", [0, 0, 1])])
def test_it_matches_lmplz(tmp_path, name, prune):
    lines = Corpus([LMPLZ / "text.txt"], tokenized=True)
    export_arpa(build_model(lines, tmp_path / "m", prune=prune, tokenized=True), tmp_path / "arpa")
    ours, theirs = read_arpa(tmp_path / "arpa"), read_arpa(LMPLZ / f"{name}.arpa.gz")
    assert ours.keys() == theirs.keys()
    assert np.abs(np.array([ours[gram] for gram in theirs]) - list(theirs.values())).max() < 1e-4


@settings(max_examples=40)
@given(
    st.lists(
        st.lists(st.sampled_from("abcde"), min_size=1, max_size=9).map(" ".join),
        min_size=1,
        max_size=25,
    ),
    st.integers(1, 6),
    st.sampled_from([[0], [0, 0, 1], [0, 1, 2]]),
)
def test_every_context_gives_a_distribution(tmp_path, lines, order, prune):
    model = build_model(lines, tmp_path / "m", order, prune, tokenized=True)
    words = [word for word, text in enumerate(model.vocabulary.words) if text != "<s>"]
    for state in range(len(model.trie.log10_backoff)):
        assert sum(math.exp(step(model.trie, state, word)[0]) for word in words) == pytest.approx(
            1, abs=1e-5
        )


def test_words_keep_their_usual_case_and_tag(lexicon):
    vocabulary = lexicon.vocabulary
    found = {w: (vocabulary.forms[i], TAGS[vocabulary.tags[i]]) for w, i in vocabulary.ids.items()}
    assert [found[word] for word in ("the", "i", "phoenix", "delicious", ".")] == [
        ("the", "DET"),
        ("I", "PRON"),
        ("Phoenix", "NOUN"),
        ("delicious", "ADJ"),
        (".", "PUNCT"),
    ]


def test_pruning_unigrams_makes_rare_words_unknown(tmp_path):
    model = build_model(["a b a b c"], tmp_path / "m", prune=[1])
    assert model.vocabulary.words[3:] == ["a", "b"]


def test_perplexity_is_kenlms(lexicon, tmp_path):
    lines = [*reviews(20, seed=2), "An unheard word."]
    export_arpa(lexicon.model, tmp_path / "lm.arpa")
    reference = kenlm.Model(str(tmp_path / "lm.arpa"))
    scores = [
        score
        for line in lines
        for score in reference.full_scores(" ".join(STANDARD.tokenize(line)))
    ]
    measured = measure_perplexity(lexicon.model, lines)
    assert measured.perplexity == pytest.approx(10 ** -np.mean([s for s, _, _ in scores]), rel=1e-5)
    assert measured.out_of_vocabulary_rate == 2 / measured.tokens
