"""Following the registry. Tables are built on another thread, and a swap is one assignment."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from phrasebar.errors import PolicyError, StoreError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.server.metrics import Metrics
from phrasebar.store import events, registry, registry_io, status
from phrasebar.store.connection import Store

# Polling needs no second path for a lost notification, and costs one short reply.
POLL_SECONDS = 0.2
STATUS_SECONDS = 2.0

log = logging.getLogger(__name__)


class Snapshot(NamedTuple):
    live: Sampler
    trial: tuple[registry.Canary, Sampler] | None = None
    rollout_ms: int = 0
    baseline: tuple[frozenset[str], Sampler] | None = None  # with its cohorts

    @classmethod
    def of(
        cls, state: registry.Registry, live: Sampler, sampler: Callable[[str], Sampler]
    ) -> "Snapshot":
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
    """Holds the last good snapshot, whatever happens to Redis."""

    def __init__(self, lexicon: Lexicon, store: Store, metrics: Metrics) -> None:
        self._lexicon, self._store, self._metrics = lexicon, store, metrics
        self._digest: bytes | None = None
        self._reachable = True
        self._install(Snapshot(Sampler(lexicon, DEFAULT)))

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            await self.poll()

    async def poll(self) -> None:
        metrics = self._metrics
        try:
            digest = await asyncio.to_thread(registry_io.read_digest, self._store)
            # A registry that has vanished was wiped, which is no reason to forget what was learned.
            if digest and digest != self._digest:
                await self._swap()
                self._digest = digest
        except StoreError as error:
            if self._reachable:
                log.warning(
                    "Redis is away; serving the last good policy", extra={"cause": str(error)}
                )
            self._reachable = False
        else:
            metrics.synced.set(1)
            self._reachable = True
        metrics.redis_up.set(self._reachable)

    async def _swap(self) -> None:
        try:
            snapshot = await asyncio.to_thread(self._prepare)
        except PolicyError as error:
            log.error("refused a policy", extra={"cause": str(error)})
            self._metrics.refused.set(1)
            return
        self._metrics.refused.set(0)
        if (snapshot.live, snapshot.rollout_ms) != (self.snapshot.live, self.snapshot.rollout_ms):
            self._install(snapshot)
            self._metrics.swaps.inc()
            log.info("swapped policies", extra={"live": snapshot.live.version})

    def _prepare(self) -> Snapshot:
        state = registry_io.read_registry(self._store)
        self._metrics.paused.set(state.paused)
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
        self._metrics.policy.clear()
        for role, sampler in snapshot.roles.items():
            self._metrics.policy.labels(sampler.version, role).set(1)
            self._metrics.track(sampler.version)


async def exchange_status(store: Store, metrics: Metrics) -> None:
    """Export the backlog and the batch jobs' figures, and send this server's counts to Redis."""
    while True:
        counts = metrics.unsent.copy()
        metrics.unsent.clear()
        try:
            metrics.backlog.set(await asyncio.to_thread(events.backlog, store))
            metrics.show_jobs(await asyncio.to_thread(status.read_jobs, store))
            if counts:
                await asyncio.to_thread(status.add_tallies, store, counts)
        except StoreError:
            pass  # Policies.poll reports it, and Prometheus has the counts
        await asyncio.sleep(STATUS_SECONDS)
