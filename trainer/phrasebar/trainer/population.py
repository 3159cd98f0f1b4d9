"""A population of simulated writers of one kind, in this process or at a server."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from phrasebar.client import Client
from phrasebar.errors import CorpusError, PhrasebarError
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Lexicon
from phrasebar.policy.sampler import Sampler
from phrasebar.trainer import live, simulation
from phrasebar.trainer import log as logs
from phrasebar.trainer.live import Habits
from phrasebar.trainer.simulation import Tally
from phrasebar.trainer.typist import typist_rows
from phrasebar.trainer.writers import Writer
from phrasebar.v1.suggestion_pb2 import SuggestRequest

TYPIST = "typist"
_MOST_LINES = 100_000
_PASSAGE_CHUNKS = 60
_BATCH = 500
_MOST_UNLOGGED = 50_000  # bars in a row


class Population:
    def __init__(
        self,
        lexicon: Lexicon,
        lines: Iterable[str],
        kind: str,
        size: int = simulation.POPULATION,
        seed: int = 0,
    ) -> None:
        self._lines = [
            line for line in itertools.islice(lines, _MOST_LINES) if any(map(str.isalpha, line))
        ]
        if not self._lines:
            raise CorpusError("the text has no words")
        self._lexicon, self.size = lexicon, size
        self._writer = None if kind == TYPIST else Writer(lexicon, kind)
        self._random = np.random.default_rng(seed)

    def simulate(
        self, policy: Policy, bars: int, max_words: int = simulation.WORDS
    ) -> tuple[logs.Log, Tally]:
        """The log that a server would have kept, had it logged every bar."""
        sampler, tally = Sampler(self._lexicon, policy), Tally(policy_version=policy.version)
        if self._writer:
            queries = simulation.read_queries(self._lexicon, self._contexts(bars))
            log = simulation.simulate_log(sampler, self._writer, queries, self._random, self.size)
        else:
            rows: list[dict[str, object]] = []
            for number, text in enumerate(self._passages(bars)):
                if len(rows) >= bars:
                    break
                writer = number % self.size
                rows += typist_rows(sampler, text, self._random, max_words, writer, tally)
            log = logs.from_rows(simulation.with_ids(rows))
        tally.bars = tally.logged = len(log)
        tally.words_shown, tally.words_accepted = (
            int(logs.column(log, name).sum()) for name in ("shown", "words_accepted")
        )
        return log, tally

    def visit(self, server: str, bars: int, habits: Habits = Habits(), **settings: Any) -> Tally:  # noqa: B008
        """Write at a server until it has logged this many bars, and report every outcome."""
        tally, unlogged = Tally(), 0
        names = itertools.cycle(f"simulated-{number}" for number in range(self.size))
        with Client(server, outbox_size=1 << 20, **settings) as client:
            while (logged := tally.logged) < bars:
                if self._writer:
                    asked = min(bars - logged, _BATCH)
                    requests = [
                        SuggestRequest(text_before_cursor=text, writer_id=next(names))
                        for text in self._contexts(asked)
                    ]
                    live.answer_bars(
                        client, self._lexicon, self._writer, requests, self._random, tally
                    )
                else:
                    client.writer_id, text = next(names), next(self._passages(1))
                    with contextlib.closing(client.keyboard()) as keyboard:
                        live.type_passage(keyboard, self._lexicon, text, habits, tally)
                    tally.logged, asked = client.outbox.admitted, len(text)
                unlogged = unlogged + asked if tally.logged == logged else 0
                if unlogged > _MOST_UNLOGGED:
                    raise PhrasebarError(f"{server} logs none of these bars: see its --log-share")
            if not client.flush():
                raise PhrasebarError(f"{server} did not take {len(client.outbox)} outcomes")
        return tally

    def _contexts(self, count: int) -> list[str]:
        return simulation.sample_contexts(self._lines, count, self._random)

    def _passages(self, count: int) -> Iterator[str]:
        """Each has a bar or more, so `count` of them are enough."""
        for _ in range(count):
            yield " ".join(
                self._lines[self._random.integers(len(self._lines))].split()[:_PASSAGE_CHUNKS]
            )
