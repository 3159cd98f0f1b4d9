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
import pyarrow as pa

from phrasebar.errors import ConflictError, PhrasebarError, StoreError
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import Policy
from phrasebar.store import events, registry, registry_io, status
from phrasebar.store.connection import Store
from phrasebar.store.registry import Registry
from phrasebar.trainer.estimation.batch import LoggedBatch
from phrasebar.trainer.estimation.estimators import Interval
from phrasebar.trainer.estimation.rewards import Reward, load_reward
from phrasebar.trainer.fitting.methods import OBJECTIVES
from phrasebar.trainer.gate.canary import judge_canary
from phrasebar.trainer.gate.comparison import PERIODS, Comparison, compare, tally
from phrasebar.trainer.gate.decision import Verdict, Withdrawals, fit_and_judge
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.logs.reader import Window, count_outcomes, read_log, stream_log
from phrasebar.trainer.report.page import Summary, write_report
from phrasebar.trainer.timing.from_log import learn_from_log
from phrasebar.trainer.timing.from_text import learn_from_text

WIDER_SAMPLE = 5  # times `max_bars`, for counting the words that were taken
_PAUSED = "publishing is paused since a rollback: see `policy resume`"

Learn = Callable[[LoggedBatch, Policy, Withdrawals], Verdict]
Propose = Callable[[Policy, Registry], Verdict | None]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    settle: float  # seconds that a ticket is given to reach its last revision
    window: float  # seconds
    max_bars: int
    canary: float | None = None  # the share of writers that even a proven gain takes first
    dry_run: bool = False
    objective: str = "default"
    reward: str | None = None  # by default, the live policy's


@dataclass(frozen=True)
class Run:
    decision: str
    reason: str
    live: str  # the version, after the run
    candidate: dict[str, Any] | None = None
    evidence: dict[str, Any] = field(default_factory=dict)
    report: str = ""
    comparison: dict[str, float] = field(default_factory=dict)  # with the baseline


