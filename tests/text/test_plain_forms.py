import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.text.plain_forms import completes, keys, plain, ways_to_type


@pytest.mark.parametrize(
    ("word", "typed"),
    [
        ("straße", "strasse"),
        ("smørrebrød", "smorrebrod"),
        ("łódź", "lodz"),
        ("ışık", "isik"),
        ("ґанок", "ганок"),
        ("δρόμος", "δρομοσ"),
        ("שָׁלוֹם", "שלומ"),
        ("أَنا", "انا"),
        ("ज़रा", "जरा"),
        ("ガッコウ", "かつこう"),
        ("괜찮아", "ㄱㅗㅐㄴㅊㅏㄴㅎㅇㅏ"),
    ],
)
def test_plain_forms(word, typed):
    assert plain(word) == typed


@pytest.mark.parametrize(
    ("word", "typed"), [("कुल", "कल"), ("क्या", "कया"), ("학교", "허"), ("กิน", "กน")]
)
def test_vowels_are_never_left_out(word, typed):
    assert not completes(word, typed)


@given(st.characters())
def test_any_letter_can_be_typed_as_itself(letter):
    assert keys(letter) in ways_to_type(letter)
