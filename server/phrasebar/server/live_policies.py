"""Following the registries. Tables are built on another thread, and a swap is one assignment."""

import asyncio
import contextlib
import itertools
import logging
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

from phrasebar.errors import PolicyError, StoreError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.server.metrics import Metrics, ModelMetrics
from phrasebar.store import events, models, registry, registry_io, status
from phrasebar.store.connection import Store

# Polling needs no second path for a lost notification, and costs one short reply.
POLL_SECONDS = 0.2
STATUS_SECONDS = 2.0  # for a round of the models,
_LEAST_TURN_SECONDS = 0.5  # unless there are many

log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    live: Sampler
    trial: tuple[registry.Canary, Sampler] | None = None
    rollout_ms: int = 0
    baseline: tuple[frozenset[str], Sampler] | None = None  # with its cohorts

    @classmethod
    def of(
        cls, state: registry.Registry, live: Sampler, sampler: Callable[[str], Sampler]
    ) -> Snapshot:
        """`sampler` gives that of a version."""
        canary, cohorts = state.canary, state.baseline.cohorts
        trial = (canary, sampler(canary.version)) if canary else None
        is_held_back = cohorts and state.baseline.since_ms
        baseline = (cohorts, sampler(state.baseline.version)) if is_held_back else None
        return cls(live, trial, state.rollout_ms, baseline)

    @property
    def roles(self) -> dict[str, Sampler]:
        others = {"canary": self.trial, "baseline": self.baseline}
        return {"live": self.live} | {role: pair[1] for role, pair in others.items() if pair}

    def sampler_for(self, cohort: str, writer_hash: str) -> Sampler:
        if self.baseline and cohort in self.baseline[0]:
            return self.baseline[1]
        in_canary = self.trial and self.trial[0].includes(cohort, writer_hash)
        return self.trial[1] if self.trial and in_canary else self.live


class Policies:
    """Holds one model's last good snapshot, whatever happens to Redis."""

    def __init__(self, lexicon: Lexicon, store: Store, metrics: ModelMetrics) -> None:
        self._lexicon, self.store, self._metrics = lexicon, store, metrics
        self._digest: bytes | None = None
        self._install(Snapshot(Sampler(lexicon, DEFAULT)))

    async def update(self, digest: bytes | None) -> None:
        # A registry that has vanished was wiped, which is no reason to forget what was learned.
        if digest and digest != self._digest:
            await self._swap()
            self._digest = digest
        self._metrics.synced = True

    async def _swap(self) -> None:
        model = {"model": self.store.model}
        try:
            snapshot = await asyncio.to_thread(self._prepare)
        except PolicyError as error:
            log.error("refused a policy", extra=model | {"cause": str(error)})
            self._metrics.refused = True
            return
        self._metrics.refused = False
        if (snapshot.live, snapshot.rollout_ms) != (self.snapshot.live, self.snapshot.rollout_ms):
            self._install(snapshot)
            self._metrics.swaps += 1
            log.info("swapped policies", extra=model | {"live": snapshot.live.version})

    def _prepare(self) -> Snapshot:
        state = registry_io.read_registry(self.store)
        self._metrics.paused = state.paused
        samplers = {sampler.version: sampler for sampler in self.snapshot.roles.values()}

        def sampler(version: str) -> Sampler:
            policy = state.policy(version)
            if version not in samplers:
                # On a busy machine, an unbroken pass would take a core from requests.
                samplers[version] = Sampler(self._lexicon, policy, rest=lambda: time.sleep(0.001))
            return samplers[version]

        # A registry in which nobody has chosen a live policy may have been begun after a wipe.
        is_chosen = state.live_ms or state.live != DEFAULT.version
        return Snapshot.of(state, sampler(state.live) if is_chosen else self.snapshot.live, sampler)

    def _install(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._metrics.roles = {role: sampler.version for role, sampler in snapshot.roles.items()}
        for version in self._metrics.roles.values():
            self._metrics.track(version)


class Follower:
    """All that a process does with Redis by itself. One poll asks after every model."""

    def __init__(self, policies: Sequence[Policies], metrics: Metrics) -> None:
        self._policies, self._metrics = policies, metrics
        self._stores = [each.store for each in policies]
        self._has_warned = False

    async def begin(self) -> None:
        await self._poll()
        if self._metrics.redis_up:
            with contextlib.suppress(StoreError):
                await asyncio.to_thread(models.enter, self._stores[0], self._metrics.models)

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self._poll()

    async def exchange_status(self) -> None:
        """Export each model's backlog and jobs in turn, and send this server's counts to Redis."""
        for store in itertools.cycle(self._stores):
            metrics = self._metrics.models[store.model]
            counts = metrics.unsent.copy()
            metrics.unsent.clear()
            with contextlib.suppress(StoreError):  # a poll reports it; Prometheus has the counts
                metrics.backlog = await asyncio.to_thread(events.backlog, store)
                metrics.jobs = await asyncio.to_thread(status.read_jobs, store)
                await asyncio.to_thread(models.enter, store, self._metrics.models)
                if counts:
                    await asyncio.to_thread(status.add_tallies, store, counts)
            await asyncio.sleep(max(STATUS_SECONDS / len(self._stores), _LEAST_TURN_SECONDS))

    async def _poll(self) -> None:
        try:
            digests = await asyncio.to_thread(registry_io.read_digests, self._stores)
            for policies, digest in zip(self._policies, digests, strict=True):
                await policies.update(digest)
        except StoreError as error:
            if not self._has_warned:
                log.warning(
                    "Redis is away; serving the last good policy", extra={"cause": str(error)}
                )
            self._metrics.redis_up, self._has_warned = False, True
        else:
            self._metrics.redis_up, self._has_warned = True, False
