"""One run of `phrasebar train`: archive, read, fit, judge, publish and report."""

import dataclasses
import logging
import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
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
from phrasebar.trainer.fitting import OBJECTIVES
from phrasebar.trainer.gate import Verdict, fit_and_judge
from phrasebar.trainer.reading import Window, read_log
from phrasebar.trainer.report import write_report
from phrasebar.trainer.rewards import REWARDS
from phrasebar.trainer.sample import Sample
from phrasebar.trainer.timing.from_log import learn_from_log
from phrasebar.trainer.timing.from_text import learn_from_text

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settle: float  # seconds that a ticket is given to reach its last revision
    window: float  # seconds
    max_bars: int
    canary: float | None = None  # the share of writers that a new policy takes first
    dry_run: bool = False
    objective: str = "default"
    reward: str = "words"


@dataclass(frozen=True)
class Run:
    decision: str
    reason: str
    live: str  # the version, after the run
    candidate: dict[str, Any] | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    report: str = ""


class Trainer:
    def __init__(self, lexicon: Lexicon, store: Store, archive: Archive, plan: Plan) -> None:
        self._lexicon, self._store, self._archive, self._plan = lexicon, store, archive, plan

    def train_weights(self) -> Run:
        plan = self._plan
        settings = {"objective": plan.objective, "reward": plan.reward}
        learn = partial(fit_and_judge, fit=OBJECTIVES[plan.objective])
        return self._run("train", partial(self._from_log, learn, settings))

    def improve_timing(self) -> Run:
        return self._run("train-timing", partial(self._from_log, learn_from_log, {}))

    def start_timing(self, lines: Iterable[str], attention_cost: float, exploration: float) -> Run:
        return self._run(
            "train-timing",
            lambda live: learn_from_text(self._lexicon, live, lines, attention_cost, exploration),
        )

    def _run(self, job: str, propose: Callable[[Policy], Verdict | None]) -> Run:
        started = time.time()
        with self._archive.lock("train", wait=False):
            try:
                run = self._decide(job, propose)
            except PhrasebarError as error:
                if not isinstance(error, StoreError | ConflictError):
                    self._record(job, Run("failed", str(error), ""), started)
                raise
            self._record(job, run, started)
            return run

    def _decide(self, job: str, propose: Callable[[Policy], Verdict | None]) -> Run:
        log.info("archived", extra=self._archive.sync(self._store)._asdict())
        state = registry.read_registry(self._store)
        live, verdict = state.policy(state.live), None
        if state.canary:
            run = self._judge_canary(state, state.canary)
        elif state.paused and not self._plan.dry_run:
            run = Run(
                "paused", "publishing is paused since a rollback: see `policy resume`", state.live
            )
        elif verdict := propose(live):
            evidence = {"source": job, "model": self._lexicon.model.version, **verdict.evidence}
            if (gain := verdict.gain) and math.isfinite(gain.low):
                evidence |= {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
            run = self._act(verdict, state, evidence)
        else:
            run = Run("nothing_to_do", "no settled bars in the window", state.live)
        report = write_report(
            self._archive.reports, self._lexicon, run.decision, run.reason, live, verdict
        )
        return dataclasses.replace(run, report=str(report))

    def _read(self, since: float, favoured: Policy) -> tuple[Sample, int]:
        window = Window(since, time.time() - self._plan.settle)
        table, bars = read_log(self._archive.path, window, self._plan.max_bars, favoured.version)
        log.info("read the archive", extra={"bars": bars, "sampled": len(table)})
        return Sample(self._lexicon, table, REWARDS[self._plan.reward], favoured.timing), bars

    def _from_log(
        self, learn: Callable[[Sample, Policy], Verdict], settings: dict[str, str], live: Policy
    ) -> Verdict | None:
        sample, bars = self._read(time.time() - self._plan.window, live)
        if not len(sample):
            return None
        verdict, issued = learn(sample, live), logs.column(sample.log, "issued_ms")
        ends = np.array([issued.min(), issued.max()], "datetime64[ms]")
        data = {"window": "/".join(np.datetime_as_string(ends, "s", "UTC")), "bars": bars}
        return dataclasses.replace(verdict, evidence={**settings, **data, **verdict.evidence})

    def _act(self, verdict: Verdict, state: Registry, evidence: dict[str, Any]) -> Run:
        candidate, share = verdict.candidate, self._plan.canary
        decision = "declined"
        if verdict.publish and candidate:
            decision = "would_publish" if self._plan.dry_run else "canary" if share else "published"
            state = self._change(state, lambda now: now.publishing(candidate, evidence, share))
        return Run(
            decision,
            verdict.reason,
            state.live,
            candidate.to_dict() if candidate else None,
            evidence,
        )

    def _judge_canary(self, state: Registry, canary: registry.Canary) -> Run:
        sample, _ = self._read(canary.since, state.policy(canary.version))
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

    def _record(self, job: str, run: Run, started: float) -> None:
        if not self._plan.dry_run:
            figures = {k: v for k, v in run.evidence.items() if isinstance(v, int | float)}
            figures["seconds"] = time.time() - started
            last = status.JobStatus(
                finished_at=time.time(), decision=run.decision, reason=run.reason, figures=figures
            )
            status.write_job(self._store, job, last)
