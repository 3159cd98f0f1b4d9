import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.advisers.history import FIRST_WORDS, PRIORS, History
from phrasebar.policy.parsing import parse_request

WORDS = st.sampled_from(["the", "tea", "soup", "so", "zorb", "toffle"])
MESSAGES = st.lists(st.lists(WORDS, min_size=1, max_size=6), min_size=1, max_size=30)


def advice(lexicon, messages, text, passed_over=()):
    request = parse_request(lexicon, lexicon.read_cursor(text), passed_over)
    return History(lexicon.vocabulary, "\n".join(messages)).advise(request)


def phrases(*arguments):
    found = []
    for position, word, _ in advice(*arguments):
        found.append(f"{found.pop()} {word}" if position else word)
    return found


@settings(max_examples=80)
@given(MESSAGES, st.lists(WORDS, max_size=3), st.sampled_from(["", "t", "s"]))
def test_first_words_follow_the_smoothed_counts(lexicon, messages, before, prefix):
    lines = [["<s>", *message, "</s>"] for message in messages]
    context, size = ["<s>", *before], sum(map(len, messages)) + len(messages) + 2

    def followers(words):
        ends = ((line, end) for line in lines for end in range(len(words), len(line)))
        return [line[end] for line, end in ends if line[end - len(words) : end] == words]

    def chance(word):
        value = followers([]).count(word) / (size + PRIORS[0])
        for order, seen in enumerate(
            (followers(context[-1:]), followers(context[-2:]) * bool(before)), 1
        ):
            value = (seen.count(word) + PRIORS[order] * value) / (len(seen) + PRIORS[order])
        return value

    expected = {w: math.log(chance(w)) for m in messages for w in m if w.startswith(prefix)}
    found = advice(lexicon, map(" ".join, messages), " ".join([*before, prefix]))
    firsts = {word: score for position, word, score in found if not position}
    assert firsts == pytest.approx({word: expected[word] for word in firsts})
    assert [*firsts.values()] == pytest.approx(sorted(expected.values())[::-1][:FIRST_WORDS])


def test_a_phrase_goes_on_while_most_of_its_uses_agree(lexicon):
    messages = ["Ask Zorbek for the soup", "so ask Zorbek for the tea", "ask Zorbek for the pie"]
    assert phrases(lexicon, messages, "a") == ["ask Zorbek for the"]
    assert phrases(lexicon, messages[:1], "a") == ["Ask"]
    assert phrases(lexicon, ["thank you"] * 2, "t") == ["thank you </s>"]
    assert phrases(lexicon, ["call me on 6025550143 now"] * 5, "c") == ["call me on"]


def test_words_keep_the_writers_spelling_and_are_advised_once(lexicon):
    messages = ["Lah, we saw Élodie", "ok lah", "shit elk"]
    assert phrases(lexicon, messages, "la") == ["lah"]
    assert phrases(lexicon, messages, "el", ["elk"]) == ["Élodie"]
    assert phrases(lexicon, messages, "lah") == phrases(lexicon, messages, "sh") == []


@settings(max_examples=60)
@given(st.lists(st.text(max_size=30), max_size=8), st.text(max_size=8))
def test_any_text_is_a_history(lexicon, messages, text):
    if (cursor := lexicon.read_cursor(text)) and (request := parse_request(lexicon, cursor)):
        found = History(lexicon.vocabulary, "\n".join(messages * 3)).advise(request)
        assert all(len(word.split()) == 1 and score <= 0 for _, word, score in found)
