import asyncio
import itertools
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from hypothesis import given
from hypothesis import strategies as st

from phrasebar.client import AsyncClient, Client, History, Preferences, TextField
from phrasebar.client.outbox import Outbox
from phrasebar.v1 import suggestion_pb2_grpc
from phrasebar.v1.suggestion_pb2 import PRIVACY_INCOGNITO, PRIVACY_SECRET, SuggestResponse


def test_the_oldest_messages_are_dropped():
    assert History(map(str, range(1200))).messages == tuple(map(str, range(200, 1200)))
    history = History(["old", "a" * 60_000, " ", "b" * 40_000])
    assert history.messages == ("a" * 60_000, "b" * 40_000)
    history.add("words " * 20_000)
    assert history.messages == (" ".join(["words"] * 16_666),)


@pytest.mark.parametrize(
    ("message", "word", "left"),
    [
        ("ask ANNEKE about Anneke's cat", "anneke", ("ask", "about", "cat")),
        ("Ann and Annette, (ann)", "Ann", ("and Annette,",)),
        ("die STRASSE da", "straße", ("die", "da")),
        ("a cafe\u0301 or cafe", "CAFÉ", ("a", "or cafe")),
        ("I don’t mind", "don't", ("I", "mind")),
        ("nice🍕 one", "🍕", ("one",)),
        ("a b", "", ("a b",)),
    ],
)
def test_forgetting_cuts_the_message(message, word, left):
    (history := History([message])).forget(word)
    assert history.messages == left


@given(st.lists(st.lists(st.sampled_from(["a", "b", "ab", "A"]))))
def test_forgetting_makes_no_new_pair(messages):
    def pairs(history):
        words = [message.split() for message in history.messages]
        return [pair for line in words for pair in itertools.pairwise(line)]

    before = pairs(history := History(map(" ".join, messages)))
    history.forget("a")
    assert pairs(history) == [pair for pair in before if not {"a", "A"} & set(pair)]


def test_saving_and_loading(tmp_path):
    assert History.load(path := tmp_path / "history").messages == ()
    History(["two\nlines 👍", "half \ud800"]).save(path)
    assert History.load(path).messages == ("two\nlines 👍", "half ?")
    assert (path.stat().st_mode & 0o777, list(tmp_path.iterdir())) == (0o600, [path])
    for text, cause in (("{", "not a saved"), ("[1]", "not a saved"), ('{"format": 2}', "later")):
        path.write_text(text)
        with pytest.raises(ValueError, match=cause):
            History.load(path)


@pytest.mark.parametrize("privacy", [PRIVACY_INCOGNITO, PRIVACY_SECRET])
def test_a_private_field_adds_nothing(privacy):
    field = TextField(Outbox(1), "", Preferences(privacy=privacy), "Hello", ["Hi"])
    field.type("hunter2")
    assert (field.end_message(), field.text, field.history.messages) == ("hunter2", "", ("Hi",))
    request = field.stream_request()
    sent = ("", []) if privacy == PRIVACY_SECRET else ("Hello", ["Hi"])
    assert (request.reply_to, request.history) == sent


def test_a_phrase_sent_four_times_is_offered_whole(server):
    phrase = "Ask Zorbek about the invoice"

    async def scenario():
        async with AsyncClient(server.address, deadline=10) as client:
            keyboard = client.keyboard()
            for text in [phrase] * 4 + [phrase[0]]:
                keyboard.end_message()
                keyboard.type(text)
                assert await keyboard.wait()
            return [slot.words for slot in keyboard.slots if slot]

    assert phrase.split() in asyncio.run(scenario())


class Recorder(suggestion_pb2_grpc.SuggestionServiceServicer):
    """Notes what goes over the wire, and drops the stream at a "!"."""

    def __init__(self):
        self.seen = []

    def Suggest(self, request, _):
        self.seen.append((request.reply_to, list(request.history)))
        return SuggestResponse(request_id=request.request_id)

    def SuggestStream(self, requests, context):
        for number, request in enumerate(requests):
            if number == 3 and request.text_before_cursor == "!":
                context.abort(grpc.StatusCode.UNAVAILABLE, "restarting")
            yield self.Suggest(request, context)


@pytest.mark.parametrize("kind", [Client, AsyncClient])
def test_history_is_sent_first_after_a_change_and_after_a_reconnection(kind, stack):
    server = grpc.server(ThreadPoolExecutor(4))
    suggestion_pb2_grpc.add_SuggestionServiceServicer_to_server(recorder := Recorder(), server)
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    stack.callback(server.stop, 0)

    async def done(result):
        return await result if kind is AsyncClient else result

    async def scenario():
        client = kind(address, deadline=10)
        keyboard = client.keyboard(reply_to="Q", history=["a"])
        for step in (
            lambda: None,
            lambda: keyboard.type("b"),
            keyboard.end_message,
            lambda: keyboard.type("!"),
            lambda: setattr(keyboard, "reply_to", "x" + "R" * 1000),
            lambda: keyboard.forget("A"),
            lambda: keyboard.history.clear() or keyboard.type("c"),
            lambda: keyboard.type("d"),
        ):
            step()
            assert await done(keyboard.wait())
        await done(client.suggest("", reply_to="Q", history=History(["a"])))
        await done(client.suggest("", reply_to="Q", history=["a"], privacy=PRIVACY_SECRET))
        await done(client.close())

    asyncio.run(scenario())
    assert recorder.seen == [
        *(("Q", sent) for sent in (["a"], [], ["a", "b"], ["a", "b"])),
        *(("R" * 1000, sent) for sent in ([], ["b"], [""], [])),
        ("Q", ["a"]),
        ("", []),
    ]
