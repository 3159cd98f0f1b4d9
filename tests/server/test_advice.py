"""Advisers at a real server. Its network is tiny and random, so its advice is real but poor."""

import asyncio
import os
import re
import subprocess
import sys

import grpc
import pytest

from phrasebar.advisers.network_queue import NetworkQueue
from phrasebar.advisers.neural.preparing import open_reader, prepare
from phrasebar.advisers.prompts import Prompt
from phrasebar.client import Client, ClientError, History
from phrasebar.policy.presets import DEFAULT
from phrasebar.server import limits
from phrasebar.v1.suggestion_pb2 import PRIVACY_INCOGNITO, PRIVACY_SECRET, SuggestRequest
from tests.corpus import reviews
from tests.support import eventually, metric, refusal, result, stored_events, ticket_of

PHRASE = "Ask Zorbek about the soup"


@pytest.fixture
def server(start_server, network):
    return start_server("--neural", network, "--writer-rate=0")


def offers(client, text, **fields):
    return [" ".join(s.words) for s in client.suggest(text, **fields).suggestions]


def type_slowly(keyboard, text):
    for key in text:
        keyboard.type(key)
        assert keyboard.wait()


def test_a_phrase_with_an_unknown_name_written_four_times_is_offered_whole(client):
    keyboard = client.keyboard(history=reviews(50))
    for _ in range(4):
        keyboard.type(PHRASE)
        keyboard.end_message()
    type_slowly(keyboard, "A")
    slot = [slot.words for slot in keyboard.slots].index(PHRASE.split())
    keyboard.accept(slot, words=5)
    assert keyboard.end_message() == PHRASE

    keyboard.forget("zorbek")
    type_slowly(keyboard, "Ask Z")
    assert not any("Zorbek" in slot.words for slot in keyboard.slots if slot)


def test_filters_hold_for_advised_words(client):
    history = [PHRASE, "Try shiiit now", "Try Zorbek now"] * 4

    def shown(text, **fields):
        return " ".join(offers(client, text, history=history, count=8, **fields))

    assert shown("Try ").count("Zorbek") == 1
    assert "shiiit" not in shown("Try ") + shown("Try shi") + shown("T")
    assert "Zorbek" not in shown("A", blocked_words=["zorbek"])
    assert "soup" not in shown("A", blocked_words=["soup"])
    assert shown("Try Z", personal_words=["Zorbek"]).count("Zorbek") == 1
    assert "Zorbek" not in shown("Try Z", passed_over_words=["Zorbek"])
    assert "Zorbek" not in shown("Try", continuing={"slot": 0, "next_word": "Zorbek"})
    assert not shown("A", privacy=PRIVACY_SECRET)
    incognito = client.suggest("Try Z", history=history, privacy=PRIVACY_INCOGNITO)
    assert (incognito.suggestions[0].words[0], incognito.ticket) == ("Zorbek", b"")


def test_words_of_the_text_being_answered_are_completed_without_a_network(shared_client):
    assert offers(shared_client, "Yes, Thadd", reply_to="Is Thaddeus in?", max_words=1) == [
        "Thaddeus"
    ]


def test_no_unknown_word_of_the_history_or_the_conversation_is_stored(client, store):
    """`Deli` and `announce` begin words that the model knows."""
    history = History(["We saw Zorbek", "The Deli was good", "Hi Thaddeus", "Hi Thaddeus"])
    keyboard = client.keyboard(history=history, reply_to="Did Quillon announce it?")
    type_slowly(keyboard, "We saw Zorbek and Quillon announce the Deli. Hi Thaddeus so we")
    assert client.flush()
    stored = " ".join(str(event.ticket) for event in stored_events(store))
    assert all(part in stored for part in ("neural ", "history we", "<personal:1>"))
    assert not re.search(r"zor|quil|thad|\bdeli\b|\bannounce\b", stored, re.IGNORECASE)


def test_a_bar_whose_advice_would_quote_a_message_has_no_ticket(shared_client):
    tickets = [shared_client.suggest("A", history=[PHRASE] * times).ticket for times in (1, 2)]
    assert list(map(bool, tickets)) == [True, False]


def test_a_streams_history_holds_until_it_is_replaced(shared_client):
    histories = (["Zorbek"], [], ["Zoltan"], [], [""], [])
    requests = (SuggestRequest(text_before_cursor="Zo", history=h, max_words=1) for h in histories)
    bars = [[s.words[0] for s in r.suggestions] for r in shared_client.open_stream(requests)]
    assert bars == [["Zorbek"]] * 2 + [["Zoltan"]] * 2 + [[]] * 2


