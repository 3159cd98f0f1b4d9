"""More of what people expect of a bar, with nothing published: through gRPC and `Keyboard`."""

import pytest

from phrasebar.cli.local.processes import embedded_redis, local_server
from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.text.corpus import Corpus
from phrasebar.v1.suggestion_pb2 import Outcome
from tests.corpus import reviews
from tests.server.test_keyboard_cases import gives, offers
from tests.support import data_file, stored_events, ticket_of

VARIANTS = (
    "fuuuuck fuckk bitchiest shitstorm fuckface clusterfucked absofuckinglutely darned daaarn"
)
INNOCENT = "Scunthorpe assess grape cocktail spicy shiitake therapist"
TEXT = [
    *reviews(300),
    *["We had tacos, rice, etc. and then tea."] * 5,
    *["Τι κάνεις; Είμαι καλά. Εδώ είμαι τώρα. Πού πας; Πάω σπίτι."] * 5,
    *(f"Come at {hour}30 pm." for hour in range(1, 10)),
    *(f"Hi {name} how are you?" for name in ("Ngozi", "Piet", "Xiu", "Tomasz", "Ines", "Ravi")),
    *(f"Love you {emoji} see you soon." for emoji in "😀😘🥰"),
    *["Happy birthday 🎂", "ok :D", "It is lemon and mint flavored."] * 8,
    *["I want to receive the other one, not others.", "I receive it.", "And the end."] * 10,
    "I recieve teh otter from Tehran, Tehama, Tehachapi, Tehuacan and Teheran.",
    *(f"It was {word}." for word in f"{VARIANTS} {INNOCENT}".split()),
]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    build_model(TEXT, path := tmp_path_factory.mktemp("everyday") / "m")
    return path


@pytest.fixture(scope="module")
def bar(model):
    with (
        embedded_redis(model.with_name("redis")) as redis,
        local_server(
            model, redis.address, model.with_name("log"), "--seed=0", "--writer-rate=0"
        ) as server,
        Client(server.address, deadline=10) as client,
    ):
        yield client


def typed(client, text, **preferences):
    """What a tap can lead to, after typing key by key past each bar."""
    keyboard = client.keyboard(**preferences)
    for key in text:
        assert keyboard.wait()
        keyboard.type(key)
    assert keyboard.wait()
    keyboard.close()
    suggestions = [slot.suggestion for slot in keyboard.slots if slot]
    return {text.removesuffix(s.delete_before) + s.insertions[0] for s in suggestions}


def always(client, text, **fields):
    """What a bar of three offers every time, by either way in."""
    bars = [gives(client, f"{text}|", count=3, bars=1, **fields) for _ in range(10)]
    return set.intersection(typed(client, text, **fields), *bars)


def test_phrases_stop_at_the_end_of_a_sentence_or_where_they_are_unsure(bar):
    phrases = [
        o.words for text in ("", "Hi Piet ", "I ", "Thank ") for o in offers(bar, f"{text}|")
    ]
    assert not any(word in ".!?" for phrase in phrases for word in phrase[:-1])
    assert ["how", "are", "you", "?"] in phrases
    assert min(map(len, phrases)) == 1
    assert {len(offer.words) for offer in offers(bar, "Happy birthd|")} == {2}  # the message ends


@pytest.mark.parametrize("edit", ["type", "set_text"])
@pytest.mark.parametrize(
    ("start", "keys", "text"),
    [
        ("so", ['"', "the"], 'so good "the'),
        ("so", ["#fest"], "so good #fest"),
        ("so", ["&", " more"], "so good & more"),
        ("so", ["e\u0301"], "so good e\u0301"),
        ("so", ["pasted words"], "so good pasted words"),
        ("so", ["🎂"], "so good 🎂"),
        ("„das ist", ["“"], "„das ist good“"),
        ("»das ist", ["«"], "»das ist good«"),
        ('"so', ['"'], '"so good"'),
        ("so", ["'", "s"], "so good's"),
    ],
)
def test_23_the_space_after_a_tap(bar, edit, start, keys, text):
    keyboard = bar.keyboard()
    keyboard.set_text(f"{start} goo")
    assert (keyboard.wait(), keyboard.accept(0)) == (True, True)
    for key in keys:
        getattr(keyboard, edit)(key if edit == "type" else keyboard.text + key)
    assert (keyboard.text, keyboard.cursor) == (text, len(text))


