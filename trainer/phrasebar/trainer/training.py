"""One run of `phrasebar train`: archive, read, fit, judge, publish and report."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from phrasebar.errors import ConflictError, PhrasebarError, StoreError
from phrasebar.policy.policy import Policy
from phrasebar.policy.query import Lexicon
from phrasebar.store import registry, status
from phrasebar.store.connection import Store
from phrasebar.store.registry import Registry
from phrasebar.trainer import log as logs
from phrasebar.trainer.archive import Archive
from phrasebar.trainer.canary import judge_canary, net_savings
from phrasebar.trainer.gate import Verdict, fit_and_judge
from phrasebar.trainer.fitting import OBJECTIVES
from phrasebar.trainer.reading import MAX_BARS, Window, read_log
from phrasebar.trainer.report import write_report
from phrasebar.trainer.rewards import REWARDS
from phrasebar.trainer.sample import Sample

log = logging.getLogger(__name__)

Learner = Callable[[Sample, Policy], Verdict]


@dataclass(frozen=True)
class Plan:
    objective: str = "default"
    reward: str = "words"
    settle: float = 60.0  # seconds that a ticket is given to reach its last revision
    window_days: float = 30.0
    max_bars: int = MAX_BARS
    canary: float | None = None  # the share of writers that a new policy takes first
    dry_run: bool = False


@dataclass(frozen=True)
class Run:
    decision: str
    reason: str
    live: str  # the version, after the run
    candidate: dict[str, Any] | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    report: str = ""


class Trainer:
    def __init__(
        self, lexicon: Lexicon, store: Store, archive: Archive, plan: Plan, learner: Learner | None = None
    ) -> None:
        """`learner` makes and judges a candidate. By default it refits the weights."""
        self._lexicon, self._store, self._archive, self._plan = lexicon, store, archive, plan
        objective = OBJECTIVES[plan.objective]
        self._job = "train-timing" if learner else "train"
        self._learner = learner or (lambda sample, live: fit_and_judge(sample, live, objective))

    def run(self) -> Run:
        started = time.time()
        with self._archive.lock("train", wait=False):
            try:
                run = self._run(started)
            except PhrasebarError as error:
                if not isinstance(error, StoreError):
                    self._record(Run("failed", str(error), ""), started)
                raise
            self._record(run, started)
            return run

    def _run(self, started: float) -> Run:
        log.info("archived", extra=self._archive.sync(self._store)._asdict())
        state = registry.read_registry(self._store)
        live = state.policy(state.live)
        since = state.canary.since if state.canary else started - self._plan.window_days * 86400
        window = Window(since, started - self._plan.settle)
        favoured = state.canary.version if state.canary else state.live
        table, bars = read_log(self._archive.path, window, self._plan.max_bars, favoured)
        log.info("read the archive", extra={"bars": bars, "sampled": len(table)})
        sample = Sample(self._lexicon, table, REWARDS[self._plan.reward], live.timing)

        verdict = None
        if state.canary:
            run = self._judge_canary(sample, state, state.canary)
        elif not bars:
            run = Run("nothing_to_do", "no settled bars in the window", state.live)
        elif state.paused and not self._plan.dry_run:
            run = Run("paused", "publishing is paused since a rollback: see `policy resume`", state.live)
        else:
            verdict = self._learner(sample, live)
            run = self._act(verdict, state, self._evidence(verdict, table, bars))
        report = write_report(self._archive.reports, self._lexicon, run.decision, run.reason, live, verdict)
        return dataclasses.replace(run, report=str(report))

    def _evidence(self, verdict: Verdict, table: logs.Log, bars: int) -> dict[str, Any]:
        issued, gain = logs.column(table, "issued_ms") / 1000, verdict.gain
        figures = {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high} if gain else {}
        return {
            "source": self._job,
            "objective": self._plan.objective,
            "reward": self._plan.reward,
            "model": self._lexicon.model.version,
            "window": [float(issued.min()), float(issued.max())],
            "bars": bars,
            **verdict.evidence,
            **{name: value for name, value in figures.items() if math.isfinite(value)},
        }

    def _act(self, verdict: Verdict, state: Registry, evidence: dict[str, Any]) -> Run:
        candidate, share = verdict.candidate, self._plan.canary
        decision = "declined"
        if verdict.publish and candidate:
            decision = "would_publish" if self._plan.dry_run else "canary" if share else "published"
            state = self._change(state, lambda now: now.publishing(candidate, evidence, share))
        return Run(decision, verdict.reason, state.live, candidate and candidate.to_dict(), evidence)

    def _judge_canary(self, sample: Sample, state: Registry, canary: registry.Canary) -> Run:
        timing = state.policy(canary.version).timing
        if timing and timing != state.policy(state.live).timing:
            rewards, units = net_savings(sample, timing.attention_cost)  # it accepts less by design
        else:
            rewards, units = sample.per_bar(sample.rewards.sum(axis=1)), np.ones(len(sample))
        ruling, reason = judge_canary(sample.log, rewards, units, canary, state.live)
        if ruling == "rolled_back":
            state = self._change(state, Registry.rolling_back)
        elif ruling != "waiting":
            state = self._change(state, lambda now: now.ending_canary(ruling == "promoted"))
        return Run(ruling, reason, state.live)

    def _change(self, seen: Registry, change: Callable[[Registry], Registry]) -> Registry:
        """Change the registry, unless anything else has since this run read it."""
        if self._plan.dry_run:
            return seen

        def if_unchanged(current: Registry) -> Registry:
            if current != seen:
                raise ConflictError("the policies changed during the run, so it published nothing")
            return change(current)

        changed = registry.update_registry(self._store, if_unchanged)
        self._archive.mirror_registry(self._store)
        return changed

    def _record(self, run: Run, started: float) -> None:
        if not self._plan.dry_run:
            figures = {k: v for k, v in run.evidence.items() if isinstance(v, int | float)}
            figures["seconds"] = time.time() - started
            job = status.JobStatus(finished_at=time.time(), decision=run.decision, reason=run.reason, figures=figures)
            status.write_job(self._store, self._job, job)
