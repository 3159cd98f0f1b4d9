"""What people expect of a suggestion bar, through gRPC."""

import itertools
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import Policy
from phrasebar.text.corpus import Corpus
from phrasebar.v1.suggestion_pb2 import PRIVACY_INCOGNITO, PRIVACY_SECRET, Outcome
from tests.corpus import FRENCH
from tests.support import archived, data_file, publish, scrape, stored_events, ticket_of


def offers(client, field, bars=40, **fields):
    before, _, after = field.partition("|")
    responses = (
        client.suggest(before, text_after_cursor=after, **{"count": 8} | fields)
        for _ in range(bars)
    )
    return [suggestion for response in responses for suggestion in response.suggestions]


def apply(before, after, suggestion, words):
    assert before.endswith(suggestion.delete_before)
    assert after.startswith(suggestion.delete_after)
    inserted = "".join(suggestion.insertions[:words])
    return (
        before.removesuffix(suggestion.delete_before)
        + inserted
        + after.removeprefix(suggestion.delete_after)
    )


def gives(client, field, words=1, **fields):
    """Every text that accepting can lead to."""
    before, _, after = field.partition("|")
    return {apply(before, after, offer, words) for offer in offers(client, field, **fields)}


@pytest.fixture
def bar(shared_client):
    return shared_client


def test_1_words_have_their_usual_case(bar):
    found = gives(bar, "I went to |")
    assert {"I went to the", "I went to Phoenix"} <= found
    assert "I went to The" not in found
    assert "so I" in gives(bar, "so i|")


def test_2_sentences_begin_with_a_capital(bar):
    for field in ("It was fine. |", "|", "no full stop\n|", "no full stop\r\n|", 'He said "no." |'):
        assert all(offer.words[0][0].isupper() for offer in offers(bar, field))
    pairs = [
        pair for offer in offers(bar, "The food was |") for pair in itertools.pairwise(offer.words)
    ]
    assert {after[0].isupper() for before, after in pairs if before == "."} == {True}
    assert "We saw Dr. the" in gives(bar, "We saw Dr. th|")
    assert "It got 3.5 and" in gives(bar, "It got 3.5 |") | gives(bar, "It got 3.5 an|")


def test_3_any_case_matches_and_capitals_go_on(bar):
    assert "The" in gives(bar, "THe|")
    assert "DELICIOUS" in gives(bar, "DELIC|")
    assert all(text.isupper() for text in gives(bar, "DELIC|", words=6))
    assert all(text.startswith("tHe fOOd ") for text in gives(bar, "tHe fOOd w|"))


def test_4_the_writers_apostrophe_is_kept(bar):
    curly, plain = (bar.suggest(f"I haven{mark}", max_words=1).suggestions for mark in "’'")
    assert [s.words for s in curly] == [["haven’t"]]
    assert [s.words for s in plain] == [["haven't"]]
    assert curly[0].log_propensities == plain[0].log_propensities
    chances = [
        {s.words[0][2:]: s.log_propensity for s in offers(bar, f"I{m}|", count=1, max_words=1)}
        for m in "’'"
    ]
    assert chances[0] == chances[1] != {}


def test_5_apostrophes_make_one_word(bar):
    assert [s.words[0] for s in bar.suggest("we didn", count=8).suggestions] == ["didn't"]


def test_6_apostrophes_may_be_left_out(bar):
    assert "I don't" in gives(bar, "I dont|")
    assert {"so I'll", "so ill"} <= gives(bar, "so ill|")


def test_7_punctuation_takes_back_the_space(bar):
    assert "It was great. We" in gives(bar, "It was great |", words=2)


def test_8_a_word_after_a_comma_gets_one_space(bar):
    assert "Good food, and" in gives(bar, "Good food,|") & gives(bar, "Good food, |")


def test_9_a_word_is_replaced_whole(bar):
    assert gives(bar, "the rest|aurant") == {"the rest", "the restaurant"}
    assert not gives(bar, "the |restaurant")


def test_10_spaces_stay_single_in_the_middle_of_text(bar):
    assert gives(bar, "Something hon| simple") == {"Something honest simple"}
    assert not any("  " in text for text in gives(bar, "Something hon| simple", words=6))


def test_11_first_words_differ_however_certain_one_is(client, store):
    publish(store, Policy(weights={"lm": 8}), client)
    for _ in range(20):
        firsts = [suggestion.words[0] for suggestion in client.suggest("thank ").suggestions]
        assert (firsts[0], len(set(firsts))) == ("you", 3)


def test_12_typos_are_corrected(bar):
    assert "I like" in gives(bar, "I liek|")
    # The model knows this typo too.
    assert "Definitely" in gives(bar, "definately|", count=3, bars=1)
    assert not gives(bar, "zzqx|")


def test_13_an_emoji_stays_whole(bar):
    for field in ("ok 👍🏽 |", "ok 👍🏽|"):
        assert {text[:6] for text in gives(bar, field)} == {"ok 👍🏽 "}


def test_14_blocked_words_appear_nowhere(client, store):
    def seen(field, **fields):
        return {word.lower() for offer in offers(client, field, **fields) for word in offer.words}

    publish(store, Policy(weights={"lm": 0.2}), client)
    assert {"darn", "darn-good", "gay", "scunthorpe"} <= seen("it was |", bars=150)
    assert not {"darn", "darn-good", "shit"} & seen("it was |", bars=150, blocked_words=["Darn"])
    assert "shit" not in seen("pie was shi|")
    assert not gives(client, "it was darn|", blocked_words=["darn"])
    assert gives(client, "it was soap|")
    assert not gives(client, "it was soap|", blocked_words=["soap"])


