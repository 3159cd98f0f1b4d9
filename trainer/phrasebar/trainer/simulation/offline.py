"""Simulated writers answering bars in this process, where the true reward is known."""

import hashlib
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.parsing import parse_request
from phrasebar.policy.query import Query
from phrasebar.policy.sampler import Bar, Sampler
from phrasebar.policy.shape import DEFAULT_SLOTS, DEFAULT_WORDS
from phrasebar.trainer.logs import schema
from phrasebar.trainer.simulation.writers import Writer

POPULATION = 50


@dataclass
class Tally:
    bars: int = 0
    logged: int = 0  # those of them that had a ticket
    words_shown: int = 0
    words_accepted: int = 0
    keystrokes: int = 0  # of typists
    characters: int = 0  # what those keystrokes wrote
    policy_version: str = ""  # the last one seen

    @property
    def words_per_bar(self) -> float:
        return self.words_accepted / max(self.bars, 1)


def sample_contexts(lines: Sequence[str], count: int, random: np.random.Generator) -> list[str]:
    """Beginnings of lines, each cut before a random word."""
    contexts = []
    for index in random.integers(len(lines), size=count):
        chunks = lines[index].split()
        contexts.append("".join(chunk + " " for chunk in chunks[: random.integers(len(chunks))]))
    return contexts


def read_queries(lexicon: Lexicon, contexts: Iterable[str]) -> list[Query]:
    """The queries that a server would make of these texts, where it would offer anything."""
    cursors = filter(None, map(lexicon.read_cursor, contexts))
    return [parsed.query for cursor in cursors if (parsed := parse_request(lexicon, cursor))]


def simulate_log(
    sampler: Sampler,
    writer: Writer,
    queries: Sequence[Query],
    random: np.random.Generator,
    population: int = POPULATION,
) -> schema.Log:
    """The log that a server would keep of a population of like-minded writers."""
    rows = []
    for index, query in enumerate(queries):
        bar = sampler.draw(query, DEFAULT_SLOTS, DEFAULT_WORDS, random)
        if bar.phrases:
            phrase, words = writer.respond(query, bar.visible, random)
            rows.append(log_row(sampler, query, bar, index % population, phrase, words))
    return schema.from_rows(with_ids(rows))


def log_row(
    sampler: Sampler, query: Query, bar: Bar, writer: int, phrase: int, words_accepted: int
) -> dict[str, object]:
    return bar.to_fields(sampler.lexicon, query) | {
        "cohort": f"simulated-{writer}",
        "policy_version": sampler.version,
        "model_version": sampler.lexicon.model.version,
        "phrase": phrase,
        "words_accepted": words_accepted,
    }


def with_ids(rows: Iterable[dict[str, object]]) -> Iterator[dict[str, object]]:
    """Date the rows. Each id is a hash of the log so far, so that a seed repeats them too."""
    so_far, today = hashlib.blake2b(digest_size=12), int(time.time() // 86400) * schema.DAY_MS
    for row in rows:
        so_far.update(repr((row["phrases"], row["cohort"], row["words_accepted"])).encode())
        yield row | {"id": so_far.hexdigest(), "issued_ms": today}


def true_reward(
    sampler: Sampler, writer: Writer, queries: Sequence[Query], random: np.random.Generator
) -> float:
    """Expected words accepted per bar. Bars are drawn; the writer's answer is averaged exactly."""
    bars = ((query, sampler.draw(query, DEFAULT_SLOTS, DEFAULT_WORDS, random)) for query in queries)
    return float(np.mean([writer.chances(query, bar.visible).sum() for query, bar in bars]))
