import pytest
from hypothesis import given
from hypothesis import strategies as st

import phrasebar.client
from phrasebar.client import Preferences, TextField
from phrasebar.client.outbox import Outbox
from phrasebar.v1.suggestion_pb2 import (
    PRIVACY_SECRET,
    Episode,
    Outcome,
    Suggestion,
    SuggestResponse,
)


@pytest.fixture
def outbox():
    return Outbox(100)


@pytest.fixture
def field(outbox):
    return TextField(outbox, "writer", Preferences())


def show(field, ticket, *insertions, slot=0, **spans):
    offer = Suggestion(
        words=[text.strip() for text in insertions], insertions=insertions, slot=slot, **spans
    )
    return field.show(
        SuggestResponse(suggestions=[offer], ticket=ticket, request_id=field.request().request_id)
    )


def reported(outbox):
    return {outcome.ticket: (outcome.slot, outcome.words_accepted) for outcome in outbox.batch(0)}


def test_the_public_names():
    assert phrasebar.client.__all__ == [
        "AsyncClient",
        "AsyncKeyboard",
        "Client",
        "ClientError",
        "History",
        "Keyboard",
        "Preferences",
        "Slot",
        "TextField",
        "Tls",
    ]


def test_a_phrase_keeps_its_slot_and_credits_its_own_ticket(field, outbox):
    field.type("a ni")
    show(field, b"1", "nice", " change", " from", slot=2, delete_before="ni")
    field.accept(2)
    assert (field.text, field.slots[2].words) == ("a nice", ["change", "from"])
    assert (field.request().continuing.slot, field.request().continuing.next_word) == (2, "change")
    show(field, b"2", " day")
    field.accept(2, words=5)
    assert (field.text, field.slots) == ("a nice change from", [None] * 3)
    assert field.origins == [None] * 2 + [2] * 16
    assert reported(outbox) == {b"1": (2, 3), b"2": (0, 0)}


def test_backspace_undoes_acceptances_and_then_deletes_graphemes(field, outbox):
    field.set_text("👍🏽 liekd it", 7)
    show(field, b"1", "liked", " all", delete_before="liek", delete_after="d")
    field.accept(0)
    field.accept(0)
    field.backspace()
    assert (field.text, field.slots[0].words, reported(outbox)) == (
        "👍🏽 liked it",
        ["all"],
        {b"1": (0, 1)},
    )
    field.backspace()
    assert (field.text, field.cursor, reported(outbox)) == ("👍🏽 liekd it", 7, {b"1": (0, 0)})
    for _ in range(6):
        field.backspace()
    assert (field.text, field.cursor) == ("d it", 0)


@pytest.mark.parametrize(
    ("word", "key", "text"),
    [("so", "g", "so g"), ("so", ",", "so,"), ("so", " ", "so ")],
)
def test_an_accepted_word_brings_its_space_only_where_one_belongs(field, word, key, text):
    show(field, b"1", word)
    field.accept(0)
    field.type(key)
    assert field.text == text


def test_an_overtaken_response_is_neither_shown_nor_reported(field, outbox):
    stale = SuggestResponse(
        suggestions=[Suggestion(words=["x"])], ticket=b"1", request_id=field.request().request_id
    )
    field.type("a")
    assert (field.show(stale), field.accept(0), len(outbox)) == (False, False, 0)


def test_passed_over_words_and_episodes_last_for_one_word(field, outbox):
    show(field, b"1", "the", " end")
    field.set_text("t")
    show(field, b"2", "to")
    field.type("e")
    assert field.request().passed_over_words == ["the", "to"]
    show(field, b"3", "tea", delete_before="te")
    field.accept(0)
    assert not field.request().passed_over_words
    episodes = {outcome.ticket: outcome.episode for outcome in outbox.batch(0)}
    assert episodes[b"1"] == Episode(keystrokes=3, words_shown=4, characters=4)
    assert episodes[b"3"] == Episode(keystrokes=1, words_shown=1, characters=2)


def test_a_password_is_not_sent(outbox):
    field = TextField(outbox, "writer", Preferences(privacy=PRIVACY_SECRET))
    field.type("hunter2")
    assert b"hunter" not in field.request().SerializeToString()


def test_a_full_outbox_drops_whole_tickets_whatever_their_reward():
    field = TextField(outbox := Outbox(1), "writer", Preferences())
    for ticket in (b"1", b"2"):
        show(field, ticket, " so")
        field.accept(0)
    assert (reported(outbox), outbox.dropped) == ({b"1": (0, 1)}, 1)


def test_a_revision_made_while_a_batch_is_in_flight_is_kept(outbox):
    outbox.admit(Outcome(ticket=b"1"))
    batch = outbox.batch(0)
    outbox.revise(Outcome(ticket=b"1", words_accepted=2, revision=1))
    outbox.settle(batch, [1])
    assert reported(outbox) == {b"1": (0, 2)}


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["type", "backspace", "set", "accept"]),
            st.text(max_size=5),
            st.floats(0, 1),
        )
    )
)
def test_any_edits_leave_the_field_consistent(edits):
    field = TextField(Outbox(1000), "", Preferences())
    for action, text, place in edits:
        before = field.text, field.cursor
        if action == "type":
            field.type(text)
        elif action == "backspace":
            field.backspace()
        elif action == "set":
            field.set_text(
                changed := field.text[:2] + text + field.text[3:], int(place * len(changed))
            )
            assert field.text == changed
        elif show(field, b"t", "x", delete_before=field.text[: field.cursor][-2:]):
            field.accept(0)
            field.backspace()
            assert (field.text, field.cursor) == before
        assert 0 <= field.cursor <= len(field.text) == len(field.origins)
