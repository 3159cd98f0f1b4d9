"""A log: one row per shown bar, with its ticket's fields and its outcome."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.errors import LogError
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS

FORMAT = 2
DAY_MS = 86_400_000
FORMAT_KEY = b"phrasebar.log.format"

TICKET_COLUMNS = {
    "id": pa.string(),
    "issued_ms": pa.int64(),  # midnight of its day, in UTC
    "cohort": pa.string(),
    "erasure_tag": pa.string(),
    "rollout_ms": pa.int64(),
    "policy_version": pa.string(),
    "model_version": pa.string(),
    "context": pa.string(),
    "prefix": pa.string(),
    "corrects": pa.bool_(),
    "punctuates": pa.bool_(),
    "kept": pa.string(),
    "blocked": pa.string(),
    "passed_over": pa.string(),
    "used": pa.string(),
    "personal": pa.uint32(),
    "phrases": pa.list_(pa.string()),
    "log_propensities": pa.list_(pa.float64()),
    "shown": pa.list_(pa.uint32()),
    "timing_probability": pa.float64(),
    "timing_exploration": pa.float64(),
    "explored_phrase": pa.uint32(),
    "after_accepting": pa.bool_(),
}
OUTCOME_COLUMNS = {
    "phrase": pa.uint32(),
    "words_accepted": pa.uint32(),
    "revision": pa.uint32(),
    "episode_keystrokes": pa.uint32(),
    "episode_words_shown": pa.uint32(),
    "episode_characters": pa.uint32(),
}
SCHEMA = pa.schema(TICKET_COLUMNS | OUTCOME_COLUMNS, metadata={FORMAT_KEY: str(FORMAT)})

# Rows from `log import`. Only each phrase's total propensity is known; it is spread over the words.
IMPORTED = "imported"

Log: TypeAlias = pa.Table


def from_rows(rows: Iterable[Mapping[str, Any]]) -> Log:
    return pa.Table.from_pylist(list(rows), SCHEMA)


def upgraded(log: Log) -> Log:
    """From format 1, with nothing lost: each writer is a cohort, and exact times stay."""
    if "writer" not in log.column_names:
        return log
    added = {
        "cohort": log["writer"],
        "erasure_tag": pa.repeat("", len(log)),
        "rollout_ms": log["issued_ms"],
    }
    return pa.table([added[n] if n in added else log[n] for n in SCHEMA.names], schema=SCHEMA)


def has_bar_shape(phrases: Sequence[str], log_propensities: Sequence[float]) -> bool:
    """The sizes that the kernels rely on."""
    text = " ".join(phrases)
    words = text.split()
    return (
        len(phrases) <= MAX_SLOTS
        and words == text.split(" ")
        and len(words) == len(log_propensities)
        and all(phrase.count(" ") < MAX_WORDS for phrase in phrases)
    )


def check_shape(log: Log) -> None:
    columns = ("phrases", "log_propensities", "shown", "phrase", "words_accepted")
    if any(log[name].null_count for name in (*columns, *Query._fields, "cohort")):
        raise LogError("the log has rows with empty columns")
    for phrases, propensities, shown, phrase, accepted in (
        row.values() for row in rows(log, columns)
    ):
        if not (
            has_bar_shape(phrases, propensities)
            and phrase < len(shown) == len(phrases)
            and accepted <= min(shown[phrase], len(phrases[phrase].split()))
        ):
            raise LogError("the log has a row that is not a bar with its outcome")


def rows(log: Log, columns: Iterable[str]) -> Iterator[dict[str, Any]]:
    for batch in log.select(list(columns)).to_batches(4096):
        yield from batch.to_pylist()


def column(log: Log, name: str) -> Array:
    """A column as an array. Lists are joined end to end."""
    values = log[name]
    return np.asarray(pc.list_flatten(values) if pa.types.is_list(values.type) else values)


def is_imported(log: Log) -> bool:
    return bool(pc.any(pc.equal(log["policy_version"], IMPORTED)).as_py())


def cohorts(log: Log) -> Array:
    """A number for each row's cohort. Rows without one share a number."""
    return np.asarray(log["cohort"].combine_chunks().dictionary_encode().indices)
