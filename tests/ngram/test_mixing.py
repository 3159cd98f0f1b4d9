import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.ngram.build import build_model
from phrasebar.ngram.mixing import mix_models, tune_weights
from phrasebar.ngram.model import load_model
from phrasebar.ngram.perplexity import measure_perplexity
from phrasebar.ngram.trie import step
from tests.corpus import FRENCH, reviews
from tests.support import refusal, result


def lines_of(letters):
    line = st.lists(st.sampled_from(letters), min_size=1, max_size=7).map(" ".join)
    return st.lists(line, min_size=1, max_size=15)


@settings(max_examples=30)
@given(
    lines_of("abcd"), lines_of("cdef"), st.integers(1, 4), st.integers(1, 4), st.floats(0.05, 0.95)
)
def test_a_mix_is_a_distribution_with_no_deficits(tmp_path, one, other, order, other_order, weight):
    models = [
        build_model(one, tmp_path / "1", order),
        build_model(other, tmp_path / "2", other_order),
    ]
    mix_models(models, np.array([weight, 1 - weight]), tmp_path / "m")
    mixed = load_model(tmp_path / "m")
    words = [word for word, text in enumerate(mixed.vocabulary.words) if text != "<s>"]
    for state in range(len(mixed.trie.log10_backoff)):
        total = sum(math.exp(step(mixed.trie, state, word)[0]) for word in words)
        assert total == pytest.approx(1, abs=1e-3)
    assert not len(mixed.trie.deficits)


def test_an_ngram_gets_the_weighted_mean_of_its_probabilities(tmp_path):
    models = [build_model([text] * 3, tmp_path / text, 2) for text in ("a b", "a c b")]
    mix_models(models, np.array([0.25, 0.75]), tmp_path / "m")

    def after_a(model, word):
        ids = model.vocabulary.ids
        return math.exp(step(model.trie, 1 + ids["a"], ids[word])[0]) if word in ids else 0

    for word in "bc":
        assert after_a(load_model(tmp_path / "m"), word) == pytest.approx(
            0.25 * after_a(models[0], word) + 0.75 * after_a(models[1], word)
        )


def test_tuned_weights_follow_the_text_and_beat_others(lexicon, tmp_path):
    models = [lexicon.model, build_model(FRENCH, tmp_path / "french")]
    text = reviews(30, seed=8) + FRENCH[:20]
    tuned = tune_weights(models, text)
    assert 0.8 < tuned[0] < 0.9

    def perplexity(weights):
        mix_models(models, np.array(weights), tmp_path / "m")
        return measure_perplexity(load_model(tmp_path / "m"), text).perplexity

    assert perplexity(tuned) < min(perplexity([0.2, 0.8]), perplexity([0.999, 0.001]))


def test_the_starter_mixed_with_ones_own_text(model, held_out, tmp_path):
    starter, mixed = tmp_path / "starter", tmp_path / "mixed"
    assert result("model", "starter", "-o", starter)["vocabulary"] > 30_000
    weights = result("model", "mix", starter, model, "--tune", held_out, "-o", mixed)["weights"]
    assert weights[1] > 0.9
    vocabulary = load_model(mixed).vocabulary
    words = ("homework", "lobster", "crap", "crapping")
    assert [vocabulary.offered[vocabulary.ids[word]] for word in words] == [
        True,
        True,
        False,
        False,
    ]
    assert "two or more" in refusal("model", "mix", model, "--tune", held_out, "-o", mixed)
    (tmp_path / "foreign").write_text("жж жжж\n")
    assert "no words" in refusal(
        "model", "mix", model, model, "--tune", tmp_path / "foreign", "-o", mixed
    )
