"""Several models on one server, through real servers, Redis and the command line."""

import asyncio
import json
import os
import shutil
import signal

import grpc
import pytest
from redis import Redis

from benchmarks.common import eventually
from phrasebar.client import AsyncClient, Client, ClientError
from phrasebar.ngram.build import build_model
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import DEFAULT, PRESETS
from phrasebar.store import events
from phrasebar.store.registry_io import read_registry, update_registry
from phrasebar.store.status import read_jobs
from phrasebar.trainer.logs.archive import Archive
from phrasebar.v1.suggestion_pb2 import PRIVACY_SECRET, Outcome
from tests.forked import Command
from tests.support import archived, metric, publish, refusal, result, stored_events, ticket_of

KEYSTROKES = PRESETS["keystrokes"].version


@pytest.fixture
def server(start_server, hebrew):
    return start_server("--model", f"he={hebrew}")


@pytest.fixture
def place(redis, archive):
    return "--redis", redis.address, "--archive", archive.path


def report(client, models=("", "he"), **fields):
    tickets = [client.suggest("", model=model, **fields).ticket for model in models]
    client.report([Outcome(ticket=ticket) for ticket in tickets])


def first_words(keyboard):
    return [slot.words[0] for slot in keyboard.slots if slot]


def test_a_keyboard_switches_model_in_the_middle_of_its_text(server, client):
    assert client.models() == ["default", "he"]
    keyboard = client.keyboard(model="fr")
    assert "one of: default, he" in str(eventually(lambda: keyboard.error))
    assert keyboard.error.code == grpc.StatusCode.INVALID_ARGUMENT
    for model, text, word in (("", "The food was delici", "delicious"), ("he", " טע", "טעים")):
        keyboard.type(text)
        keyboard.model = model
        assert keyboard.wait() and keyboard.accept(first_words(keyboard).index(word))
    assert (keyboard.text, keyboard.error) == ("The food was delicious טעים", None)

    async def with_asyncio():
        async with AsyncClient(server.address, model="he", deadline=10) as client:
            keyboard = client.keyboard()
            keyboard.type("טע")
            assert await keyboard.wait() and "טעים" in first_words(keyboard)
            keyboard.model = "default"
            assert await keyboard.wait() and first_words(keyboard) == []
            return await client.models()

    assert asyncio.run(with_asyncio()) == ["default", "he"]
    assert metric(server, "phrasebar_requests_total", code="OK", model="he") >= 2


def test_training_a_canary_a_rollback_and_a_bad_policy_stay_in_their_model(
    start_server, model, held_out, redis, store, archive, place
):
    """One file under two names, so that only the name can keep them apart."""
    server, named = start_server("--model", f"en-gb={model}"), store.of("en-gb")
    by_name, by_file = ("--model", "en-gb", *place[:2]), ("--model", f"en-gb={model}")

    def serves(version, role="live", model="en-gb"):
        return metric(server, "phrasebar_policy_info", model=model, version=version, role=role)

    def write_and_train(seed):
        simulation = ("--server", server.address, "--bars", 1000, "--seed", seed)
        result("simulate", held_out, *by_file, *simulation)
        return result("train", *by_file, *place, "--settle", 0, "--objective", "paper")

    with Client(server.address, deadline=10) as client:
        report(client, [""])
        result("policy", "publish", "keystrokes", *place[:2])
        before = read_registry(store)
        result("policy", "publish", "reference", *by_name)
        eventually(lambda: serves(REFERENCE.version) and serves(KEYSTROKES, model="default"))

        assert write_and_train(0)["decision"] == "canary"
        learned = read_registry(named).canary.version
        eventually(lambda: serves(learned, "canary"))
        versions = {client.suggest("", writer_id=str(n)).policy_version for n in range(50)}
        assert versions == {KEYSTROKES}
        result("policy", "promote", *by_name)
        eventually(lambda: serves(learned))
        assert result("policy", "rollback", *by_name)["paused"]
        eventually(lambda: serves(REFERENCE.version))

        update_registry(named, lambda state: state.model_copy(update={"live": "0" * 12}))
        eventually(lambda: metric(server, "phrasebar_policy_refused", model="en-gb"))
        assert client.suggest("", model="en-gb", writer_id="").policy_version == REFERENCE.version
        assert (read_registry(store), read_jobs(store)) == (before, {})
        for name, value in (("policy_refused", 0), ("publishing_paused", 0), ("tickets_total", 51)):
            assert metric(server, f"phrasebar_{name}", model="default") == value
        publish(store, DEFAULT, client)

    assert (events.backlog(store), len(archived(Archive(archive.path, "en-gb")))) == (1, 1000)
    assert result("train", "--model", model, *place, "--settle", 0)["evidence"]["bars"] == 1
    status = eventually(lambda: (found := result("status", *by_name))["acceptance"] and found)
    assert (status["models"], list(status["acceptance"])) == (
        ["default", "en-gb"],
        [REFERENCE.version],
    )


