"""The registry in Redis: one JSON document, replaced by compare-and-set."""

import contextlib
import hashlib
import time
from collections.abc import Callable, Sequence
from typing import Any

from phrasebar.errors import ConflictError, StoreError
from phrasebar.store.connection import Store
from phrasebar.store.registry import Registry

_RETRY_SECONDS = 600
_SWAP = """
if (redis.call('HGET', KEYS[1], 'digest') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'digest', ARGV[2], 'document', ARGV[3], 'unconfirmed', ARGV[4]) return 1
"""
_CONFIRM = "redis.call('HDEL', KEYS[1], 'unconfirmed') return 1"


def read_digest(store: Store) -> bytes | None:
    """A cheap way to notice a change. None where Redis holds no registry."""
    return read_digests([store])[0]


def read_digests(stores: Sequence[Store]) -> list[bytes | None]:
    """For several models of one Redis, in one round trip to each primary."""
    keys, digests = list(map(_key, stores)), dict[str, bytes | None]()
    for group in stores[0].by_primary(keys):
        with stores[0].primary(group[0]) as redis, redis.pipeline(transaction=False) as pipeline:
            for key in group:
                pipeline.hget(key, "digest")
            digests.update(zip(group, pipeline.execute(), strict=True))
    return [digests[key] for key in keys]


def read_registry(store: Store) -> Registry:
    return _read(store)[1]


def update_registry(
    store: Store, change: Callable[[Registry], Registry], command: str = ""
) -> Registry:
    """Apply `change` atomically. It is called again if another writer gets in between.

    A write can take effect and still fail, on a stalled replica or a lost reply. So a named
    `command` stays on record until it has succeeded, and its retry changes nothing further.
    """
    for _ in range(10):
        digest, current, unconfirmed = _read(store)
        is_retry = bool(command) and unconfirmed == command
        changed = current if is_retry else change(current)
        if changed == current and not is_retry:
            return current
        if _swap(store, digest, changed, command):
            if command:
                with contextlib.suppress(StoreError):  # the change itself is safe
                    store.write(_CONFIRM, _key(store), [])
            return changed
    raise ConflictError("the policy registry keeps changing: try again")


def restore_registry(store: Store, registry: Registry) -> bool:
    """Write a saved registry, unless Redis holds one."""
    return _swap(store, b"", registry, "")


def _key(store: Store) -> str:
    return store.key("registry")


def _read(store: Store) -> tuple[bytes, Registry, str]:
    with store.primary(key := _key(store)) as redis:
        fields: Any = redis.hmget(key, ["digest", "document", "unconfirmed"])
    digest, document, unconfirmed = fields
    when, _, command = (unconfirmed or b"0").decode().partition(" ")
    is_recent = time.time() - float(when) < _RETRY_SECONDS
    return digest or b"", Registry.parse(document) if document else Registry(), command * is_recent


def _swap(store: Store, expected: bytes, registry: Registry, command: str) -> bool:
    document = registry.model_dump_json().encode()
    digest = hashlib.sha256(document).hexdigest()
    fields = [expected, digest, document, f"{time.time()} {command}"]
    return bool(store.write(_SWAP, _key(store), fields))
