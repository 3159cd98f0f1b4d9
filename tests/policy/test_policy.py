import json
from collections import Counter

import pytest

from phrasebar.errors import PolicyError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.policy.timing import choose, probability


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"weights": {"lm": NaN}}', "finite"),
        ('{"weights": {"lm": 2, "colour": 1}}', "unknown feature 'colour'"),
        ('{"weights": {"lm": 9}}', "outside 0.2 to 8"),
        ('{"weights": {"lm": 2, "used": 1e9}}', "used is"),
        ('{"weights": {"long_word": 1}}', "lm is required"),
        ('{"weights": {"lm": "2"}}', "number"),
        ('{"format": 2, "weights": {"lm": 2}}', "format"),
        (
            '{"weights": {"lm": 2}, "timing": '
            '{"attention_cost": 0, "exploration": 0, "costs": {"x": []}}}',
            "unknown timing",
        ),
        ("lm = 2", "JSON"),
    ],
)
def test_a_bad_policy_is_refused_with_its_cause(text, cause):
    with pytest.raises(PolicyError, match=cause):
        Policy.parse(text)


def test_the_version_is_a_stable_hash_of_the_content():
    assert (
        Policy.parse('{"weights": {"long_word": 0, "lm": 2}}').version
        == REFERENCE.version
        == "8a243e90df74"
    )
    assert Policy.parse('{"weights": {"long_word": 1, "lm": 2}}').version != REFERENCE.version


def test_lengths_are_shown_as_often_as_their_logged_probability(random):
    best, lengths, draws = [1, 0, 3], [6, 2, 3], 40_000
    choices = [choose(best, lengths, 0.4, random) for _ in range(draws)]
    logged = {tuple(choice.shown): choice.probability for choice in choices}
    assert sum(logged.values()) == pytest.approx(1)
    for shown, times in Counter(tuple(choice.shown) for choice in choices).items():
        assert times / draws == pytest.approx(logged[shown], abs=0.006)
    assert probability([2, 1, 3], best, lengths, 0.4) == 0


def test_word_weights_are_part_of_the_version_and_of_any_case():
    plain, parse = Policy(weights={"lm": 2}), Policy.parse
    worded = parse('{"weights": {"lm": 2}, "words": {"LOL": 1, "I  Don’t": 2}}')
    assert worded.words == {"i don't": 2, "lol": 1}
    assert parse(worded.to_json()).version == worded.version != plain.version
    assert worded.with_words({"lol": 0.001}).version == plain.version


def test_a_policy_keeps_only_as_many_words_as_it_may_have():
    words = {f"{before}w{n}": 1 + n / 1000 for before in ("", "the ") for n in range(4000)}
    with pytest.raises(PolicyError, match="at most 3,000"):
        Policy.parse(json.dumps({"weights": {"lm": 2}, "words": words}))
    kept = Policy.parse(Policy(weights={"lm": 2}).with_words(words).to_json()).words
    assert (len(kept), sum(" " in key for key in kept), "the w3999" in kept) == (3000, 32, True)