@pytest.mark.parametrize("dead_key", "´'\"")
def test_23_a_dead_key(bar, dead_key):
    keyboard = bar.keyboard()
    keyboard.set_text("so goo")
    assert (keyboard.wait(), keyboard.accept(0)) == (True, True)
    keyboard.set_text(f"so good{dead_key}")
    keyboard.set_text(keyboard.text[:-1] + "é")
    assert (keyboard.text, keyboard.cursor) == ("so good é", 9)


def test_24_sentence_ends_are_learned(bar):
    assert "Tacos, burritos, etc. and" in always(bar, "Tacos, burritos, etc. an")
    assert "It was tea. And" in always(bar, "It was tea. an")
    assert "Τι κάνεις; Είμαι" in always(bar, "Τι κάνεις; ")


def test_25_numbers_emoji_and_unknown_words_differ(bar):
    firsts = {
        text: bar.suggest(text, count=1, max_words=1).suggestions[0].words[0]
        for text in ("Hi Siobhan ", "Love you ❤️ ", "Come at 1145 ")
    }
    assert list(firsts.values()) == ["how", "see", "pm"]
    assert "Hi Siobhan how" in typed(bar, "Hi Siobhan ")


def test_25_on_real_text_messages(start_server, tmp_path):
    build_model(Corpus([data_file("sms/train.txt.gz")]), tmp_path / "sms")
    with Client(start_server(model=tmp_path / "sms").address, deadline=10) as client:
        assert "at 530 pm" in always(client, "at 530 ")
        for text in ("Hi Siobhan ", "Love you ❤️ "):
            assert f"{text}pm" not in gives(client, f"{text}|") | typed(client, text)


def test_26_emoji_and_emoticons_are_whole_words(bar):
    assert "Happy birthday 🎂" in always(bar, "Happy birthday ")
    assert always(bar, "ok :") == {"ok :D"}
    assert "ok :D" in always(bar, "ok ")


def test_27_typos_that_the_corpus_holds_or_that_begin_other_words(bar):
    assert "And the" in always(bar, "And teh")
    assert "I receive" in always(bar, "I recieve")
    assert "I want to" in always(bar, "I want ot")


def test_28_variants_of_a_blocked_word(bar):
    def is_offered(word, **fields):
        found = gives(bar, f"It was {word[:-1]}|", bars=2, **fields)
        return f"It was {word}" in found | typed(bar, f"It was {word[:-1]}", **fields)

    assert [word for word in VARIANTS.split() if is_offered(word)] == ["darned", "daaarn"]
    assert not any(is_offered(word, blocked_words=["darn"]) for word in ("darned", "daaarn"))
    assert all(is_offered(word, blocked_words=["rape", "rapist"]) for word in INNOCENT.split())
    assert "It was shiiiitty, so shiiiitty" not in gives(bar, "It was shiiiitty, so shiii|")


def test_29_the_last_part_of_an_unknown_compound(bar):
    assert "a lemon-flavored" in always(bar, "a lemon-flav")


def test_30_personal_words_by_their_second_letter_and_past_digits(bar):
    own = {"personal_words": ["Anneke", "zork42", "zork42@example.org"]}
    assert "Hi Anneke" in always(bar, "Hi An", **own) | typed(bar, "Hi A", **own)
    assert gives(bar, "zork4|", **own) == {"zork42", "zork42@example.org"}
    assert gives(bar, "Hi. zork42@ex|", **own) == {"Hi. zork42@example.org"}
    keyboard = bar.keyboard(**own)
    keyboard.type("zork42@")
    assert (keyboard.wait(), keyboard.accept(0), keyboard.text) == (
        True,
        True,
        "zork42@example.org",
    )


def test_31_an_unknown_word_typed_earlier_is_completed_and_never_stored(client, store):
    text = 'Dear "Tehmina", it was. We are sorry, '
    assert f"{text}Tehmina" in gives(client, f"{text}Tehm|")
    assert f"{text}Tehmina" in typed(client, f"{text}T") | typed(client, f"{text}Te")
    responses = [client.suggest(text + "Tehmina"[:end], count=8) for end in range(1, 8)]
    assert [ticket_of(r).prefix for r in responses if r.ticket] == ["t", "te", "teh"]
    client.report([Outcome(ticket=r.ticket) for r in responses[:3]])
    assert "<personal>" in str(stored_events(store))
    assert "tehm" not in str(stored_events(store)).lower()
    assert not client.suggest(
        "Tehra is not. Tehr"
    ).ticket  # over half of it, though Tehran is known