def test_15_an_unknown_word_is_stored_nowhere(server, client, store, archive):
    keyboard = client.keyboard()
    for key in "my hunter2x9 is a hunter7 h":
        keyboard.type(key)
        assert keyboard.wait()
    assert client.flush()
    tickets = [event.ticket for event in stored_events(store)]
    assert max((ticket.prefix for ticket in tickets), key=len) == "hunter"
    assert any(ticket.context == "<unk>" for ticket in tickets)
    archive.sync(store)
    everything = (
        f"{tickets} {archived(archive).to_pylist()} {server.log.read_text()} {scrape(server)}"
    )
    assert not re.search(r"hunter\d|2x9", everything)
    assert client.writer_id not in everything


def test_16_private_fields_get_no_ticket(bar):
    secret, incognito = (
        bar.suggest("the ", privacy=p) for p in (PRIVACY_SECRET, PRIVACY_INCOGNITO)
    )
    assert (len(secret.suggestions), secret.ticket) == (0, b"")
    assert (len(incognito.suggestions), incognito.ticket) == (3, b"")


def test_17_personal_words_are_offered_and_never_stored(client, store):
    response = client.suggest("Hi Ann", personal_words=["Anneke"])
    (mine,) = (offer for offer in response.suggestions if offer.words[0] == "Anneke")
    client.report([Outcome(ticket=response.ticket, slot=mine.slot, words_accepted=1)])
    assert "<personal>" in str(stored_events(store))
    assert "anneke" not in str(stored_events(store)).lower()
    assert "Hi Anneke" not in gives(
        client, "Hi Ann|", personal_words=["Anneke"], blocked_words=["anneke"]
    )

    known = client.suggest("Hi Ann", personal_words=["Anna"], count=8)
    assert ([offer.words[0] for offer in known.suggestions].count("Anna"), known.ticket) == (1, b"")
    assert ticket_of(client.suggest("with Anna ", personal_words=["Anna"])).context == "<unk>"


def test_18_accents_and_elision(bar, start_server, tmp_path):
    assert gives(bar, "the cafe\u0301|") == {"the café"} == gives(bar, "the cafe|")
    build_model(FRENCH, tmp_path / "french.model")
    with Client(start_server(model=tmp_path / "french.model").address, deadline=10) as french:
        assert "Où est l’été ?" in gives(french, "Où est l’|", words=2)
        assert "Je vois l'homme et l'enfant" in gives(french, "Je vois |", words=5)


def test_18_real_french_is_spaced_and_accented(reference, start_server, tmp_path):
    build_model(Corpus([data_file("french/plays.txt.gz")]), tmp_path / "french.model")
    with Client(start_server(model=tmp_path / "french.model").address, deadline=10) as french:
        text = "\n".join(
            set.union(
                *(
                    gives(french, f"{start}|", words=6)
                    for start in ("", "Je ne ", "C’est l’", "C’est ", "Voulez")
                )
            )
        )
        assert "Il est déjà" in gives(french, "Il est deja|")
    assert all(part in text for part in (" ?", " !", "é", "l’", "-vous"))
    assert not re.search(r"\b(?:[cdjlmnst]|qu)['’][ .,]| [.,]|[^ ][?!;:]|  ", text)


@pytest.mark.parametrize("word", ["हिन्दी", "ភាសាខ្មែរ", "می\u200cخواهم"])
def test_19_other_scripts(bar, start_server, tmp_path, word):
    assert not gives(bar, f"{word}|") | gives(bar, f"{word} |")
    build_model([word] * 3, tmp_path / "script.model")
    with Client(start_server(model=tmp_path / "script.model").address, deadline=10) as other:
        assert gives(other, f"{word[:2]}|") == {word}


@pytest.mark.parametrize(
    "field",
    [
        "see http://exa|",
        "me@exa|",
        "me@|",
        "$12.|",
        "12:|",
        "www.th|",
        "a.co|",
        "the fo|@x.com",
        "#th|",
    ],
)
def test_20_addresses_and_numbers_are_left_alone(bar, field):
    assert not gives(bar, field, bars=1)


def test_21_phone_numbers_and_addresses_are_never_suggested(client, store):
    publish(store, Policy(weights={"lm": 0.2}), client)
    found = set.union(
        *(gives(client, field, words=6) for field in ("Call |", "or write to |", "write to k|"))
    )
    assert len(found) > 100
    assert not re.search(r"\d|@|example", " ".join(found))


def test_22_only_the_end_of_a_long_document_is_read(bar):
    short, long = (
        ticket_of(bar.suggest(start + "We had. " * 200 + "It was d"))
        for start in ("", "delicate " * 5500)
    )
    assert (long.context, long.used) == (short.context, short.used) != ("", "")
    assert "delicate" not in long.used


TEXT = st.lists(
    st.sampled_from(["the", "I", " ", " ", "\n", "’", "e\u0301", ".", "fo", "-", "👍🏽"])
    | st.text(max_size=3)
).map("".join)


@settings(max_examples=600)
@given(TEXT, TEXT, st.booleans(), st.lists(st.text(max_size=8), max_size=3))
def test_accepting_changes_only_the_stated_span(shared_client, before, after, finished, words):
    fields = {"personal_words": words[:2], "blocked_words": words[2:], "passed_over_words": words}
    for offer in shared_client.suggest(
        before, text_after_cursor=after, word_finished=finished, **fields
    ).suggestions:
        assert len(offer.words) == len(offer.insertions) == len(offer.log_propensities)
        assert [insertion.lstrip(" ") for insertion in offer.insertions] == offer.words
        assert offer.delete_before.isspace() or len(offer.delete_before.split()) <= 1
        assert "\n" not in offer.delete_before + offer.delete_after
        apply(before, after, offer, 6)
