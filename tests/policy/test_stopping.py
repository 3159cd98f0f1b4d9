"""The stop rule, against base probabilities worked out a word at a time."""

import itertools
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.policy.policy import Policy, Timing
from phrasebar.policy.sampler import Sampler
from phrasebar.text.tokens import FULL_STOPS, is_word
from tests.dense import Dense, advice_after
from tests.policy.test_sampler import QUERIES, WEIGHTS


@pytest.fixture(scope="module")
def dense(lexicon, tmp_path_factory):
    return Dense(lexicon, tmp_path_factory.mktemp("dense"))


@settings(max_examples=60)
@given(WEIGHTS, st.sampled_from(list(QUERIES.values())), st.floats(0.001, 0.9))
def test_phrases_stop_by_the_rule_and_keep_exact_propensities(
    dense, random, weights, query, threshold
):
    sampler = Sampler(dense.lexicon, Policy(weights=weights, timing=Timing(stop_below=threshold)))
    bar = sampler.draw(query, 3, 6, random)
    phrases = [[dense.lexicon.stored_words[word] for word in phrase] for phrase in bar.phrases]
    assert list(itertools.chain(*bar.log_propensities)) == pytest.approx(
        dense.log_propensities(weights, query, phrases), abs=1e-6
    )

    def chance(before, word):
        history = (*dense.history(query), *("<unk>" if "<personal" in w else w for w in before))
        base = 1e-6 if "<personal" in word else 10 ** dense.log10(history[1 - dense.order :], word)
        return max([base, *(math.exp(s) for _, s in advice_after(query, before).get(word, ()))])

    for phrase, shown in zip(phrases, bar.shown, strict=True):
        reach = [
            math.prod(chance(phrase[:k], phrase[k]) for k in range(1, n + 1))
            for n in range(len(phrase))
        ]
        sure = [
            r >= threshold * (1 if is_word(w) else 2.5) for r, w in zip(reach, phrase, strict=True)
        ]
        assert sure[1:] == [True] * (shown - 1) + [False] * (len(phrase) - shown)
        assert 1 <= shown >= len(phrase) - 1
        assert FULL_STOPS.isdisjoint(phrase[:-1])
        ends = [advice_after(query, phrase[:k]).get("</s>") for k in range(1, len(phrase) + 1)]
        assert not any(ends[:-1])
        if (
            shown == len(phrase) < 6
            and phrase[-1] not in FULL_STOPS
            and chance(phrase, "</s>") <= 0.5
        ):
            assert reach[-1] * max(chance(phrase, word) for word in dense.offered) < threshold