def test_one_archive_holds_every_model_and_erase_clears_them_all(
    start_server, client, hebrew, store, archive, place, tmp_path
):
    parts = archive, Archive(archive.path, "he")
    report(client, writer_id="stayer")
    report(client, ["he"], writer_id="stayer")
    report(client, writer_id="leaver")
    (unrelated := archive.path / "models/notes").mkdir(parents=True)
    assert (result("archive", *place)["archived"], list(unrelated.iterdir())) == (5, [])
    report(client, writer_id="leaver")
    late = Outcome(ticket=client.suggest("", model="he", writer_id="leaver").ticket)
    assert result("erase", "leaver", *place) == {"erased": 4}

    with Client(start_server().address, deadline=10) as without_it:
        without_it.report([late])
    assert (events.backlog(store), events.backlog(store.of("he"))) == (0, 1)
    result("archive", *place)
    assert [len(archived(part)) for part in parts] == [1, 2]

    export = ("log", "export", "-o", tmp_path / "log.csv")
    assert result(*export, archive.path) == {"bars": 1}
    assert result(*export, archive.path, "--model", "he") == {"bars": 2}
    assert result(*export, parts[1].path) == {"bars": 2}
    assert "one of default, he" in refusal(*export, archive.path, "--model", "eh")
    assert result("evaluate", archive.path, "--model", f"he={hebrew}")["bars"] == 2


def test_the_archiver_outlasts_one_damaged_registry_and_restores_all_after_a_wipe(
    server, client, redis, store, archive, place, tmp_path, stack
):
    admin, log = Redis.from_url(redis.address), tmp_path / "archiver.log"
    publish(store.of("he"), REFERENCE)
    admin.hset("phrasebar:registry", mapping={"digest": "1", "document": "{"})
    report(client)
    stack.callback((archiver := Command(["archive", "--follow", *place], log, log)).stop)
    eventually(lambda: "will try again" in log.read_text())
    archiver.send_signal(signal.SIGTERM)
    assert (archiver.wait(30), len(archived(Archive(archive.path, "he")))) == (0, 1)

    server.process.stop()
    admin.flushall()
    result("archive", *place)
    assert result("status", "--model", "he", *place[:2])["live"] == REFERENCE.version


def test_a_name_that_nobody_serves_begins_nothing_unless_asked(
    start_server, hebrew, redis, archive, place
):
    publishing, admin = (
        ("policy", "publish", "keystrokes", *place[:2]),
        Redis.from_url(redis.address),
    )
    assert "--new-model" in refusal(*publishing, "--model", "he")
    assert "not a model's name" in refusal(*publishing, "--model", "../he", "--new-model")
    assert admin.keys() == []
    result(*publishing, "--model", "he", "--new-model")

    with Client(start_server(model=f"he={hebrew}").address, model="he", deadline=10) as client:
        assert client.suggest("", privacy=PRIVACY_SECRET).policy_version == KEYSTROKES
        with pytest.raises(ClientError, match=r"one of: he$"):
            client.suggest("", model="")
    asking = ("--server", client.address, "--model", "he")
    assert result("suggest", "", *asking)["policy_version"] == KEYSTROKES
    assert result("bench", *asking, "--seconds", 0.2, "--streams", 1)["results"]["OK"]
    for command in (
        publishing,
        ("status", "--model", "eh", *place[:2]),
        ("train", "--model", f"eh={hebrew}", *place),
        ("train-timing", "--model", hebrew, *place),
    ):
        assert "choose one of he " in refusal(*command)
    assert not archive.path.exists()
    elsewhere = os.environ | {"PHRASEBAR_MODEL": str(hebrew)}
    assert result("status", *place[:2], env=elsewhere) == {"models": ["he"]}


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        (["a.model", "b.model"], "both be the model named default"),
        (["a.model", "default=b.model"], "both be the model named default"),
        (["de=a.model", "de=b.model"], "both be the model named de"),
        (["pt BR=a.model"], "not a model's name"),
        (["=a.model"], "not a model's name"),
        (["de="], "lacks its file"),
        (["de=absent.model"], "absent.model: No such file"),
    ],
)
def test_models_that_cannot_be_told_apart_are_refused(models, cause):
    ports = ("--listen=127.0.0.1:0", "--metrics=127.0.0.1:0")
    assert cause in refusal("serve", *ports, *(f"--model={model}" for model in models))


def test_a_path_may_hold_an_equals_sign(start_server, hebrew, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = shutil.copy(hebrew, tmp_path / "order=5")
    server = start_server("--model", "a=order=5", "--model", f"b={path}", model="order=5")
    ready = next(line for line in server.log.read_text().splitlines() if '"serving"' in line)
    assert list(json.loads(ready)["models"]) == ["default", "a", "b"]


def test_the_default_model_is_stored_as_if_it_were_alone(client, redis, store):
    report(client)
    assert not ticket_of(client.suggest("", model="default")).model
    assert [event.ticket.model for event in stored_events(store.of("he"))] == ["he"]
    assert sorted(Redis.from_url(redis.address).keys("*events*")) == [
        b"phrasebar:events:{0}",
        b"phrasebar:model:he:events:{0}",
    ]


def test_forked_workers_advise_each_model_in_its_own_words(start_server, hebrew, network, tmp_path):
    build_model(["Seven yellow kites flew over.", "Kites are rising."], kites := tmp_path / "m")
    models = ("--model", f"he={hebrew}", "--model", f"kites={kites}")
    server = start_server(*models, "--neural", network, "--workers", 2)

    def advised(client, model):
        lines = ticket_of(client.suggest("", model=model)).advice.splitlines()
        return [line.split()[1] for line in lines if line.startswith("neural")]

    with Client(server.address, deadline=10) as client:
        assert "kites" in eventually(lambda: advised(client, "kites"))
        assert "kites" not in eventually(lambda: advised(client, ""))
        assert not any(advised(client, "he") for _ in range(20))
        for model, word in (("", "soup"), ("he", "המרק")):
            response = client.suggest("", model=model, history=["soup", "המרק"] * 2)
            assert f"history {word} " in ticket_of(response).advice
    assert metric(server, "phrasebar_advice_total", model="he", adviser="history") == 1
