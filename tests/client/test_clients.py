import asyncio
import signal

from benchmarks.common import eventually
from phrasebar.client import AsyncClient, Client
from tests.support import stored_events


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
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert keyboard.wait(10)
        assert keyboard.slots[0].suggestion.delete_before == "fo"


def test_outcomes_are_sent_without_being_asked(client, store):
    assert client.keyboard().wait()
    eventually(lambda: stored_events(store) and not client.outbox)
