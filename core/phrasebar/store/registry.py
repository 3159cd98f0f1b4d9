"""Which policies exist and which is live: one JSON document, replaced by compare-and-set."""

import hashlib
import json
import time
from collections.abc import Callable
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phrasebar.errors import ConflictError, PolicyError
from phrasebar.policy.policy import REFERENCE, Policy
from phrasebar.store.connection import Store

KEY = "phrasebar:registry"
_SWAP = """
if (redis.call('HGET', KEYS[1], 'digest') or '') ~= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'digest', ARGV[2], 'document', ARGV[3]) return 1
"""


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Record(_Frozen):
    version: str
    # Checked only when used, so that one bad policy leaves the others readable.
    policy: dict[str, Any]
    parent: str | None = None
    published_at: float | None = None
    evidence: dict[str, Any] = {}


class Canary(_Frozen):
    version: str
    share: float = Field(gt=0, lt=1)
    since: float

    def includes(self, writer: str) -> bool:
        """A fixed random choice of writers, made anew for each canary."""
        digest = hashlib.blake2b(f"{self.since} {writer}".encode(), digest_size=4).digest()
        return bool(writer) and int.from_bytes(digest) < self.share * 2**32


class Registry(_Frozen):
    format: Literal[1] = 1
    live: str = REFERENCE.version
    canary: Canary | None = None
    paused: bool = False  # the trainer may not publish
    records: tuple[Record, ...] = (Record(version=REFERENCE.version, policy=REFERENCE.to_dict()),)

    @classmethod
    def parse(cls, document: bytes) -> Self:
        try:
            return cls.model_validate_json(document)
        except ValidationError as error:
            raise PolicyError("the policy registry is damaged, or from a later release") from error

    def record(self, version: str) -> Record:
        """The latest record of the one version that begins so."""
        found = {r.version: r for r in self.records if r.version.startswith(version)}
        if len(found) != 1:
            raise PolicyError(f"{len(found)} policies have version {version}: see `policy list`")
        return found.popitem()[1]

    def policy(self, version: str) -> Policy:
        record = self.record(version)
        policy = Policy.parse(json.dumps(record.policy))
        if policy.version != record.version:
            raise PolicyError(f"policy {record.version} was changed after it was published")
        return policy

    def publishing(
        self, policy: Policy, evidence: dict[str, Any], canary_share: float | None = None
    ) -> Self:
        if policy.version == self.live:
            return self._with(canary=None)
        record = Record(
            version=policy.version,
            policy=policy.to_dict(),
            parent=self.live,
            published_at=time.time(),
            evidence=evidence,
        )
        added = self._with(records=(*self.records, record), canary=None)
        if canary_share:
            canary = Canary(version=policy.version, share=canary_share, since=time.time())
            return added._with(canary=canary)
        return added._with(live=policy.version)

    def ending_canary(self, promote: bool) -> Self:
        if not self.canary:
            raise PolicyError("no canary is running")
        return self._with(live=self.canary.version if promote else self.live, canary=None)

    def rolling_back(self, version: str | None = None) -> Self:
        """Return to `version`, or undo the last step. Pauses, so the trainer cannot redo it."""
        target = version or (self.live if self.canary else self.record(self.live).parent)
        if target is None:
            raise PolicyError("nothing to roll back to: the live policy is the first")
        return self._with(live=self.policy(target).version, canary=None, paused=True)

    def remembering(self, earlier: "Registry") -> Self:
        """Take back the records that a wipe lost."""
        newer = [record for record in self.records if record not in earlier.records]
        return self._with(records=(*earlier.records, *newer))

    def resuming(self) -> Self:
        return self._with(paused=False)

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


def read_digest(store: Store) -> bytes | None:
    """A cheap way to notice a change. None where Redis holds no registry."""
    with store.primary(KEY) as redis:
        return redis.hget(KEY, "digest")  # type: ignore[return-value]


def read_registry(store: Store) -> Registry:
    return _read(store)[1]


def update_registry(store: Store, change: Callable[[Registry], Registry]) -> Registry:
    """Apply `change` atomically. It is called again if another writer gets in between."""
    for _ in range(10):
        digest, current = _read(store)
        changed = change(current)
        if _swap(store, digest, changed):
            return changed
    raise ConflictError("the policy registry keeps changing: try again")


def restore_registry(store: Store, registry: Registry) -> bool:
    """Write a saved registry, unless Redis holds one."""
    return _swap(store, b"", registry)


def _read(store: Store) -> tuple[bytes, Registry]:
    with store.primary(KEY) as redis:
        fields: Any = redis.hmget(KEY, ["digest", "document"])
    digest, document = fields
    return digest or b"", Registry.parse(document) if document else Registry()


def _swap(store: Store, expected: bytes, registry: Registry) -> bool:
    document = registry.model_dump_json().encode()
    return bool(store.write(_SWAP, KEY, [expected, hashlib.sha256(document).hexdigest(), document]))
