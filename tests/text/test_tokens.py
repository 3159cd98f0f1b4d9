import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.text.blocklist import is_blocked, read_blocklist
from phrasebar.text.cursor import read_cursor
from phrasebar.text.segmentation import pieces
from phrasebar.text.tokens import STANDARD, is_offerable, is_opaque, split_chunk
from tests.languages import ANY_SCRIPT


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Great food!!! Really?!", "great food ! really ?"),
        ("didn‘t didn’t DIDN'T", "didn't didn't didn't"),
        ("Dr. Lee paid 3.5 at 6 p.m. So...", "dr. lee paid 3.5 at 6 p.m. so …"),
        ("Qu’est-ce que l’été", "qu' est-ce que l' été"),
        ("cafe\u0301 (home-made)", "café ( home-made )"),
        ("see http://example.com/a, me@example.com.", "see <address> , <address> ."),
        ("call 602-555-0143 or 5550143", "call <number> or <number>"),
        ("ok:) :D ;-P <3 Note:Do (it:)", "ok :) :d ;-p <3 note : do ( it :)"),
        ("ok👍🏽👨‍👩‍👧", "ok 👍🏽 👨‍👩‍👧"),
        ("हिन्दी ភាសាខ្មែរ می\u200cخواهم", "हिन्दी ភាសាខ្មែរ می\u200cخواهم"),
        ('בארה״ב, צה"ל "וכו׳" בית־ספר', 'בארה״ב , צה"ל " וכו׳ " בית־ספר'),
        ("col·legi Donau\u00addampf ի՞նչ", "col·legi donaudampf ի՞նչ"),
        ("วันนี้ฉันชอบกินข้าว ខ្ញុំ\u200bស្រលាញ់", "วัน นี้ ฉัน ชอบ กิน ข้าว ខ្ញុំ ស្រលាញ់"),
        ("「iPhoneが好きです。」", "「 iphone が 好き です 。 」"),
        ("见me@example.com，电话5550143", "见 <address> ， 电话 <number>"),
        ("我喜欢吃饭" * 20, "我 喜欢 吃饭 " * 20),
        ("བོད་སྐད།", "བོད་ སྐད །"),
    ],
)
def test_tokens(text, words):
    assert STANDARD.tokenize(text) == words.split()


@given(ANY_SCRIPT)
def test_splitting_loses_no_character(text):
    for chunk in text.split():
        assert any(map(is_opaque, pieces(chunk))) or "".join(split_chunk(chunk)) == chunk


@given(ANY_SCRIPT, ANY_SCRIPT, st.booleans())
def test_a_cursor_names_only_text_that_is_there(before, after, finished):
    if cursor := read_cursor(before, after, finished, STANDARD):
        assert before.endswith(cursor.typed)
        assert before.endswith(cursor.gap)
        assert after.startswith(cursor.rest)


@pytest.mark.parametrize("word", ["42", "a1", "(", "<unk>", "example.com", "me@example", "👍"])
def test_numbers_addresses_and_brackets_are_not_offerable(word):
    assert not is_offerable(word)


def test_a_blocklist_is_read_as_people_write_it(tmp_path):
    path = tmp_path / "list.txt"
    path.write_bytes('\ufeff# mine\r\nDarn, "heck";\r\n\r\n  Fo’c \r\n'.encode())
    assert read_blocklist(path) == ["Darn", "Fo'c", "heck"]
    assert [is_blocked(w, {"darn"}) for w in ("darn's", "darn-good", "darning")] == [
        True,
        True,
        False,
    ]
