import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import log_softmax

from phrasebar.advisers.neural.network import Network, Text
from phrasebar.advisers.neural.preparing import prepare
from phrasebar.errors import ModelError
from tests.networks import CONFIGS, TOKENS, write_checkpoint

# ln p of the first 24 tokens after TEXT, by transformers 5.27 in float32, for the same checkpoints.
EXPECTED = json.loads(Path(__file__).with_name("transformers.json").read_text())
TEXT = Text("", list(range(0, 400, 10)))


@pytest.fixture(scope="module")
def prepared(network):
    return prepare(str(network))


@pytest.mark.parametrize("kind", CONFIGS)
def test_each_architecture_gives_the_probabilities_that_transformers_does(tmp_path, kind):
    (logits,) = Network(prepare(str(write_checkpoint(tmp_path, kind)))).read([TEXT], 100)
    assert np.abs(log_softmax(logits)[:24] - EXPECTED[kind]).mean() < 0.08  # 8 bits cost 0.05


@pytest.fixture(scope="module")
def networks(prepared):
    return Network(prepared, cache_bytes=0), Network(prepared)


@settings(max_examples=40)
@given(
    st.lists(
        st.tuples(st.sampled_from("ab"), st.lists(st.integers(2, 3), max_size=60)), min_size=1
    ),
    st.integers(1, 200),
)
def test_batches_budgets_and_evictions_change_no_result(networks, random, written, budget):
    crowded, roomy = networks
    waiting = [Text(owner, [0, *tokens]) for owner, tokens in written]
    while waiting:
        for logits in crowded.read(waiting, budget):
            alone = Text(str(random.random()), waiting.pop(0).tokens)
            assert logits == pytest.approx(roomy.read([alone], 100)[0], abs=0.1)


def test_an_edit_costs_only_what_follows_it_and_writers_share_nothing(prepared):
    network = Network(prepared)
    network.read([network.encode("a", "the soup was very good")], 100)
    costs = [
        network.unread(network.encode(owner, text))
        for owner, text in [
            ("a", "the soup was very good and"),
            ("a", "the soup was too hot"),
            ("b", "the soup was very good"),
        ]
    ]
    assert costs == [1, 2, 6]


def test_any_text_fits_and_special_tokens_stay_text(prepared):
    network = Network(prepared)
    text = network.encode("", f"good {TOKENS[0]} " * 500)
    assert (text.tokens.count(0), len(text.tokens) <= 128) == (1, True)
    assert np.isfinite(network.read([text], 128)).all()


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("config.json", '{"model_type": "bert"}', "model_type is 'bert'; known: llama"),
        ("config.json", '{"model_type": "gpt2"}', "lacks 'n_head'"),
        ("config.json", "{", "damaged"),
        ("config.json", None, "config.json"),
        ("model.safetensors", "not tensors", "damaged"),
        ("model.safetensors", None, "no model.safetensors"),
        ("tokenizer.json", None, "tokenizer.json"),
        ("tokenizer.json", "{}", "tokenizer.json"),
    ],
)
def test_a_folder_that_cannot_be_used_is_refused_with_the_cause(tmp_path, name, contents, cause):
    path = write_checkpoint(tmp_path) / name
    path.write_text(contents) if contents else path.unlink()
    with pytest.raises(ModelError, match=cause):
        prepare(str(tmp_path))
