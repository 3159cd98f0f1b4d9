"""A log: one row per shown bar, with its ticket's fields and its outcome."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phrasebar.compiled import Array
from phrasebar.errors import LogError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.query import Query
from phrasebar.policy.shape import MAX_SLOTS, MAX_WORDS

FORMAT = 2
DAY_MS = 86_400_000
FORMAT_KEY = b"phrasebar.log.format"
# Rows from `log import`. Only each phrase's total propensity is known; it is spread over the words.
IMPORTED = "imported"

type Log = pa.Table


class _Column:
    def __init__(self, arrow_type: pa.DataType, default: object = None) -> None:
        self.type, self.default = arrow_type, default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, columns: Columns, owner: type) -> Array:
        values = columns.log[self._name]
        array = np.asarray(pc.list_flatten(values) if pa.types.is_list(self.type) else values)
        vars(columns)[self._name] = array  # found there from now on
        return array


class Columns:
    """A log's columns as arrays, with lists joined end to end. event.proto describes each."""

    id = _Column(pa.string())
    issued_ms = _Column(pa.int64(), 0)  # midnight of its day, in UTC
    cohort = _Column(pa.string(), "")
    erasure_tag = _Column(pa.string(), "")
    rollout_ms = _Column(pa.int64(), 0)
    policy_version = _Column(pa.string())
    model_version = _Column(pa.string())
    context = _Column(pa.string())
    prefix = _Column(pa.string())
    corrects = _Column(pa.bool_())
    punctuates = _Column(pa.bool_())
    kept = _Column(pa.string())
    blocked = _Column(pa.string())
    passed_over = _Column(pa.string())
    used = _Column(pa.string())
    personal = _Column(pa.uint32())
    capitalised = _Column(pa.bool_(), False)
    advice = _Column(pa.string(), "")
    phrases = _Column(pa.list_(pa.string()))
    log_propensities = _Column(pa.list_(pa.float64()))
    shown = _Column(pa.list_(pa.uint32()))
    max_words = _Column(pa.uint32(), 0)
    stop_below = _Column(pa.float64(), 0.0)
    timing_probability = _Column(pa.float64())
    timing_exploration = _Column(pa.float64())
    explored_phrase = _Column(pa.uint32())
    after_accepting = _Column(pa.bool_())
    phrase = _Column(pa.uint32(), 0)
    words_accepted = _Column(pa.uint32(), 0)
    revision = _Column(pa.uint32(), 0)
    episode_keystrokes = _Column(pa.uint32())
    episode_words_shown = _Column(pa.uint32())
    episode_characters = _Column(pa.uint32())

    def __init__(self, log: Log) -> None:
        self.log = log


_COLUMNS = {name: value for name, value in vars(Columns).items() if isinstance(value, _Column)}
_DEFAULTS = {name: column.default for name, column in _COLUMNS.items()}
SCHEMA = pa.schema({n: c.type for n, c in _COLUMNS.items()}, metadata={FORMAT_KEY: str(FORMAT)})


class LoggedBar(NamedTuple):
    query: Query
    phrases: list[list[int]]
    shown: list[int]
    after_accepting: bool


def from_rows(rows: Iterable[Mapping[str, Any]]) -> Log:
    rows = list(rows)
    return pa.table(
        {n: [row.get(n, blank) for row in rows] for n, blank in _DEFAULTS.items()}, SCHEMA
    )


def queries(log: Log) -> Iterator[Query]:
    return map(Query.from_fields, _rows(log, Query._fields))


def bars(log: Log, lexicon: Lexicon) -> Iterator[LoggedBar]:
    for row in _rows(log, (*Query._fields, *LoggedBar._fields[1:])):
        phrases = [lexicon.encode(phrase.split()) for phrase in row["phrases"]]
        query, after_accepting = Query.from_fields(row), bool(row["after_accepting"])
        yield LoggedBar(query, phrases, row["shown"], after_accepting)


def upgraded(log: Log) -> Log:
    """From format 1, with nothing lost: each writer is a cohort, and exact times stay."""
    if "writer" not in log.column_names:
        return log
    log = log.rename_columns({"writer": "cohort"}).append_column("rollout_ms", log["issued_ms"])
    for name in set(SCHEMA.names).difference(log.column_names):
        log = log.append_column(name, pa.repeat(_DEFAULTS[name], len(log)))
    return log.select(SCHEMA.names).cast(SCHEMA)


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
    for phrases, propensities, shown, phrase, accepted in map(dict.values, _rows(log, columns)):
        if not (
            has_bar_shape(phrases, propensities)
            and phrase < len(shown) == len(phrases)
            and accepted <= min(shown[phrase], len(phrases[phrase].split()))
        ):
            raise LogError("the log has a row that is not a bar with its outcome")


def _rows(log: Log, columns: Sequence[str]) -> Iterator[dict[str, Any]]:
    for batch in log.select(columns).to_batches(4096):
        yield from batch.to_pylist()
