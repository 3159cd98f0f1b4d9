"""A population of simulated writers of one kind, in this process or at a server."""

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
from phrasebar.trainer.live import Habits, Tally
from phrasebar.trainer.typist import typist_rows
from phrasebar.trainer.writers import Writer

TYPIST = "typist"
_MOST_LINES = 100_000
_PASSAGE_CHUNKS = 60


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
        """The log that a server would have kept."""
        sampler = Sampler(self._lexicon, policy)
        if self._writer:
            queries = simulation.read_queries(self._lexicon, self._contexts(bars))
            log = simulation.simulate_log(sampler, self._writer, queries, self._random, self.size)
        else:
            rows = typist_rows(sampler, self._passages(bars), self._random, max_words, self.size)
            log = logs.from_rows(itertools.islice(rows, bars))
        shown, accepted = (
            int(logs.column(log, name).sum()) for name in ("shown", "words_accepted")
        )
        return log, Tally(len(log), shown, accepted, policy_version=policy.version)

    def visit(self, server: str, bars: int, habits: Habits = Habits(), **settings: Any) -> Tally:  # noqa: B008
        """Answer a server's bars, and report every outcome."""
        with Client(server, outbox_size=1 << 20, **settings) as client:
            if self._writer:
                contexts = self._contexts(bars)
                return live.answer_bars(
                    client, self._lexicon, self._writer, contexts, self._random, self.size
                )
            tally = Tally()
            for number, text in enumerate(self._passages(bars)):
                if tally.bars >= bars:
                    break
                client.writer_id = f"simulated-{number % self.size}"
                keyboard = client.keyboard()
                live.type_passage(keyboard, self._lexicon, text, habits, tally)
                keyboard.close()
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
