"""Calls to a real server, with the contexts of the human data as traffic."""

import asyncio
import contextlib
import functools
import itertools
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import uvloop

from benchmarks.baselines import Presage
from benchmarks.common import CACHE, LOG_ALL, compared, main, report, table
from phrasebar.cli.local import load_generator
from phrasebar.cli.local.processes import (
    Running,
    child,
    embedded_redis,
    free_port,
    local_server,
    wait_for_line,
)
from phrasebar.client import AsyncClient, Client
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import PRESETS
from phrasebar.server import limits
from phrasebar.store import events
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import update_registry
from phrasebar.text.files import read_columns, read_lines
from phrasebar.trainer.timing.from_text import learn_from_text
from phrasebar.v1.suggestion_pb2 import Outcome, SuggestRequest

CALLERS = 12
BATCH = 25  # what a client sends at once, at five keystrokes a second
POLICY, FULL_BARS = PRESETS["default"], PRESETS["keystrokes"]


@functools.cache
def traffic(data):
    """Each writer's keystrokes in order, with the words that they passed over."""
    columns, offered = ("participant_id", "context", "words"), {}
    for _, (writer, text, words) in read_columns(read_lines(data.human), columns, data.human, True):
        offered.setdefault((writer, text), []).append(words.split()[0])

    def passed_over(writer, text):
        typed = len(text.rpartition(" ")[2])
        return [
            word for cut in range(1, typed + 1) for word in offered.get((writer, text[:-cut]), ())
        ]

    return [
        SuggestRequest(
            text_before_cursor=text, writer_id=writer, passed_over_words=passed_over(writer, text)
        )
        for writer, text in sorted(offered)
    ]


@contextlib.contextmanager
def deployment(data, policy=POLICY, *options):
    """Yields the server, the empty server, and the store."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(embedded_redis(folder, "--appendfsync", "everysec")).address
        update_registry(store := Store(redis), lambda state: state.publishing(policy, {}))
        server = stack.enter_context(
            local_server(data.model, redis, folder / "server.log", *options)
        )
        address, log = f"127.0.0.1:{free_port()}", folder / "empty.log"
        process = stack.enter_context(
            child([sys.executable, "-m", "benchmarks.baselines", address], log)
        )
        wait_for_line(process, log, bool)
        yield server, Running(process, address, log), store


def drive(server, requests, streamed, outcomes):
    """Closed-loop callers. Returns the server's CPU seconds per request, and requests a second."""

    async def caller(client, share, background):
        call, batch = client.open_stream() if streamed else None, []
        for request in share:
            if call:
                await call.write(request)
            response = await (call.read() if call else client.stub.Suggest(request))
            if response.shed:
                raise RuntimeError("a request was shed")
            if outcomes and response.ticket:
                batch.append(Outcome(ticket=response.ticket))
            if len(batch) == BATCH:
                background.create_task(client.report(batch))  # as the clients do
                batch = []
        if call:
            await call.done_writing()
            await call.code()

    async def connected(share):
        # A connection each, as keyboards have.
        async with AsyncClient(server.address) as client, asyncio.TaskGroup() as background:
            await caller(client, share, background)

    async def callers():
        await asyncio.gather(*(connected(requests[n::CALLERS]) for n in range(CALLERS)))

    process, started = psutil.Process(server.process.pid), time.perf_counter()
    before = sum(process.cpu_times()[:2])
    uvloop.run(callers())
    spent, seconds = sum(process.cpu_times()[:2]) - before, time.perf_counter() - started
    return spent / len(requests), len(requests) / seconds


def cpu(data):
    requests, rows = traffic(data), []
    cases = {
        "streamed keystroke, with its outcomes": (True, ()),
        "unary keystroke, with its outcomes": (False, ()),
        "streamed keystroke, with full bars and all logged": (True, (FULL_BARS, *LOG_ALL)),
    }
    for name, (streamed, settings) in cases.items():
        with deployment(data, *settings) as (server, empty, _):
            runs = [
                [drive(s, requests, streamed, True)[0] for s in (server, empty)] for _ in range(5)
            ]
        medians = map(statistics.median, zip(*runs, strict=True))
        rows.append(compared(f"server CPU per {name}", *medians, "empty handler"))
    return rows


def timing_cpu(data):
    timed = learn_from_text(data.lexicon, POLICY, data.learning[:60], 0.02, 0.1).candidate
    with deployment(data, timed) as (on, _, _), deployment(data) as (off, _, _):
        runs = [[drive(s, traffic(data), True, True)[0] for s in (on, off)] for _ in range(5)]
    return [
        compared(
            "server CPU, with learned timing",
            *map(statistics.median, zip(*runs, strict=True)),
            "without",
        )
    ]


def mean_time(call, arguments):
    started = time.perf_counter()
    for argument in arguments:
        call(argument)
    return (time.perf_counter() - started) / len(arguments)


def clients(data):
    requests = traffic(data)[::3]
    texts = [request.text_before_cursor for request in requests]
    presage = None
    if Presage.is_installed():
        predictor = Presage(data.tokenized(), CACHE / "presage.db")
        if not predictor.predict("thank "):
            raise RuntimeError("Presage has no model")
        presage = mean_time(predictor.predict, texts[::10])
    keys = "".join(data.fresh)[:3000]

    async def typing(address):
        async with AsyncClient(address) as client:
            keyboard, started = client.keyboard(), time.perf_counter()
            for key in keys:
                keyboard.type(key)
                await keyboard.wait()
            return (time.perf_counter() - started) / len(keys)

    async def streaming(address):
        async with AsyncClient(address) as client:
            call, started = client.open_stream(), time.perf_counter()
            for request in requests:
                await call.write(request)
                await call.read()
            seconds = time.perf_counter() - started
            await call.done_writing()
            await call.code()
            return seconds / len(requests)

    with deployment(data) as (server, empty, _), Client(server.address) as client:
        keyboard = client.keyboard()
        times = {
            "`Client.suggest`": mean_time(client.suggest, texts),
            "`Keyboard`": mean_time(lambda key: (keyboard.type(key), keyboard.wait()), keys),
            "`AsyncKeyboard`": uvloop.run(typing(server.address)),
            "a bare stream": uvloop.run(streaming(server.address)),
            "a bare stream to the empty handler": uvloop.run(streaming(empty.address)),
        }
    return [
        compared(f"a keystroke's round trip, {name}", time, presage, "Presage")
        for name, time in times.items()
    ]


