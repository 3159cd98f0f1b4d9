"""What the stored events give away."""

import re

import pytest

from benchmarks.privacy import WRITERS, attack, chat_messages, type_messages, with_repeats
from phrasebar.client import Client
from phrasebar.ngram.build import build_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.text.corpus import Corpus
from tests.corpus import reviews
from tests.support import data_file, serving, stored_events, ticket_of


@pytest.fixture
def default_server(redis, tmp_path, stack):
    return lambda model, *options: stack.enter_context(
        serving(model, redis.address, tmp_path / "log", *options)
    )


def test_real_messages_cannot_be_rebuilt_from_a_default_archive(
    default_server, network, store, archive, tmp_path
):
    """Both advisers are on, and each writer repeats a message. The first has no history."""
    corpus = Corpus([data_file("chat/train.txt.gz")])
    lexicon = Lexicon(build_model(corpus, tmp_path / "chat.model"))
    messages = with_repeats(chat_messages(data_file("chat/dev.jsonl.gz"), 3 * WRITERS))
    server = default_server(tmp_path / "chat.model", "--neural", network)
    places = type_messages(lexicon, server.address, store, archive, messages, remembers=True)
    exposed, rebuilt, correlation = attack(lexicon, archive, messages, places).values()
    # Which words are logged changes by the day. Of these 200 or so long messages, two may be
    # rebuilt by bad luck at a true rate of 0.2%; benchmarks.privacy measures that rate.
    assert (0.05 < exposed < 0.25, rebuilt < 0.025, correlation < 0.4) == (True, True, True)


def test_the_attack_works_where_every_word_is_logged(server, lexicon, store, archive):
    messages = [text for text in reviews(20, seed=4) if len(text.split()) > 12]
    places = type_messages(lexicon, server.address, store, archive, messages)
    exposed, rebuilt, correlation = attack(lexicon, archive, messages, places).values()
    assert (exposed, rebuilt) == (1, 1)
    assert correlation < 0.4  # even so, no field gives the order


def test_one_word_in_twenty_is_logged_with_all_its_bars_however_it_is_typed(default_server, model):
    with Client(default_server(model).address, deadline=10) as client:

        def logged(writer, text, **fields):
            return bool(client.suggest(text, writer_id=str(writer), **fields).ticket)

        chosen = [writer for writer in range(2000) if logged(writer, "The food ")]
        assert 50 < len(chosen) < 160
        for writer in (*chosen[:20], *range(20)):
            bars = [logged(writer, f"The food {typed}") for typed in ("w", "wa", "was", "g")]
            bars.append(logged(writer, "The food", word_finished=True))
            assert bars == [writer in chosen] * 5
        assert sum(logged(writer, "The food was ") for writer in chosen) < len(chosen) / 3
        remembering = [logged(writer, "The food ", history=["tea"]) for writer in chosen]
        assert len(chosen) / 3 < sum(remembering) < len(chosen) * 2 / 3


def test_nothing_but_the_cohort_links_a_writers_tickets(shared_client):
    own = [ticket_of(shared_client.suggest("", writer_id="one")) for _ in range(20)]
    assert (len({t.cohort for t in own}), len({t.erasure_tag for t in own})) == (1, 20)
    tickets = (ticket_of(shared_client.suggest("", writer_id=str(n))) for n in range(1000))
    assert 230 < len({ticket.cohort for ticket in tickets}) <= 256


def test_no_part_of_a_personal_word_is_stored(start_server, store, tmp_path):
    names = ["We met Jonathan Smith and Marianna today.", "It is Smith's and Lee-Jones's."]
    build_model(reviews(200) + names, tmp_path / "names.model")
    with Client(start_server(model=tmp_path / "names.model").address, deadline=10) as client:
        keyboard = client.keyboard(personal_words=["Jonathan Smith", "Marianne", "Lee-Jones"])
        for key in "The soup for Jonathan Smith and Marianne, or Smith's or Jones, was so sweet":
            keyboard.type(key)
            assert keyboard.wait()
    tickets = [event.ticket for event in stored_events(store)]
    typed = " ".join(
        f"{t.context} {t.prefix} {t.used} {t.passed_over} {t.blocked}" for t in tickets
    )
    assert "soup" in typed
    assert not re.search(r"\b(jo|smi|lee)|mari(?!anna)", typed)