class Trainer:
    def __init__(self, lexicon: Lexicon, store: Store, archive: Archive, plan: Plan) -> None:
        self._lexicon, self._store, self._archive, self._plan = lexicon, store, archive, plan

    def train_weights(self) -> Run:
        def learn(batch: LoggedBatch, live: Policy, withdrawals: Withdrawals) -> Verdict:
            verdict = fit_and_judge(batch, live, OBJECTIVES[self._plan.objective], withdrawals)
            verdict.evidence.update(objective=self._plan.objective, reward=live.reward)
            return verdict

        return self._run("train", partial(self._from_log, learn))

    def improve_timing(self) -> Run:
        return self._run("train-timing", partial(self._from_log, learn_from_log))

    def start_timing(self, lines: Iterable[str], attention_cost: float, exploration: float) -> Run:
        def learn(live: Policy, _: Registry) -> Verdict:
            return learn_from_text(self._lexicon, live, lines, attention_cost, exploration)

        return self._run("train-timing", learn)

    def _run(self, job: str, propose: Propose) -> Run:
        started = time.time()
        self._archive.open(self._store)
        with self._archive.lock("train", wait=False):
            try:
                run = self._decide(job, propose)
            except PhrasebarError as error:
                if not isinstance(error, StoreError | ConflictError):
                    self._record(job, Run("failed", str(error), ""), started)
                raise
            self._record(job, run, started)
            return run

    def _decide(self, job: str, propose: Propose) -> Run:
        log.info("archived", extra=self._archive.drain(self._store)._asdict())
        state = registry_io.read_registry(self._store)
        live = state.policy(state.live).with_reward(self._plan.reward)
        comparison = self._compare(state, live)
        run = self._step(propose, state, comparison, job)
        was_ours = state.canary and state.canary.by_trainer
        if run.decision != "promoted" or not was_ours or self._plan.dry_run:
            return run
        # The canary's own bars can judge the next candidate, which saves a night.
        try:
            state = registry_io.read_registry(self._store)
            then = self._step(propose, state, comparison, job, follows_promotion=True)
        except PhrasebarError as error:  # the promotion stands
            then = Run("failed", str(error), run.live)
        after = {"decision": then.decision, "report": then.report, **then.evidence}
        return dataclasses.replace(
            run,
            reason=f"{run.reason}. Next fit: {then.decision}, {then.reason}",
            live=then.live,
            candidate=then.candidate,
            evidence=run.evidence | {"next": after},
        )

    def _step(
        self,
        propose: Propose,
        state: Registry,
        comparison: Comparison,
        job: str,
        follows_promotion: bool = False,
    ) -> Run:
        """Judge the canary, or else a new candidate; and write a report."""
        live, verdict = state.policy(state.live).with_reward(self._plan.reward), None
        if state.canary:
            run, verdict = self._judge_canary(state, state.canary)
        elif state.paused and not self._plan.dry_run:
            run = Run("paused", _PAUSED, state.live)
        elif verdict := propose(live, state):
            evidence = {"source": job, "model": self._lexicon.model.version, **verdict.evidence}
            evidence |= _gain_figures(verdict.gain)
            run = self._act(verdict, state, evidence, follows_promotion)
        else:
            run = Run("nothing_to_do", "no settled bars in the window", state.live)
        summary = Summary(
            run.decision, run.reason, live, verdict, run.evidence, state.baseline, comparison
        )
        report = write_report(self._archive.reports, self._lexicon, summary)
        return dataclasses.replace(run, report=str(report), comparison=comparison.figures)

    def _compare(self, state: Registry, live: Policy) -> Comparison:
        window, baseline = Window(time.time() - max(PERIODS) * 86400), state.baseline
        outcomes = count_outcomes(self._archive.path, window, baseline.since_ms)
        held_back = baseline.cohorts if baseline.since_ms else frozenset()
        return compare(tally(self._lexicon, outcomes, self._reward(live), held_back))

    def _reward(self, policy: Policy) -> Reward:
        return load_reward(policy.reward, self._plan.reward)

    def _read(self, policy: Policy, since: float, rollout_ms: int = 0) -> tuple[LoggedBatch, int]:
        """Settled bars, with room for this policy's, under its reward and timing."""
        until = time.time() - self._plan.settle
        window = Window(since, until, rollout_ms, events.issued_since(self._store, until))
        table, bars = read_log(self._archive.path, window, self._plan.max_bars, policy.version)
        log.info("read the archive", extra={"bars": bars, "sampled": len(table)})
        wider = None
        if bars > len(table) > 0:
            share = WIDER_SAMPLE * self._plan.max_bars / bars
            wider = map(pa.table, stream_log(self._archive.path, window, share))
        return LoggedBatch(self._lexicon, table, self._reward(policy), policy.timing, wider), bars

    def _from_log(self, learn: Learn, live: Policy, state: Registry) -> Verdict | None:
        batch, bars = self._read(live, since := time.time() - self._plan.window)
        if not len(batch):
            return None
        lately = sum(when >= max(state.live_ms, 1000 * since) for when in state.withdrawals_ms)
        verdict = learn(batch, live, Withdrawals(max(state.withdrawals_ms, default=0), lately))
        issued = batch.columns.issued_ms
        ends = np.array([issued.min(), issued.max()], "datetime64[ms]")
        data = {"window": "/".join(np.datetime_as_string(ends, "D")), "bars": bars}
        return dataclasses.replace(verdict, evidence={**data, **verdict.evidence})

    def _act(
        self, verdict: Verdict, state: Registry, evidence: dict[str, Any], follows_promotion: bool
    ) -> Run:
        candidate, share = verdict.candidate, self._plan.canary or verdict.canary_share
        decision = "declined"
        if verdict.publish and candidate:
            evidence |= {"canary_share": share} if share else {}
            decision = "would_publish" if self._plan.dry_run else "canary" if share else "published"
            state = self._change(
                state,
                lambda now: now.publishing(
                    candidate, evidence, share, by_trainer=True, follows_promotion=follows_promotion
                ),
            )
        fitted = candidate.to_dict() if candidate else None
        return Run(decision, verdict.reason, state.live, fitted, evidence)

    def _judge_canary(self, state: Registry, canary: registry.Canary) -> tuple[Run, Verdict]:
        trial, live = state.policy(canary.version), state.policy(state.live)
        batch, bars = self._read(trial, 0, state.rollout_ms)
        decision, reason, difference, unit = judge_canary(batch, bars, canary, trial, live)
        evidence = {"reward": trial.reward, "bars": bars, "canary_share": canary.share}
        evidence |= _gain_figures(difference)
        verdict = Verdict(decision == "promoted", reason, trial, difference, unit=unit)
        if decision == "promoted" and state.paused:
            return Run("paused", f"{reason}, but {_PAUSED}", state.live, evidence=evidence), verdict
        if decision == "promoted":
            state = self._change(state, Registry.promoting)
        elif decision != "waiting":
            state = self._change(state, lambda now: now.ending_canary(decision == "rolled_back"))
        elif difference:
            state = self._change(state, lambda now: now.counting_look(bars))
        return Run(decision, reason, state.live, evidence=evidence), verdict

    def _change(self, seen: Registry, change: Callable[[Registry], Registry]) -> Registry:
        """Change the registry, unless anything else has since this run read it."""
        if self._plan.dry_run:
            return seen

        def if_unchanged(current: Registry) -> Registry:
            if current != seen:
                raise ConflictError("the policies changed during the run, so it published nothing")
            return change(current)

        changed = registry_io.update_registry(self._store, if_unchanged)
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
            if run.decision != "failed":
                measured = status.JobStatus(
                    finished_at=time.time(), decision="measured", figures=run.comparison
                )
                status.write_job(self._store, "comparison", measured)


def _gain_figures(gain: Interval | None) -> dict[str, float]:
    if not gain or not math.isfinite(gain.low):
        return {}
    return {"gain": gain.value, "gain_low": gain.low, "gain_high": gain.high}