def common_words(data, count):
    """Spread over the 3,000 commonest, which are the dearest to block."""
    vocabulary = data.lexicon.vocabulary
    chosen = vocabulary.log10_unigram.argsort()[-3000 :: 3000 // count][:count]
    return [vocabulary.words[word] for word in chosen]


def slow_kinds(data):
    words, usual = data.lexicon.vocabulary.forms[200::60], traffic(data)[::4]
    typos = sorted(
        {
            w[0] + w[2] + w[1] + w[3:]
            for line in data.fresh
            for w in line.split()
            if len(w) > 5 and w.isalpha()
        }
    )
    lists = {
        "personal_words": words[: limits.MAX_PERSONAL],
        "blocked_words": common_words(data, limits.MAX_BLOCKED),
    }
    start = " ".join(data.fresh)[:50_000]
    kinds = {
        "usual": usual,
        "one-letter prefix": [
            SuggestRequest(text_before_cursor=f"{r.text_before_cursor} s") for r in usual
        ],
        "a typo never seen before": [
            SuggestRequest(text_before_cursor=f"It was {typo}") for typo in typos[::3]
        ],
        "full personal and blocked lists": [
            SuggestRequest(text_before_cursor=r.text_before_cursor, **lists) for r in usual
        ],
        "50,000 characters": [
            SuggestRequest(text_before_cursor=f"{start} {r.text_before_cursor}") for r in usual
        ],
    }
    with deployment(data) as (server, _, _):
        costs = {name: drive(server, requests, True, False)[0] for name, requests in kinds.items()}
    base = costs.pop("usual")
    return [
        compared(f"server CPU, {name}", cost, base, "usual traffic") for name, cost in costs.items()
    ]


def latency(data):
    requests, rows = traffic(data), []
    with deployment(data) as (server, empty, store):
        capacity = drive(server, requests, True, False)[1]

        def p99(target):
            result = load_generator.run(target.address, requests, capacity / 2, 6, 50, deadline=5)
            if set(result.results) != {"OK"}:
                raise RuntimeError(f"requests failed: {result.results}")
            return result.latency_ms["p99"] / 1000

        def swap_often():
            for policy in itertools.takewhile(
                lambda _: not done.wait(0.5), itertools.cycle((REFERENCE, POLICY))
            ):
                update_registry(store, lambda state, policy=policy: state.publishing(policy, {}))

        base, done = p99(empty), threading.Event()
        rows.append(
            compared(
                f"p99 latency at {capacity / 2:,.0f} a second, half of capacity",
                p99(server),
                base,
                "empty handler",
            )
        )
        (swapping := threading.Thread(target=swap_often)).start()
        try:
            rows.append(
                compared("the same, with two swaps a second", p99(server), base, "empty handler")
            )
        finally:
            done.set()
            swapping.join()
    return rows


def overload(data):
    """Requests are large, so that a generator on one core can outrun the server."""
    common = common_words(data, 40)
    heavy = [
        SuggestRequest(
            text_before_cursor=r.text_before_cursor, count=8, max_words=12, blocked_words=common
        )
        for r in traffic(data)[::5]
    ]
    rows = []
    with deployment(data, FULL_BARS) as (server, _, _):
        for streams in (1000, 0):
            capacity = drive(server, heavy, bool(streams), False)[1]
            for share in (2, 0.5):
                result = load_generator.run(
                    server.address, heavy, share * capacity, 5, streams, deadline=5
                )
                slowest = [
                    f"{spread['p99']:.0f}" if spread else ""
                    for spread in (result.latency_ms, result.refusal_ms)
                ]
                rows.append(
                    [
                        f"{streams} streams" if streams else "unary",
                        f"{share}x of {capacity:.0f}/s",
                        ", ".join(f"{code}: {count}" for code, count in result.results.items()),
                        *slowest,
                    ]
                )
    table(["calls", "load", "results", "p99 of answers, ms", "p99 of refusals, ms"], rows)


def memory(data):
    rows, sent, marks = [], 0, (200_000, *range(1_000_000, 5_000_001, 1_000_000))
    with deployment(data) as (server, _, store):
        for mark in marks:
            while sent < mark:
                lines = itertools.islice(itertools.cycle(data.dev), sent // 400, None)
                typed = (line[:end] for line in lines for end in range(len(line)))
                batch = [
                    SuggestRequest(text_before_cursor=text, writer_id=str((sent + n) // 50))
                    for n, text in enumerate(itertools.islice(typed, 20_000))
                ]
                drive(server, batch, True, True)
                sent += len(batch)
                with store.primary("") as redis:
                    redis.delete(*events.streams(store))
            rows.append(f"{psutil.Process(server.process.pid).memory_info().rss >> 20} MiB")
    table(["requests", *(f"{mark:,}" for mark in marks)], [["resident", *rows]])


ROWS = (cpu, timing_cpu, clients, slow_kinds, latency)

if __name__ == "__main__":
    main(*map(report, ROWS), overload, memory)
