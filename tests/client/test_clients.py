import asyncio
import os
import signal
import subprocess
import sys

import pytest

from benchmarks.common import eventually
from phrasebar.cli.local.processes import free_port
from phrasebar.client import AsyncClient, Client, ClientError
from tests.relay import Relay
from tests.support import result, stored_events


def accepted_by_ticket(store):
    events = sorted(stored_events(store), key=lambda event: event.revision)
    return {event.ticket.id: event.words_accepted for event in events}


def test_a_keyboard_outlasts_a_killed_server_and_every_outcome_arrives(start_server, store):
    server, shown = start_server(), []
    with Client(server.address) as client:
        keyboard = client.keyboard(on_bar=shown.append)
        keyboard.type("The food ")
        assert keyboard.wait(10)
        keyboard.accept(0, words=2)
        assert keyboard.wait(10)
        server.process.kill()
        server.process.wait()
        keyboard.type(" and th")
        assert keyboard.text.endswith(" and th")
        assert not keyboard.wait(0.2)
        eventually(lambda: keyboard.error)
        start_server("--listen", server.address)
        assert keyboard.wait(20)
        assert keyboard.accept(0)
        assert keyboard.wait(10)
    assert (len(accepted_by_ticket(store)), sum(accepted_by_ticket(store).values())) == (
        len(shown),
        3,
    )


def test_so_does_an_async_keyboard(start_server, store):
    server, shown = start_server(), []

    async def scenario():
        async with AsyncClient(server.address) as client:
            assert len((await client.suggest("The ", max_words=2)).suggestions[0].words) == 2
            keyboard = client.keyboard(on_bar=shown.append)
            assert await keyboard.wait(10)
            keyboard.accept(1, words=2)
            server.process.kill()
            server.process.wait()
            keyboard.type(" and th")
            assert not await keyboard.wait(0.5)
            await asyncio.to_thread(start_server, "--listen", server.address)
            assert await keyboard.wait(20)
            assert keyboard.accept(0)

    asyncio.run(scenario())
    assert (len(accepted_by_ticket(store)), sum(accepted_by_ticket(store).values())) == (
        len(shown),
        3,
    )


def test_typing_goes_on_while_the_server_is_stalled(server):
    with Client(server.address, deadline=0.1) as client:
        keyboard = client.keyboard()
        assert keyboard.wait(10)
        server.process.send_signal(signal.SIGSTOP)
        try:
            for key in "the fo":
                keyboard.type(key)
                assert not keyboard.wait()
            assert "did not answer" in str(eventually(lambda: keyboard.error))
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert keyboard.wait(10)
        assert keyboard.slots[0].suggestion.delete_before == "fo"


def test_outcomes_are_sent_without_being_asked(client, store):
    assert client.keyboard().wait()
    eventually(lambda: stored_events(store) and not client.outbox)


def test_both_keyboards_notice_a_silent_connection_and_reconnect(shared_client, stack):
    relay = stack.enter_context(Relay(shared_client.address))

    async def scenario():
        with Client(relay.address) as client:
            async with AsyncClient(relay.address) as other:
                one, two = client.keyboard(), other.keyboard()
                assert (await two.wait(10), one.wait(10)) == (True, True)
                relay.silence()
                one.type("a")
                two.type("a")
                assert not await two.wait(2)
                assert [k.error.code.name for k in (one, two)] == ["DEADLINE_EXCEEDED"] * 2
                assert (await two.wait(28), one.wait(28)) == (True, True)
                assert (one.error, two.error) == (None, None)

    asyncio.run(scenario())


def test_a_callback_that_raises_or_a_word_that_cannot_be_sent_stops_no_bars(shared_client):
    def on_bar(keyboard):
        if not keyboard.text:
            raise ValueError("a bug")

    async def scenario():
        async with AsyncClient(shared_client.address, deadline=10) as other:
            keyboards = [
                client.keyboard(on_bar, personal_words=["Zork\ud800", "Zorba"])
                for client in (shared_client, other)
            ]
            await keyboards[1].wait()
            eventually(lambda: all("a bug" in str(keyboard.error) for keyboard in keyboards))
            for keyboard in keyboards:
                keyboard.type("Zor")
            assert (await keyboards[1].wait(), keyboards[0].wait()) == (True, True)
            for keyboard in keyboards:
                assert keyboard.slots[0].words[0] == "Zorba"
                assert "surrogate" in str(keyboard.error)
                keyboard.close()

    asyncio.run(scenario())
    with pytest.raises(ClientError, match="surrogate"):
        shared_client.suggest("\ud800")


SCRIPTS = (
    "k = Client(address).keyboard(); k.wait(10); k.accept(0)",
    "async def main(): k = AsyncClient(address).keyboard(); await k.wait(10); k.accept(0)\n"
    "asyncio.run(main())",
)


def test_a_script_that_never_closes_its_client_still_reports(server, store):
    start = f"import asyncio; from phrasebar.client import *; address = {server.address!r}\n"
    for script in SCRIPTS:
        subprocess.run([sys.executable, "-c", start + script], check=True, timeout=60)
    assert sum(accepted_by_ticket(store).values()) == 2


def test_loopback_calls_ignore_a_proxy(shared_client):
    env = {name: value for name, value in os.environ.items() if "proxy" not in name.lower()}
    env["http_proxy"] = f"http://127.0.0.1:{free_port()}"
    assert result("suggest", "The ", "--server", shared_client.address, env=env)["suggestions"]
