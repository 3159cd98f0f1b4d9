import regex
from hypothesis import example, given, settings
from hypothesis import strategies as st

from phrasebar.client.characters import last_grapheme


@settings(max_examples=500)
@given(st.text("a \r\n\u0301\u200d\ufe0f👩🏽❤🇳🇱", min_size=1, max_size=8))
@example("a👨‍👩‍👧")
@example("🏴\U000e0067\U000e0062\U000e007f")
@example("नमस्ते")
@example("தமிழ்ப")
@example("น้ำ")
@example("a\u1112\u1161\u11ab")
def test_the_last_grapheme_is_unicodes(text):
    assert last_grapheme(text) == regex.findall(r"\X", text)[-1]
