"""What someone who holds the archive and the model, but no key, can rebuild of typed messages."""

import gzip
import itertools
import json
import tempfile
import threading
from collections import defaultdict
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.stats import rankdata

from benchmarks.common import main, table
from phrasebar.cli.local.processes import embedded_redis, local_server
from phrasebar.client import Client, Keyboard, Preferences
from phrasebar.store.connection import Store
from phrasebar.text.tokens import fold, is_word
from phrasebar.trainer.logs import archive_files
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.simulation.live import Habits, type_passage
from phrasebar.trainer.simulation.offline import Tally
from phrasebar.trainer.simulation.typist import Passage
from phrasebar.v1.event_pb2 import Ticket

WRITERS = 200
LONG_MESSAGE = 12  # words
TAKING, IGNORING = Habits(), Habits(letters_before_looking=100)


def type_messages(lexicon, server, store, archive, messages):
    """Half of the writers take suggestions. The archiver runs meanwhile, as `--follow` would.

    Returns the truth, which the attacker lacks: each ticket's message, and where its word began.
    """
    places, done = {}, threading.Event()

    def follow():
        while not done.wait(1):
            archive.sync(store)

    (archiver := threading.Thread(target=follow)).start()
    try:
        with Client(server, deadline=10) as client:
            for number, text in enumerate(messages):
                client.writer_id = f"writer-{number % WRITERS}"
                keyboard = NotingKeyboard(client, lexicon, number, places)
                habits = (TAKING, IGNORING)[number % WRITERS % 2]
                type_passage(keyboard, lexicon, text, habits, Tally())
                keyboard.close()
    finally:
        done.set()
        archiver.join()
    archive.sync(store)
    return places


class NotingKeyboard(Keyboard):
    def __init__(self, client, lexicon, message, places):
        self._lexicon, self._message, self._places = lexicon, message, places
        super().__init__(client, Preferences(), None)

    def show(self, response):
        if (shown := super().show(response)) and response.ticket:
            ticket = Ticket.FromString(response.ticket[1:-16])
            begun = len(Passage(self._lexicon, self.text).tokens)
            self._places[ticket.id.hex()] = self._message, begun - bool(ticket.prefix)
        return shown


def attack(lexicon, archive, messages, places):
    log = pa.concat_tables(map(archive_files.read, archive.files()))
    texts = [[fold(token.typed) for token in Passage(lexicon, text).tokens] for text in messages]
    exposed = [np.zeros(len(text), bool) for text in texts]
    fragments, cohorts = defaultdict(set), {}
    for row in log.to_pylist():
        message, at = places[row["id"]]
        context = [word for word in row["context"].split() if word != "<s>"]
        accepted = row["phrases"][row["phrase"]].split()[: row["words_accepted"]]
        # A word counts as exposed from its first letter, and even where the model lacks it.
        end = at + max(len(accepted), bool(row["prefix"]))
        exposed[message][max(at - len(context), 0) : end] = True
        exposed[message][:at] |= np.isin(texts[message][:at], row["used"].split())
        fragments[row["cohort"]].add((*context, *(accepted or texts[message][at:end])))
        cohorts[message % WRITERS] = row["cohort"]

    words = [np.array([is_word(token) for token in text], bool) for text in texts]
    whole = [
        seen[mask].all() or _chains(text, fragments[cohorts.get(number % WRITERS)])
        for number, (text, seen, mask) in enumerate(zip(texts, exposed, words, strict=True))
        if mask.sum() > LONG_MESSAGE
    ]
    return {
        "words exposed": np.concatenate(exposed)[np.concatenate(words)].mean(),
        "long messages rebuilt": np.mean(whole),
        "best correlation with the true order": _best_sort(log, places),
    }


def _chains(text, fragments):
    """Whether overlapping fragments can spell the text, for an attacker who never guesses wrong."""
    reached = 1
    for start in range(len(text)):
        if start >= reached:
            return False
        ends = (start + len(f) for f in fragments if tuple(text[start : start + len(f)]) == f)
        reached = max(reached, max(ends, default=0))
    return reached == len(text)


def _best_sort(log, places):
    """The highest rank correlation, within writers, of the rows' order or any column's."""
    message, at = np.transpose([places[ticket] for ticket in log["id"].to_pylist()])

    def centred_ranks(values):
        ranks = np.zeros(len(values))
        for writer in np.unique(message % WRITERS):
            own = message % WRITERS == writer
            ranks[own] = (rankdata(values[own]) - (own.sum() + 1) / 2) / own.sum()
        return ranks

    columns = [c for c in log.columns if not pa.types.is_list(c.type)]
    keys = [np.arange(len(log)), *(np.asarray(pc.rank(c, tiebreaker="min")) for c in columns)]
    truth = centred_ranks(message * 1000 + at)
    return max(abs(centred_ranks(key) @ truth) / (truth @ truth) for key in keys)


def chat_messages(path, count):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        texts = (" ".join(json.loads(line)["text"].split()[:40]) for line in lines)
        return list(itertools.islice(filter(None, texts), count))


def rebuilding(data):
    messages, rows = chat_messages(data.folder / "chat/dev.jsonl.gz", 10 * WRITERS), []
    for name, options in (("default", ()), ("`--log-share 1`", ("--log-share", "1"))):
        with (
            tempfile.TemporaryDirectory() as name_,
            embedded_redis((folder := Path(name_)) / "redis") as redis,
            local_server(data.model_of("chat"), redis.address, folder / "log", *options) as server,
        ):
            lexicon, archive = data.lexicon_of("chat"), Archive(folder / "archive")
            places = type_messages(lexicon, server.address, Store(redis.address), archive, messages)
            found = attack(lexicon, archive, messages, places)
        rows.append([name, *(f"{value:.1%}" for value in found.values())])
    table(["server", *found], rows)


if __name__ == "__main__":
    main(rebuilding)
