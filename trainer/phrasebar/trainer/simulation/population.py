"""A population of simulated writers of one kind, in this process or at a server."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from phrasebar.client import Client
from phrasebar.errors import CorpusError, PhrasebarError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy
from phrasebar.policy.sampler import Sampler
from phrasebar.policy.shape import DEFAULT_WORDS
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation import live, offline
from phrasebar.trainer.simulation.live import Habits
from phrasebar.trainer.simulation.offline import POPULATION, Tally
from phrasebar.trainer.simulation.typist import PASSAGE_CHUNKS, Passage, typist_rows
from phrasebar.trainer.simulation.writers import Writer
from phrasebar.v1.suggestion_pb2 import SuggestRequest

TYPIST = "typist"
_MOST_LINES = 100_000
_BATCH = 500
_MOST_UNLOGGED = 50_000  # bars in a row


class Population:
    def __init__(
        self,
        lexicon: Lexicon,
        lines: Iterable[str],
        kind: str,
        size: int = POPULATION,
        seed: int = 0,
    ) -> None:
        lines = itertools.islice(lines, _MOST_LINES)
        self._lines = [line for line in lines if any(map(str.isalpha, line))]
        if not self._lines:
            raise CorpusError("the text has no words")
        self._lexicon, self.size = lexicon, size
        self._writer = None if kind == TYPIST else Writer(lexicon, kind)
        self._random = np.random.default_rng(seed)

    def simulate(
        self, policy: Policy, bars: int, max_words: int = DEFAULT_WORDS
    ) -> tuple[schema.Log, Tally]:
        """The log that a server would have kept, had it logged every bar."""
        sampler, tally = Sampler(self._lexicon, policy), Tally(policy_version=policy.version)
        if self._writer:
            queries = offline.read_queries(self._lexicon, self._contexts(bars))
            log = offline.simulate_log(sampler, self._writer, queries, self._random, self.size)
        else:
            rows: list[dict[str, object]] = []
            for number, text in enumerate(self._passages(bars)):
                if len(rows) >= bars:
                    break
                writer, passage = number % self.size, Passage(self._lexicon, text)
                rows += typist_rows(sampler, passage, self._random, max_words, writer, tally)
            log = schema.from_rows(offline.with_ids(rows))
        tally.bars = tally.logged = len(log)
        tally.words_shown = int(schema.Columns(log).shown.sum())
        tally.words_accepted = int(schema.Columns(log).words_accepted.sum())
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
        return offline.sample_contexts(self._lines, count, self._random)

    def _passages(self, count: int) -> Iterator[str]:
        """Each has a bar or more, so `count` of them are enough."""
        for _ in range(count):
            line = self._lines[self._random.integers(len(self._lines))]
            yield " ".join(line.split()[:PASSAGE_CHUNKS])
