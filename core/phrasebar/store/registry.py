"""Which policies exist and which is live, and each change that can be made to that."""

import hashlib
import json
import time
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phrasebar.errors import PolicyError
from phrasebar.policy.policy import Policy
from phrasebar.policy.presets import DEFAULT

# A canary reaches into at least this share of the cohorts, or it could never be judged.
LEAST_COHORT_SHARE = 1 / 8


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Record(_Frozen):
    version: str
    # Checked only when used, so that one bad policy leaves the others readable.
    policy: dict[str, Any]
    reward: str = "words"
    parent: str | None = None
    published_at: float | None = None
    evidence: dict[str, Any] = {}


class Canary(_Frozen):
    version: str
    share: float = Field(gt=0, lt=1)
    since: float
    salt: int = 0  # so that each canary makes its own choice of writers
    looks: int = 0  # how often it has been tested,
    bars_at_last_look: int = 0  # and on how much

    def includes(self, cohort: str, writer_hash: str) -> bool:
        """Whole cohorts; or, for a small share, some of the writers in each of enough cohorts."""
        reach = max(self.share, LEAST_COHORT_SHARE)
        return (
            bool(writer_hash)
            and self._uniform(cohort) < reach
            and (reach == self.share or self._uniform(writer_hash) < self.share / reach)
        )

    def _uniform(self, name: str) -> float:
        digest = hashlib.blake2b(f"{self.version} {self.salt} {name}".encode(), digest_size=4)
        return int.from_bytes(digest.digest()) / 2**32


class Registry(_Frozen):
    format: Literal[1] = 1
    live: str = DEFAULT.version
    canary: Canary | None = None
    paused: bool = False  # the trainer may not publish
    records: tuple[Record, ...] = (
        Record(version=DEFAULT.version, policy=DEFAULT.to_dict(), reward=DEFAULT.reward),
    )
    history: tuple[str, ...] = ()  # the versions that rollbacks return to, last first out
    # Times, which rise with each change whatever the clocks do. Tickets carry `rollout_ms`.
    live_ms: int = 0  # when the live policy was chosen; 0 if nobody has chosen one
    rollout_ms: int = 0  # when it or the canary last changed
    withdrawals_ms: tuple[int, ...] = ()  # when a policy was taken back for being worse

    @classmethod
    def parse(cls, document: bytes) -> Self:
        try:
            stored = cls.model_validate_json(document)
        except ValidationError as error:
            raise PolicyError("the policy registry is damaged, or from a later release") from error
        return stored if "history" in stored.model_fields_set else stored._with_implied_history()

    def _with_implied_history(self) -> Self:
        """A stored registry may lack the history and the times. Its records imply them."""
        history: list[str] = []
        wanted, changed = self.live, 0.0
        for record in reversed(self.records):
            changed = changed or record.published_at or 0
            if record.version == wanted and record.parent:
                history.insert(0, wanted := record.parent)
        when = int(1000 * (self.canary.since if self.canary else changed))
        times = {"live_ms": when, "rollout_ms": when, "withdrawals_ms": (when,) * self.paused}
        return self._with(history=tuple(history), **times)

    def record(self, version: str) -> Record:
        """The latest record of the one version that begins so."""
        found = {r.version: r for r in self.records if r.version.startswith(version)}
        if len(found) != 1:
            raise PolicyError(f"{len(found)} policies have version {version}: see `policy list`")
        return found.popitem()[1]

    def policy(self, version: str) -> Policy:
        record = self.record(version)
        policy = Policy.parse(json.dumps(record.policy | {"reward": record.reward}))
        if policy.version != record.version:
            raise PolicyError(f"policy {record.version} was changed after it was published")
        return policy

    def publishing(
        self, policy: Policy, evidence: dict[str, Any], canary_share: float | None = None
    ) -> Self:
        is_live, now = policy.version == self.live, self._now_ms()
        live = self.record(self.live)
        record = Record(
            version=policy.version,
            policy=policy.to_dict(),
            reward=policy.reward,
            parent=live.parent if is_live else live.version,
            published_at=time.time(),
            evidence=evidence,
        )
        is_new = not is_live or policy.reward != live.reward
        added = self._with(records=(*self.records, record)) if is_new else self
        if is_live or not canary_share:
            return added._switching(policy.version)
        canary = Canary(
            version=policy.version, share=canary_share, since=now / 1000, salt=len(self.records)
        )
        return added._with(canary=canary, rollout_ms=now)

    def promoting(self) -> Self:
        return self._switching(self._running_canary().version)

    def ending_canary(self, as_worse: bool) -> Self:
        self._running_canary()
        ended = self._with(canary=None, rollout_ms=self._now_ms())
        return ended._noting_withdrawal() if as_worse else ended

    def counting_look(self, bars: int) -> Self:
        canary = self._running_canary()
        looked = {"looks": canary.looks + 1, "bars_at_last_look": bars}
        return self._with(canary=canary.model_copy(update=looked))

    def rolling_back(self, version: str | None = None) -> Self:
        """Return to `version`, or undo the last step. Pauses, so the trainer cannot redo it."""
        if self.canary and not version:
            return self.ending_canary(as_worse=True)._with(paused=True)
        if not (version or self.history):
            raise PolicyError("nothing to roll back to: the live policy is the first")
        target = self.policy(version or self.history[-1]).version
        back = self._switching(target)._noting_withdrawal()._with(paused=True)
        earlier = [index for index, passed in enumerate(self.history) if passed == target]
        if earlier and target != self.live:
            return back._with(history=self.history[: earlier[-1]])
        return back

    def remembering(self, saved: Self) -> Self:
        """Take back what a wipe lost. Of the two choices of live policy, the later stands."""
        newer = [record for record in self.records if record not in saved.records]
        merged = saved._with(
            records=(*saved.records, *newer),
            paused=saved.paused or self.paused,
            rollout_ms=max(saved.rollout_ms, self.rollout_ms),
        )
        if self.live_ms > saved.live_ms:
            merged = merged._switching(self.live)
        if (
            self.canary
            and self.rollout_ms > saved.rollout_ms
            and self.canary.version != merged.live
        ):
            since = merged._now_ms()  # the policy beside it may be another now
            canary = self.canary.model_copy(update={"since": since / 1000})
            merged = merged._with(canary=canary, rollout_ms=since)
        return merged

    def resuming(self) -> Self:
        return self._with(paused=False)

    def _switching(self, version: str) -> Self:
        history, now = self.history + (self.live,) * (version != self.live), self._now_ms()
        return self._with(live=version, canary=None, history=history, live_ms=now, rollout_ms=now)

    def _noting_withdrawal(self) -> Self:
        return self._with(withdrawals_ms=(*self.withdrawals_ms, self.rollout_ms))

    def _running_canary(self) -> Canary:
        if not self.canary:
            raise PolicyError("no canary is running")
        return self.canary

    def _now_ms(self) -> int:
        return max(int(1000 * time.time()), self.rollout_ms + 1)

    def _with(self, **changes: object) -> Self:
        return self.model_copy(update=changes)
