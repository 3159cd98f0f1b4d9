import itertools
from collections import Counter

import numpy as np
import pytest
from scipy.special import softmax

from phrasebar.advisers.neural.network import Network
from phrasebar.advisers.neural.preparing import open_reader, prepare
from phrasebar.advisers.prompts import Prompt
from phrasebar.policy.parsing import parse_request
from tests.corpus import reviews


@pytest.mark.parametrize("text", ["", "The soup was ", "The soup was d", "We liked (s"])
def test_a_word_has_its_share_of_its_first_tokens(lexicon, network, text):
    prepared, vocabulary, cursor = (
        prepare(str(network)),
        lexicon.vocabulary,
        lexicon.read_cursor(text),
    )
    prompt, plain = Prompt.of("", "How was it?", cursor), Network(prepared)
    chances = softmax(plain.read([plain.encode("", prompt.text)], 100)[0])
    spelt = [
        (word, plain.tokenize(prompt.lead + spelling)[0], 10.0 ** vocabulary.log10_unigram[word])
        for word, (key, form) in enumerate(zip(vocabulary.keys, vocabulary.forms, strict=True))
        for spelling in (key, key.capitalize() if form == key else form)
    ]
    totals, expected = Counter(), Counter()
    for _, token, frequency in spelt:
        totals[token] += frequency
    for word, token, frequency in spelt:
        key = vocabulary.keys[word]
        if vocabulary.offered[word] and key[0].isalpha() and key.startswith(cursor.typed):
            expected[key] += chances[token] * frequency / totals[token]

    adviser = open_reader(lexicon, prepared).read_all([prompt])[prompt]
    advice = adviser.advise(parse_request(lexicon, cursor))
    assert len(advice) > 3
    assert {word: score for _, word, score in advice} == pytest.approx(
        {word: np.log(chance) for word, chance in expected.most_common(len(advice))}, abs=1e-3
    )


def test_a_word_has_one_prompt_however_long_the_text_and_a_long_one_seldom_starts_anew(lexicon):
    text = " ".join(reviews(40))
    prompts = [
        Prompt.of("", "Hello", lexicon.read_cursor(text[:end])) for end in range(1000, len(text))
    ]
    words = [prompt for prompt, _ in itertools.groupby(prompts)]
    assert len(words) <= len(text[1000:].split()) + 1
    assert all(250 <= len(prompt.text) <= 900 for prompt in words)
    anew = [not after.text.startswith(before.text) for before, after in itertools.pairwise(words)]
    assert 0 < np.mean(anew) < 0.03
