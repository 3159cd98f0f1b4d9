"""Open-loop load: requests leave on schedule, and latency counts from when each was due."""

import asyncio
import contextlib
import gc
import itertools
import random
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import uvloop

from phrasebar.client import AsyncClient
from phrasebar.errors import CorpusError
from phrasebar.text.corpus import Corpus
from phrasebar.v1.suggestion_pb2 import SuggestRequest

_CONNECTIONS = 8  # so that the load spreads over a server's workers
_MOST_REQUESTS = 20_000
_SENTENCES = (
    "I was not sure what to expect, but it turned out to be one of the best of the year.",
    "We have been here several times and the people are always friendly.",
    "It took a little too long, although I would certainly recommend it to anyone.",
)


@dataclass(frozen=True)
class Result:
    sent: int
    answered_per_second: float
    results: dict[str, int]
    latency_ms: dict[str, float]  # of answers
    refusal_ms: dict[str, float]
    generator_lag_ms: dict[str, float]  # if this is high, the generator was the bottleneck


def keystrokes(text: Path | None, model: str = "") -> list[SuggestRequest]:
    lines = Corpus([text]) if text else _SENTENCES
    typed = (line[max(end - 1000, 0) : end] for line in lines for end in range(len(line)))
    requests = [
        SuggestRequest(text_before_cursor=t, model=model)
        for t in itertools.islice(typed, _MOST_REQUESTS)
    ]
    if not requests:
        raise CorpusError("the text is empty")
    return requests


def run(
    server: str,
    requests: Sequence[SuggestRequest],
    rate: float,
    seconds: float,
    streams: int,
    **settings: Any,
) -> Result:
    gc.freeze()
    return uvloop.run(_Load(requests).run(server, rate, seconds, streams, settings))


class _Load:
    def __init__(self, requests: Sequence[SuggestRequest]) -> None:
        self._requests, self._model = itertools.cycle(requests), requests[0].model
        self._results: Counter[str] = Counter()
        self._answers: list[float] = []
        self._refusals: list[float] = []

    async def run(
        self, server: str, rate: float, seconds: float, streams: int, settings: dict[str, Any]
    ) -> Result:
        async with contextlib.AsyncExitStack() as stack:
            clients = [
                await stack.enter_async_context(AsyncClient(server, writer_id="", **settings))
                for _ in range(_CONNECTIONS)
            ]
            await asyncio.gather(*(client.suggest("", model=self._model) for client in clients))
            group = await stack.enter_async_context(asyncio.TaskGroup())
            lanes: list[asyncio.Queue[float | None]] = [asyncio.Queue() for _ in range(streams)]
            for lane, client in zip(lanes, itertools.cycle(clients)):
                group.create_task(self._stream(client, lane))
            await asyncio.sleep(0.2 + streams / 1000)

            lags: list[float] = []
            started = due = time.perf_counter()
            while (due := due + random.expovariate(rate)) < started + seconds:
                while (early := due - time.perf_counter()) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(max(early, 0.001))
                lags.append(-early)
                if len(lags) % 16 == 0:
                    await asyncio.sleep(0)  # read answers even when behind
                if lanes:
                    lanes[len(lags) % streams].put_nowait(due)
                else:
                    group.create_task(self._call(clients[len(lags) % _CONNECTIONS], due))
            for lane in lanes:
                lane.put_nowait(None)
        throughput = len(self._answers) / (time.perf_counter() - started)
        spreads = map(_percentiles, (self._answers, self._refusals, lags))
        return Result(len(lags), throughput, dict(self._results), *spreads)

    async def _call(self, client: AsyncClient, due: float) -> None:
        try:
            await client.stub.Suggest(
                next(self._requests), timeout=client.deadline, metadata=client.metadata
            )
            self._note("OK", due)
        except grpc.RpcError as error:
            self._note(error.code().name, due)

    async def _stream(self, client: AsyncClient, lane: asyncio.Queue[float | None]) -> None:
        """Like a keyboard: one request in flight, and keystrokes that pile up share the next."""
        call = client.open_stream()
        while (due := await lane.get()) is not None:
            waiting = [due]
            while not lane.empty() and (due := lane.get_nowait()) is not None:
                waiting.append(due)
            try:
                async with asyncio.timeout(client.deadline):
                    await call.write(next(self._requests))
                    result = "RESOURCE_EXHAUSTED" if (await call.read()).shed else "OK"
            except (grpc.RpcError, TimeoutError, asyncio.InvalidStateError) as error:
                call.cancel()
                result = (
                    "DEADLINE_EXCEEDED"
                    if isinstance(error, TimeoutError)
                    else (await call.code()).name
                )
                call = client.open_stream()
            for keystroke in waiting:
                self._note(result, keystroke)
            if due is None:
                break
        call.cancel()
        await asyncio.sleep(0.05)  # gRPC complains if the loop closes before a cancellation lands

    def _note(self, result: str, due: float) -> None:
        self._results[result] += 1
        (self._answers if result == "OK" else self._refusals).append(time.perf_counter() - due)


def _percentiles(seconds: list[float]) -> dict[str, float]:
    ordered = sorted(seconds)
    shares = {"p50": 0.5, "p90": 0.9, "p99": 0.99, "max": 1.0}
    return {
        name: 1000 * ordered[round(share * (len(ordered) - 1))]
        for name, share in shares.items()
        if ordered
    }
