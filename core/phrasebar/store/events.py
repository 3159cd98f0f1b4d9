"""The streams that carry events from servers to the archive."""

import random
from collections.abc import Sequence
from typing import Any, NamedTuple

from phrasebar.store.connection import Store

EVENT_FORMAT = 1
_FIELD = b"event"
_APPEND = (
    "for _, event in ipairs(ARGV) do redis.call('XADD', KEYS[1], '*', 'event', event) end return 1"
)


class Entry(NamedTuple):
    id: bytes
    event: bytes  # a serialised phrasebar.v1.Event, unless something else wrote it


def streams(store: Store) -> list[str]:
    return [f"phrasebar:events:{{{shard}}}" for shard in range(store.shards)]


def append(store: Store, events: Sequence[bytes]) -> None:
    """Add events. Streams have no maximum length, which would drop events unread."""
    store.write(_APPEND, random.choice(streams(store)), list(events))


def last_id(store: Store, stream: str) -> bytes | None:
    with store.primary(stream) as redis:
        newest: Any = redis.xrevrange(stream, count=1)
    return newest[0][0] if newest else None


def read(store: Store, stream: str, after: bytes | None, until: bytes, count: int) -> list[Entry]:
    with store.primary(stream) as redis:
        entries: Any = redis.xrange(stream, b"(" + after if after else "-", until, count)
    return [Entry(id_, fields.get(_FIELD) or repr(fields).encode()) for id_, fields in entries]


def delete(store: Store, stream: str, ids: Sequence[bytes]) -> None:
    """By id, not by range: after a failover a range could hold events that nobody has read."""
    with store.primary(stream) as redis:
        for start in range(0, len(ids), 5000):
            redis.xdel(stream, *ids[start : start + 5000])


def backlog(store: Store) -> int:
    """The number of events not yet archived."""
    total = 0
    for stream in streams(store):
        with store.primary(stream) as redis:
            total += redis.xlen(stream)
    return total
