"""What people expect of a bar in other languages, through gRPC and both clients."""

import json
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.common import LOG_ALL
from phrasebar.cli.local.processes import embedded_redis
from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.query import Query
from phrasebar.server.security.writer_tokens import mint
from tests.dense import Dense
from tests.languages import LINES, SENTENCES, text_like
from tests.server.test_keyboard_cases import apply, gives, offers
from tests.support import ROOT, listening, program, ticket_of

# The model; what is typed; the word tapped; what is typed next; and the text then.
CASES = [
    ("de", "Das ess", "Essen", "ist", "Das Essen ist"),
    ("de", "Wir ess", "essen", "", "Wir essen"),
    ("de", "Wir Ess", "Essen", "", "Wir Essen"),
    ("tr", "iy", "İyi", "", "İyi"),
    ("tr", "SENİN İÇ", "İÇİN", "", "SENİN İÇİN"),
    ("tr", "bu ış", "ışık", "", "bu ışık"),
    ("tr", "IŞ", "IŞIK", "", "IŞIK"),
    ("tr", "bu isi", "ışık", "", "bu ışık"),
    ("nl", "ij", "IJs", "", "IJs"),
    ("nl", "IJ", "IJs", "", "IJs"),
    ("el", "Η ΘΕΣ", "ΘΕΣΗ", "", "Η ΘΕΣΗ"),
    ("de", "Die Strasse", "Straße", "", "Die Straße"),
    ("de", "Viele Gruse", "Grüße", "", "Viele Grüße"),
    ("de", "Viele Gruess", "Grüße", "", "Viele Grüße"),
    ("de", "zu dic", "dick", "", "zu dick"),
    ("mixed", "en reta", "retard", "", "en retard"),
    ("mixed", "cette oeu", "œuvre", "", "cette œuvre"),
    ("mixed", "spiser smorr", "smørrebrød", "", "spiser smørrebrød"),
    ("mixed", "z Lod", "Łodzi", "", "z Łodzi"),
    ("mixed", "tiếng Viê", "Việt", "", "tiếng Việt"),
    ("mixed", "моя ел", "ёлка", "", "моя ёлка"),
    ("mixed", "твій га", "ґанок", "", "твій ґанок"),
    ("mixed", "ان", "أنا", "", "أنا"),
    ("mixed", "من میخ", "می\u200cخواهم", "", "من می\u200cخواهم"),
    ("he", "שלו", "שָׁלוֹם", "", "שָׁלוֹם"),
    ("ko", "오늘 ㅎ", "학교에", "가", "오늘 학교에 가"),
    ("ko", "오늘 하", "학교에", "", "오늘 학교에"),
    ("ko", "오늘 학ㄱ", "학교에", "", "오늘 학교에"),
    ("ko", "내일 고", "과일을", "", "내일 과일을"),
    ("ko", "나는 달", "닭을", "", "나는 닭을"),
    ("ko", "공부를 학", "하고", "", "공부를 하고"),
    ("he", "גר באר", "בארה״ב", "", "גר בארה״ב"),
    ("he", "גר בארה״", "בארה״ב", "", "גר בארה״ב"),
    ("he", 'גר בארה"', "בארה״ב", "", "גר בארה״ב"),
    ("he", "משרת בצהל", 'בצה"ל', "", 'משרת בצה"ל'),
    ("he", "אוהב צ'", "צ׳יפס", "", "אוהב צ׳יפס"),
    ("mixed", "al col·", "col·legi", "", "al col·legi"),
    ("th", "วันนี้ฉันชอบกิ", "กิน", "ข", "วันนี้ฉันชอบกินข"),
    ("th", "ฉันไปโรงเรี", "โรงเรียน", "", "ฉันไปโรงเรียน"),
    ("th", "วันนี้ฉันชอบกินข้าว" * 60 + "ฉันช", "ชอบ", "", "วันนี้ฉันชอบกินข้าว" * 60 + "ฉันชอบ"),
    ("ja", "今日は学", "学校", "に", "今日は学校に"),
    ("ja", "学校に行きます。", "明日", "", "学校に行きます。明日"),
    ("ja", "明日は休みです", "。", "私", "明日は休みです。私"),
    ("ja", "私のiPh", "iPhone", "は", "私のiPhoneは"),
    ("ja", "私はこー", "コーヒー", "", "私はコーヒー"),
    ("zh", "我喜欢", "吃饭", "了", "我喜欢吃饭了"),
    ("zh", "我今天去学校，", "他", "", "我今天去学校，他"),
]
KEY = "k" * 32
each_case = pytest.mark.parametrize(
    ("name", "typed", "word", "then", "text"),
    CASES,
    ids=[f"{n}-{c[0]}" for n, c in enumerate(CASES)],
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("languages")
    models = {name: build_model(lines, folder / name) for name, lines in LINES.items()}
    (keys := folder / "keys").write_text(KEY)
    options = [f"--model={name}={folder / name}" for name in models]
    options += ["--writer-key-file", keys, "--writer-rate=0", "--seed=0", *LOG_ALL]
    with (
        embedded_redis(folder / "redis") as redis,
        listening(["serve", "--redis", redis.address, *options], folder / "log") as server,
        Client(server.address, token=mint(KEY, "writer", 3600), deadline=10) as client,
    ):
        dense = {name: Dense(Lexicon(model), folder) for name, model in models.items()}
        yield SimpleNamespace(server=server, client=client, keys=keys, dense=dense)


@each_case
def test_through_grpc(served, name, typed, word, then, text):
    (offer,) = (o for o in offers(served.client, typed, bars=1, model=name) if o.words[0] == word)
    space = " " * bool(then and not any(offer.joins_next[:1]))
    assert apply(typed, "", offer, 1) + space + then == text


@each_case
def test_through_the_python_client(served, name, typed, word, then, text):
    keyboard = served.client.keyboard(model=name, count=8)
    keyboard.type(typed)
    assert keyboard.wait()
    keyboard.accept([slot and slot.words[0] for slot in keyboard.slots].index(word))
    keyboard.type(then)
    keyboard.close()
    assert keyboard.text == text


def test_through_the_javascript_client(served, tmp_path):
    command = ["gateway", "--server", served.server.address, "--writer-key-file", served.keys]
    with listening([*command, "--writer-rate=0"], tmp_path / "log") as gateway:
        arguments = [f"ws://{gateway.address}", mint(KEY, "writer", 600), json.dumps(CASES)]
        script = [program("node"), ROOT / "tests/gateway/taps.js", *arguments]
        printed = subprocess.check_output(script, timeout=60)
    assert list(map(json.loads, printed.splitlines())) == [case[-1] for case in CASES]


@pytest.mark.parametrize(
    ("name", "field", "words", "text"),
    [
        ("de", "Wir essen gern, un|", 3, "Wir essen gern, und das Essen"),
        ("tr", "bu sen|", 2, "bu senin için"),
        ("th", "วันนี้ฉันช|", 3, "วันนี้ฉันชอบกินข้าว"),
        ("ja", "私はコ|", 5, "私はコーヒーが好きです。"),
        ("zh", "我喜欢|。你", 1, "我喜欢吃饭。你"),
        ("ja", "私のiPh|は新しい", 1, "私のiPhoneは新しい"),
    ],
)
def test_later_words_and_the_text_after_the_cursor(served, name, field, words, text):
    assert text in gives(served.client, field, words, bars=5, model=name)


def test_nothing_is_offered_inside_a_word_without_spaces(served):
    assert not gives(served.client, "วันนี้ฉันชอ|บกินข้าว", bars=1, model="th")


def test_turkish_has_no_dotted_dotless_i(served):
    text = " ".join(gives(served.client, "bu |", 6, model="tr"))
    assert "ışık" in text
    assert "işık" not in text
    assert "\u0307" not in text


def test_blocked_and_personal_words_without_spaces(served):
    client = served.client
    assert "商店" in " ".join(gives(client, "他|", 6, bars=5, model="zh"))
    assert "去商店" not in " ".join(gives(client, "他|", 6, model="zh", blocked_words=["去商店"]))
    own = {"model": "zh", "personal_words": ["欧阳喜欢"]}
    assert "我是欧阳喜欢" in gives(client, "我是欧阳|", bars=1, **own)
    assert client.suggest("我是欧阳喜欢，", model="zh").ticket
    assert not client.suggest("我是欧阳喜欢，", **own).ticket


@st.composite
def fields(draw):
    name = draw(st.sampled_from(sorted(SENTENCES)))
    text = text_like(SENTENCES[name])
    return name, draw(text), draw(st.just("") | text), draw(st.booleans())


@settings(max_examples=400)
@given(fields())
def test_in_any_script_an_offer_fits_the_text_and_its_propensity_is_exact(served, field):
    name, before, after, finished = field
    response = served.client.suggest(
        before, text_after_cursor=after, word_finished=finished, model=name
    )
    for offer in response.suggestions:
        assert [insertion.lstrip(" ") for insertion in offer.insertions] == offer.words
        assert len(offer.joins_next) in (0, len(offer.words))
        apply(before, after, offer, 6)
    if response.ticket:
        ticket = ticket_of(response)
        query = Query.from_fields({field: getattr(ticket, field) for field in Query._fields})
        phrases = [phrase.split() for phrase in ticket.phrases]
        expected = served.dense[name].log_propensities(DEFAULT.weights, query, phrases)
        assert np.allclose(ticket.log_propensities, expected, atol=1e-4)
