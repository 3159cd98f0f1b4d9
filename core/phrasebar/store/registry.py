"""Which policies exist and which is live, and each change that can be made to that."""

import functools
import hashlib
import json
import time
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from phrasebar.errors import PolicyError
from phrasebar.policy.policy import Policy
from phrasebar.policy.presets import DEFAULT
from phrasebar.store.pseudonyms import COHORTS

# A canary reaches into at least this share of the cohorts, or it could never be judged.
LEAST_COHORT_SHARE = 1 / 8
BASELINE_SHARE = 0.05
KEPT_WITH_WORDS = 10  # old records that have word weights, which are large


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

    @property
    def is_trained(self) -> bool:
        return str(self.evidence.get("source")).startswith("train")


class Canary(_Frozen):
    version: str
    share: float = Field(gt=0, lt=1)
    since: float
    salt: int = 0  # so that each canary makes its own choice of writers
    looks: int = 0  # how often it has been tested,
    bars_at_last_look: int = 0  # and on how much
    by_trainer: bool = True
    follows_promotion: bool = False  # in the same run, so a rollback undoes both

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


class Baseline(_Frozen):
    """The last policy chosen by hand, on which some cohorts stay so that training can be judged."""

    version: str = DEFAULT.version
    share: float = Field(default=BASELINE_SHARE, ge=0, le=0.5)
    salt: int = 0  # so that no cohort stays behind for ever
    since_ms: int = 0  # when the others were first given something else; 0 until then

    @property
    def cohorts(self) -> frozenset[str]:
        return _chosen_cohorts(self.salt, round(self.share * COHORTS))


@functools.lru_cache(maxsize=8)
def _chosen_cohorts(salt: int, count: int) -> frozenset[str]:
    names = (f"{number:02x}" for number in range(COHORTS))
    return frozenset(
        sorted(names, key=lambda n: hashlib.sha256(f"{salt} {n}".encode()).digest())[:count]
    )


class Registry(_Frozen):
    format: Literal[1] = 1
    live: str = DEFAULT.version
    canary: Canary | None = None
    baseline: Baseline = Baseline()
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
        stated = stored.model_fields_set
        stored = stored if "history" in stated else stored._with_implied_history()
        return stored if "baseline" in stated else stored._with_implied_baseline()

    def _with_implied_baseline(self) -> Self:
        """The last policy on the way to the live one that was not the trainer's."""
        lineage = [
            record for record in self.records if record.version in (*self.history, self.live)
        ]
        by_hand = [record for record in lineage if not record.is_trained]
        version = by_hand[-1].version if by_hand else self.live
        differs = version != self.live or bool(self.canary)
        baseline, canary = (
            Baseline(version=version, since_ms=self.rollout_ms * differs),
            self.canary,
        )
        if canary:  # a registry that lacks a baseline does not say whose canary it is, either
            own = [record.is_trained for record in self.records if record.version == canary.version]
            canary = canary.model_copy(update={"by_trainer": any(own[-1:])})
        return self._with(baseline=baseline, canary=canary)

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
        self,
        policy: Policy,
        evidence: dict[str, Any],
        canary_share: float | None = None,
        by_trainer: bool = False,
        follows_promotion: bool = False,
    ) -> Self:
        """A policy that is not the trainer's becomes the baseline too, once it is live."""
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
            return added._switching(policy.version)._comparing(restart=not by_trainer)._pruned()
        canary = Canary(
            version=policy.version,
            share=canary_share,
            since=now / 1000,
            salt=len(self.records),
            by_trainer=by_trainer,
            follows_promotion=follows_promotion,
        )
        return added._with(canary=canary, rollout_ms=now)._comparing(restart=False)._pruned()

    def promoting(self) -> Self:
        canary = self._running_canary()
        return self._switching(canary.version)._comparing(restart=not canary.by_trainer)

    def holding_back(self, share: float) -> Self:
        """Other cohorts on the baseline make another comparison."""
        if share == self.baseline.share:
            return self
        baseline = self.baseline.model_copy(update={"share": share, "since_ms": 0})
        return self._with(baseline=baseline, rollout_ms=self._now_ms())._comparing(restart=False)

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
        if self.canary and not version and not self.canary.follows_promotion:
            return self.ending_canary(as_worse=True)._with(paused=True)
        if not (version or self.history):
            raise PolicyError("nothing to roll back to: the live policy is the first")
        target = self.policy(version or self.history[-1]).version
        back = self._switching(target)._noting_withdrawal()._with(paused=True)
        earlier = [index for index, passed in enumerate(self.history) if passed == target]
        if earlier and target != self.live:
            back = back._with(history=self.history[: earlier[-1]])
        # Nobody stays on a policy that has been taken back.
        is_gone = self.live == self.baseline.version or self.baseline.version not in back.history
        return back._comparing(restart=is_gone)

    def has_lost(self, saved: Self) -> bool:
        """Whether it lacks a record of an earlier state, other than by pruning."""
        is_pruned = sum("words" in record.policy for record in self.records) >= KEPT_WITH_WORDS
        missing = (record for record in saved.records if record not in self.records)
        return any(not (is_pruned and "words" in record.policy) for record in missing)

    def remembering(self, saved: Self) -> Self:
        """Take back what a wipe lost. Of the two choices of live policy, the later stands."""
        newer = [record for record in self.records if record not in saved.records]
        merged = saved._with(
            records=(*saved.records, *newer),
            paused=saved.paused or self.paused,
            rollout_ms=max(saved.rollout_ms, self.rollout_ms),
        )
        if self.live_ms > saved.live_ms:
            merged = merged._switching(self.live)._comparing(
                restart=self.live == self.baseline.version
            )
        if (
            self.canary
            and self.rollout_ms > saved.rollout_ms
            and self.canary.version != merged.live
        ):
            since = merged._now_ms()  # the policy beside it may be another now
            canary = self.canary.model_copy(update={"since": since / 1000})
            merged = merged._with(canary=canary, rollout_ms=since)._comparing(restart=False)
        return merged._pruned()

    def resuming(self) -> Self:
        return self._with(paused=False)

    def _switching(self, version: str) -> Self:
        history, now = self.history + (self.live,) * (version != self.live), self._now_ms()
        return self._with(live=version, canary=None, history=history, live_ms=now, rollout_ms=now)

    def _comparing(self, restart: bool) -> Self:
        baseline = self.baseline
        if restart:
            baseline = Baseline(version=self.live, share=baseline.share, salt=len(self.history))
        if not baseline.since_ms and (self.canary or self.live != baseline.version):
            baseline = baseline.model_copy(update={"since_ms": self.rollout_ms})
        return self._with(baseline=baseline)

    def _pruned(self) -> Self:
        """Forget old policies with word weights, or nightly runs would add megabytes a month."""
        needed = {self.live, self.baseline.version, *self.history[-KEPT_WITH_WORDS // 2 :]}
        large = [record.version for record in self.records if "words" in record.policy]
        gone = set(large).difference(large[-KEPT_WITH_WORDS:], needed)
        records = tuple(record for record in self.records if record.version not in gone)
        return self._with(records=records, history=tuple(v for v in self.history if v not in gone))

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
