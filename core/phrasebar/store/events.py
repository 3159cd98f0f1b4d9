"""The streams that carry events from servers to the archive."""

import random
import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from redis.exceptions import ResponseError

from phrasebar.store.connection import Store

EVENT_FORMAT = 2
RECENT_SECONDS = 600
_FIELD = b"event"
_OWNER = "phrasebar:archive"
_REWRITE_SECONDS = 120
_APPEND = (
    "for _, event in ipairs(ARGV) do redis.call('XADD', KEYS[1], '*', 'event', event) end return 1"
)
_DETACH = """
if redis.call('EXISTS', KEYS[2]) == 1 then return 0 end
if redis.call('EXISTS', KEYS[1]) == 1 then redis.call('RENAME', KEYS[1], KEYS[2]) end
return 1
"""
# A full Redis must still be drained.
_CLAIM = "#!lua flags=allow-oom\nreturn redis.call('SET', KEYS[1], ARGV[1])"


class Entry(NamedTuple):
    id: bytes
    event: bytes  # a serialised phrasebar.v1.Event, unless something else wrote it


def streams(store: Store) -> list[str]:
    return [store.key(f"events:{{{shard}}}") for shard in range(store.shards)]


def detached(stream: str) -> str:
    return f"{stream}:draining"


def append(store: Store, events: Sequence[bytes]) -> None:
    """Add events. Streams have no maximum length, which would drop events unread."""
    store.write(_APPEND, random.choice(streams(store)), list(events))


def detach(store: Store, stream: str) -> bool:
    """Move a stream aside to be drained, unless an earlier one is still there.

    Redis keeps a deleted entry's bytes for as long as a live entry lies next to it. Nothing is
    added to a detached stream, so all of it goes.
    """
    with store.primary(stream) as redis:
        return bool(redis.eval(_DETACH, 2, stream, detached(stream)))


def read(store: Store, stream: str, after: bytes | None, count: int) -> list[Entry]:
    with store.primary(stream) as redis:
        entries: Any = redis.xrange(stream, b"(" + after if after else "-", "+", count)
    return [Entry(id_, fields.get(_FIELD) or repr(fields).encode()) for id_, fields in entries]


def delete(store: Store, stream: str, ids: Sequence[bytes]) -> None:
    """By id, not by range: after a failover a range could hold events that nobody has read."""
    with store.primary(stream) as redis:
        for start in range(0, len(ids), 5000):
            redis.xdel(stream, *ids[start : start + 5000])
        if not redis.xlen(stream):
            redis.delete(stream)


def backlog(store: Store) -> int:
    """The number of events not yet archived."""
    total = 0
    for stream in streams(store):
        with store.primary(stream) as redis:
            total += redis.xlen(stream) + redis.xlen(detached(stream))
    return total


def note_recent(store: Store, issued: Mapping[str, float]) -> None:
    """Remember for a while when tickets were issued, which the archive does not."""
    oldest = time.time() - RECENT_SECONDS
    with store.primary(key := store.key("recent")) as redis:
        redis.zremrangebyscore(key, "-inf", oldest)
        if recent := {ticket: when for ticket, when in issued.items() if when > oldest}:
            pipeline = redis.pipeline(transaction=False)
            pipeline.zadd(key, recent)
            pipeline.expire(key, RECENT_SECONDS)
            pipeline.execute(raise_on_error=False)  # in a full Redis they just settle early


def issued_since(store: Store, when: float) -> list[str]:
    """The ids of archived tickets that are younger than this, and than RECENT_SECONDS."""
    with store.primary(key := store.key("recent")) as redis:
        tickets: Any = redis.zrange(key, when, "+inf", byscore=True)
    return [ticket.decode() for ticket in tickets]


def read_owner(store: Store) -> str:
    """The one archive that every model's events go to, as its id, a space and its path."""
    with store.primary(_OWNER) as redis:
        owner: Any = redis.get(_OWNER)
    return str(owner.decode()) if owner else ""


def write_owner(store: Store, owner: str) -> None:
    with store.primary(_OWNER) as redis:
        redis.eval(_CLAIM, 1, _OWNER, owner.encode(errors="replace"))


def rewrite_append_only_files(store: Store) -> bool:
    """Rid the primaries' files of deleted events. Return False if Redis does not allow it."""
    for stream, *_ in store.by_primary(streams(store)):
        with store.primary(stream) as redis:
            try:
                if _await_rewrite(redis)["aof_enabled"]:
                    redis.bgrewriteaof()
                    if _await_rewrite(redis)["aof_last_bgrewrite_status"] != "ok":
                        return False
            except ResponseError:
                return False
    return True


def _await_rewrite(redis: Any) -> Any:
    give_up = time.monotonic() + _REWRITE_SECONDS
    while time.monotonic() < give_up:
        state = redis.info("persistence")
        if not (state["aof_rewrite_in_progress"] or state["aof_rewrite_scheduled"]):
            return state
        time.sleep(0.05)
    raise TimeoutError("its append-only file is still being rewritten")
