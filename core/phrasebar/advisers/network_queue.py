"""The network on a thread of its own. A request waits for it briefly, or not at all."""

import asyncio
import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple

from phrasebar.advisers.advising import Adviser
from phrasebar.advisers.prompts import Prompt
from phrasebar.cache import BoundedDict

if TYPE_CHECKING:
    from phrasebar.advisers.neural.reader import Reader

PATIENCE_SECONDS = 0.045
_STALE_SECONDS = 3.0
_MOST_WAITING = 128
# Tokens in a step. A short step lets a new word in sooner, and a long one costs less per token.
_FEWEST_TOKENS, _MOST_TOKENS = 8, 64
_PAUSE_AFTER_FAILURE_SECONDS = 1.0

log = logging.getLogger(__name__)


class _Job(NamedTuple):
    done: asyncio.Future[None]
    since: float


class NetworkQueue:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._ready = BoundedDict[Adviser](64)
        self._jobs: dict[Prompt, _Job] = {}
        self._has_jobs, self._is_failing = asyncio.Event(), False

    async def ask(self, prompt: Prompt) -> tuple[Adviser | None, str]:
        """The adviser, if it is in time, and what happened. Only a word's first request waits."""
        if not (prompt in self._ready or prompt in self._jobs):
            if len(self._jobs) >= _MOST_WAITING:
                return None, "shed"
            done = asyncio.get_running_loop().create_future()
            self._jobs[prompt] = _Job(done, time.monotonic())
            self._has_jobs.set()
            if not self._is_failing:
                await asyncio.wait([done], timeout=PATIENCE_SECONDS)
        adviser = self._ready.get(prompt)
        return adviser, "came" if adviser else "failed" if self._is_failing else "late"

    async def run(self) -> None:
        with ThreadPoolExecutor(1, "network") as thread:
            while await self._has_jobs.wait():
                try:
                    finished = await asyncio.wrap_future(thread.submit(self._step, [*self._jobs]))
                except Exception as error:
                    # Its message could quote typed text.
                    log.error("the network failed", extra={"error": type(error).__name__})
                    self._is_failing = True
                    self._finish([*self._jobs])
                    await asyncio.sleep(_PAUSE_AFTER_FAILURE_SECONDS)
                    continue
                self._is_failing, oldest = False, time.monotonic() - _STALE_SECONDS
                for prompt, adviser in finished:
                    self._ready.put(prompt, adviser)
                self._finish(
                    [p for p, job in self._jobs.items() if p in self._ready or job.since < oldest]
                )

    def _step(self, prompts: list[Prompt]) -> Iterable[tuple[Prompt, Adviser]]:
        budget = min(max(2 * len(prompts), _FEWEST_TOKENS), _MOST_TOKENS)
        return self._reader.step(prompts, budget).items()

    def _finish(self, prompts: list[Prompt]) -> None:
        for prompt in prompts:
            self._jobs.pop(prompt).done.set_result(None)
        if not self._jobs:
            self._has_jobs.clear()
