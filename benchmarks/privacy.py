"""What someone who holds the archive, the model and the network, but no key, can rebuild."""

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
from phrasebar.cli.options import NETWORK
from phrasebar.client import Client, History, Keyboard, Preferences
from phrasebar.policy.advice import advice_from_text
from phrasebar.store.connection import Store
from phrasebar.text.tokens import is_word
from phrasebar.trainer.logs import archive_files
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.simulation.live import Habits, type_passage
from phrasebar.trainer.simulation.offline import Tally
from phrasebar.trainer.simulation.typist import Passage
from phrasebar.v1.event_pb2 import Ticket

WRITERS = 200
LONG_MESSAGE = 12  # words
GUESSABLE = 2  # words, for someone who tries each guess on the network
TAKING, IGNORING = Habits(), Habits(letters_before_looking=100)


def type_messages(lexicon, server, store, archive, messages, remembers=False):
    """Half of the writers take suggestions. The archiver runs meanwhile, as `--follow` would.

    Returns the truth, which the attacker lacks: each ticket's message, and where its word began.
    """
    places, done, histories = {}, threading.Event(), defaultdict(History)

    def follow():
        while not done.wait(1):
            archive.sync(store)

    (archiver := threading.Thread(target=follow)).start()
    try:
        with Client(server, deadline=10) as client:
            for number, text in enumerate(messages):
                client.writer_id = f"writer-{number % WRITERS}"
                history = histories[client.writer_id] if remembers else None
                keyboard = NotingKeyboard(client, lexicon, number, places, history)
                habits = (TAKING, IGNORING)[number % WRITERS % 2]
                type_passage(keyboard, lexicon, text, habits, Tally())
                keyboard.close()
                keyboard.history.add(text)
    finally:
        done.set()
        archiver.join()
    archive.sync(store)
    return places


class NotingKeyboard(Keyboard):
    def __init__(self, client, lexicon, message, places, history):
        self._lexicon, self._message, self._places = lexicon, message, places
        super().__init__(client, Preferences(), None, history=history)

    def show(self, response):
        if (shown := super().show(response)) and response.ticket:
            ticket = Ticket.FromString(response.ticket[1:-16])
            begun = len(Passage(self._lexicon, self.text).tokens)
            self._places[ticket.id.hex()] = self._message, begun - bool(ticket.prefix)
        return shown


def attack(lexicon, archive, messages, places):
    log = pa.concat_tables(map(archive_files.read, archive.files()))
    texts = [
        [lexicon.fold(token.typed) for token in Passage(lexicon, text).tokens] for text in messages
    ]
    copies = {}  # what is exposed of a repeated message is exposed of all its copies
    exposed = [
        copies.setdefault((number % WRITERS, *text), np.zeros(len(text), bool))
        for number, text in enumerate(texts)
    ]
    fragments, cohorts, fingerprinted = defaultdict(set), {}, []
    for row in log.to_pylist():
        message, at = places[row["id"]]
        text, seen = texts[message], exposed[message]
        context = [word for word in row["context"].split() if word != "<s>"]
        accepted = row["phrases"][row["phrase"]].split()[: row["words_accepted"]]
        # A word counts as exposed from its first letter, and even where the model lacks it.
        end = at + max(len(accepted), bool(row["prefix"]))
        seen[max(at - len(context), 0) : end] = True
        seen[:at] |= np.isin(text[:at], row["used"].split())
        fragments[row["cohort"]].add((*context, *(accepted or text[at:end])))
        cohorts[message % WRITERS] = row["cohort"]
        if not row["advice"]:
            continue
        # The attacker is told which of the phrases drawn or advised were right, and how far.
        advised = _advised_phrases(row["advice"])
        for adviser, phrase in [*advised, *(("", drawn.split()) for drawn in row["phrases"])]:
            right = _agreeing(phrase, text[at:])
            seen[at : at + right] = True
            fragments[row["cohort"]].add((*context, *phrase[:right]))
            if adviser == "history":
                earlier = range(message - WRITERS, -1, -WRITERS)
                _expose_source(context[-1:], phrase, [(texts[n], exposed[n]) for n in earlier])
                fragments[row["cohort"]].add(tuple(phrase))
        if any(adviser == "neural" for adviser, _ in advised):
            fingerprinted.append((at, message))
    # The network's scores confirm a guess at all the text before them, if little is missing.
    for at, message in sorted(fingerprinted):
        exposed[message][:at] |= np.count_nonzero(~exposed[message][:at]) <= GUESSABLE

    words = [np.array([is_word(token) for token in text], bool) for text in texts]
    whole = {
        (number % WRITERS, *text): seen[mask].all()
        or _chains(text, fragments[cohorts.get(number % WRITERS)])
        for number, (text, seen, mask) in enumerate(zip(texts, exposed, words, strict=True))
        if mask.sum() > LONG_MESSAGE
    }
    return {
        "words exposed": np.concatenate(exposed)[np.concatenate(words)].mean(),
        "long messages rebuilt": np.mean([*whole.values()]),
        "best correlation with the true order": _best_sort(log, places),
    }


def _advised_phrases(advice):
    phrases = []
    for adviser, position, word, _ in advice_from_text(advice):
        phrases += [] if position else [(adviser, [])]
        phrases[-1][1].append(word)
    return phrases


def _agreeing(phrase, text):
    return len(list(itertools.takewhile(bool, map(str.__eq__, phrase, text, strict=False))))


def _expose_source(before, phrase, earlier):
    """History advice quotes an earlier message: mark the place that fits it best."""
    places = [
        (_agreeing(phrase, text[at:]), text[at - 1 : at] == before, -age, at)
        for age, (text, _) in enumerate(earlier)
        for at, word in enumerate(text)
        if word == phrase[0]
    ]
    if places:
        length, _, age, at = max(places)
        earlier[-age][1][at : at + length] = True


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


def with_repeats(messages):
    """Each writer's first message comes again as every third one."""
    return [
        messages[number % WRITERS] if number // WRITERS % 3 == 2 else text
        for number, text in enumerate(messages)
    ]


def rebuilding(data):
    chat, rows = chat_messages(data.folder / "chat/dev.jsonl.gz", 10 * WRITERS), []
    cases = {
        "default": (chat, False, ()),
        "default, with both advisers and repeats": (
            with_repeats(chat),
            True,
            ("--neural", NETWORK),
        ),
        "`--log-share 1`": (chat, False, ("--log-share", "1")),
    }
    for name, (messages, remembers, options) in cases.items():
        with (
            tempfile.TemporaryDirectory() as name_,
            embedded_redis((folder := Path(name_)) / "redis") as redis,
            local_server(data.model_of("chat"), redis.address, folder / "log", *options) as server,
        ):
            lexicon, archive = data.lexicon_of("chat"), Archive(folder / "archive")
            store = Store(redis.address)
            places = type_messages(lexicon, server.address, store, archive, messages, remembers)
            found = attack(lexicon, archive, messages, places)
        rows.append([name, *(f"{value:.1%}" for value in found.values())])
    table(["server", *found], rows)


if __name__ == "__main__":
    main(rebuilding)
