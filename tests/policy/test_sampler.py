import itertools
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import chisquare

from phrasebar.ngram.arpa.checked_import import import_arpa
from phrasebar.ngram.model import load_model
from phrasebar.policy.advice import advice_from_text
from phrasebar.policy.features import FEATURES
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Sampler
from phrasebar.text.tokens import is_word
from tests.corpus import GAPPY_ARPA
from tests.dense import Dense
from tests.support import LMPLZ, data_file

ADVICE = advice_from_text("""\
neural soup -1
neural steak -2.5
neural salad -3
neural service -4
neural shit -2
neural tea -1
history soup -2 <personal:1> -0.5 and 0 scunthorpe -0.5 . 0
history <personal:2> -3 was -0.5 <personal:3> 0
history <personal:4> -6 </s> 0""")
QUERIES = {
    "advised": Query(["the"], advice=ADVICE),
    "advised and filtered": Query(
        ["the"], "s", False, False, "salad", ["and"], ["steak"], ["soup"], 1, advice=ADVICE
    ),
    "start": Query(["<s>"], punctuates=False),
    "near-certain": Query(["<s>", "thank"]),
    "unknown context": Query(["<unk>"]),
    "rare prefix": Query(["the", "food", "was"], "x", punctuates=False),
    "apostrophe": Query(["and"], "il", punctuates=False),
    "name": Query(["to"], "p", punctuates=False, capitalised=True),
    "few personal": Query(["the"], "so", punctuates=False, personal=1),
    "typo": Query(["i"], "liek", True, False),
    "everything": Query(
        ["the"],
        "s",
        False,
        False,
        "salad",
        ["soup", "was"],
        ["steak"],
        ["service", "scunthorpe"],
        2,
    ),
}
WEIGHTS = st.fixed_dictionaries(
    {name: st.floats(0.2, 8) if name == "lm" else st.floats(-12, 12) for name in FEATURES}
)

KEYS = "soup|was|steak|shit|zzz|the soup|the salad|the steak|the tea|the zzz|<s> we|i like|and i'll"
WORD_WEIGHTS = st.fixed_dictionaries(dict.fromkeys(KEYS.split("|"), st.floats(-12, 12)))


@pytest.fixture(scope="module")
def dense(lexicon, tmp_path_factory):
    return Dense(lexicon, tmp_path_factory.mktemp("dense"))


def assert_exact(dense, weights, query, random, bars=1, words=None):
    sampler = Sampler(dense.lexicon, Policy(weights=weights, words=words or {}))
    for _ in range(bars):
        bar = sampler.draw(query, 3, 6, random)
        phrases = [[dense.lexicon.stored_words[word] for word in phrase] for phrase in bar.phrases]
        assert phrases
        expected = dense.log_propensities(weights, query, phrases, words)
        assert list(itertools.chain(*bar.log_propensities)) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("lm", [0.2, 1, 2, 5, 8])
@pytest.mark.parametrize("name", QUERIES)
def test_propensities_equal_the_dense_calculation(dense, name, lm, random):
    weights = {"lm": lm, "long_word": 0.9, "pos:PRON": 1.6, "neural": lm / 2, "history": lm}
    assert_exact(dense, weights, QUERIES[name], random, bars=3)


@settings(max_examples=40)
@given(WEIGHTS, WORD_WEIGHTS, st.sampled_from(list(QUERIES.values())))
def test_they_do_under_any_weights(dense, random, weights, words, query):
    assert_exact(dense, weights, query, random, words=words)


@pytest.mark.parametrize("lm", [0.2, 2, 8])
@pytest.mark.parametrize("name", ["gappy", "pruned.arpa.gz", "arpa/kenlm-test.arpa"])
def test_they_do_on_imported_models(tmp_path, name, lm, random):
    (tmp_path / "gappy").write_text(GAPPY_ARPA)
    source = data_file(name) if "/" in name else (tmp_path if name == "gappy" else LMPLZ) / name
    import_arpa(source, tmp_path / "m", [])
    dense = Dense(Lexicon(load_model(tmp_path / "m")), tmp_path)
    for context in (["a"], ["a", "b"], ["also", "would"], ["to", "look"], ["the", "food"]):
        if set(context) <= dense.lexicon.vocabulary.ids.keys():
            assert_exact(dense, {"lm": lm}, Query(context), random)


@pytest.mark.parametrize("lm", [0.2, 2, 8])
@pytest.mark.parametrize("name", ["start", "near-certain", "apostrophe", "everything", "advised"])
def test_draws_are_as_frequent_as_their_propensities(dense, name, lm, random):
    """Each slot's first word, and a later word, pooled over whatever was drawn before them."""
    weights, query = {"lm": lm, "long_word": 0.5, "passed_over": -1.0, "used": 2.0}, QUERIES[name]
    weights |= {"neural": lm / 2, "history": lm}
    sampler, words = Sampler(dense.lexicon, Policy(weights=weights)), dense.lexicon.stored_words
    bars = [
        [[words[w] for w in p] for p in sampler.draw(query, 3, 2, random).phrases]
        for _ in range(3000)
    ]
    for slot, position in ((0, 0), (1, 0), (-1, 0), (0, 1)):
        seen, expected = Counter(bar[slot][position] for bar in bars), Counter()
        pasts = Counter(
            (tuple(p[0] for p in bar[:slot]), tuple(bar[slot][:position]))
            for bar in bars[: 3000 if slot >= 0 else 600]
        )
        if slot < 0:
            seen = Counter(bar[slot][position] for bar in bars[:600])
        for (firsts, phrase), times in pasts.items():
            for word, log_p in dense.distribution(weights, query, firsts, phrase).items():
                copies = query.personal - firsts.count(word) if word == "<personal>" else 1
                expected[word] += times * copies * np.exp(log_p)
        assert seen.keys() <= expected.keys()
        common = [word for word in expected if expected[word] >= 5]
        cells = np.array(
            [[counts[w] for w in common] + [counts.total()] for counts in (seen, expected)], float
        )
        # The rare words, padded so that the cell is not tiny.
        cells[:, -1] += 5 - cells[:, :-1].sum(axis=1)
        assert chisquare(*cells).pvalue > 1e-4


@settings(max_examples=30)
@given(WEIGHTS, st.sampled_from([-60.0, 0.0, 60.0]))
def test_no_policy_makes_loops_or_runs_of_punctuation(lexicon, random, weights, punctuation):
    sampler = Sampler(lexicon, Policy(weights=weights | {"pos:PUNCT": punctuation}))
    phrases = [
        [lexicon.vocabulary.words[w] for w in p]
        for p in sampler.draw(Query(["good"]), 8, 12, random).phrases
    ]
    assert len({phrase[0] for phrase in phrases}) == 8
    for phrase in phrases:
        pairs = list(itertools.pairwise(["good", *phrase]))
        assert len(set(pairs)) == len(pairs) == 12
        assert all(a != b and (is_word(a) or is_word(b)) for a, b in pairs)
        assert not {"<unk>", "<s>", "</s>", "shit"} & set(phrase)