@pytest.mark.parametrize("history", [["a"] * (limits.MAX_HISTORY_MESSAGES + 1), ["a " * 100_001]])
def test_too_long_a_history_is_refused(shared_client, history):
    with pytest.raises(grpc.RpcError, match="history must hold at most"):
        shared_client.stub.Suggest(SuggestRequest(history=history))


def test_each_new_history_counts_against_the_rate_limit(start_server):
    with Client(start_server("--writer-rate=1").address, deadline=10) as client:
        history = reviews(300)  # counts as about 40 requests, of the 60 that a burst may have
        for _ in range(5):
            client.suggest("", history=history)
        client.suggest("", history=history[1:])
        with pytest.raises(ClientError, match="rate limit"):
            client.suggest("", history=history[2:])


def test_the_trainer_reproduces_each_ratio_with_no_neural_package(
    server, client, model, store, archive
):
    keyboard = client.keyboard(history=[*reviews(20), "We saw Zorbek", "Hi Bo", "Hi Bo"])
    type_slowly(keyboard, "We saw the soup. Hi there, it was so good")
    assert client.flush()
    archive.sync(store)
    code = """
import sys
sys.modules |= dict.fromkeys("onnx onnxruntime tokenizers huggingface_hub safetensors".split())
from pathlib import Path
import phrasebar.trainer.run
from phrasebar.cli.options import open_lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.logs.reader import Window, read_log
model, archive = map(Path, sys.argv[1:])
batch = LoggedBatch(open_lexicon(model), read_log(archive, Window(), 999)[0])
assert (batch.rescorer.draws.evidence > 0).sum(axis=0).min() > 10
assert abs(batch.log_ratios(DEFAULT.vector)[0]).max() < 1e-9
"""
    subprocess.run([sys.executable, "-c", code, model, archive.path], check=True, timeout=120)
    assert client.suggest("").policy_version == DEFAULT.version
    assert (
        min(
            metric(server, "phrasebar_advice_total", adviser=a, outcome="came")
            for a in ("neural", "history")
        )
        > 30
    )


def test_the_network_reads_the_conversation(client):
    def advice(reply_to):
        return eventually(lambda: ticket_of(client.suggest("It was ", reply_to=reply_to)).advice)

    assert advice("the soup") == advice("the soup") != advice("why is the tea so cold?")


def test_late_overloaded_and_failed_advice_keeps_no_request_waiting(lexicon, network, monkeypatch):
    reader = open_reader(lexicon, prepare(str(network)))
    queue, prompts = NetworkQueue(reader), [Prompt("", f"soup {n}", " ", "") for n in range(200)]

    async def outcome_of(prompt):
        return (await queue.ask(prompt))[1]

    async def reach(prompt, outcome):
        while await outcome_of(prompt) != outcome:  # noqa: ASYNC110
            await asyncio.sleep(0.01)

    async def scenario():
        # The network has not started, as if it were stuck.
        assert await asyncio.gather(*map(outcome_of, prompts)) == ["late"] * 128 + ["shed"] * 72
        running = asyncio.create_task(queue.run())
        await reach(prompts[127], "came")
        with monkeypatch.context() as patch:
            patch.setattr(reader.network, "_stages", [None])
            await reach(prompts[150], "failed")
        await reach(prompts[150], "came")
        running.cancel()

    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_model_eval_retypes_with_a_network_a_context_and_a_history(model, network, tmp_path):
    rows = "".join(f"{PHRASE};Is Zorbek in?;{n % 2}\r\n" for n in range(12))
    (text := tmp_path / "chat.csv").write_text(f"Text;Answers;Writer\r\n{rows}")

    def saved(*options):
        return result("model", "eval", model, text, *options)["keystrokes_saved"]

    plain = saved()
    assert plain < saved("--context-column", "answers") < saved("--writer-column", "writer")
    assert saved("--neural", network) != plain
    assert "no header with text, who" in refusal(
        "model", "eval", model, text, "--writer-column=who"
    )


def test_a_network_that_cannot_be_had_stops_the_server_with_the_cause(model):
    offline = os.environ | {"HF_HUB_OFFLINE": "1"}
    assert "not a folder" in refusal(
        "serve",
        "--model",
        model,
        "--neural",
        "no/such",
        "--listen=127.0.0.1:0",
        "--metrics=127.0.0.1:0",
        env=offline,
    )
