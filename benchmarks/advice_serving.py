"""What advisers cost a real server."""

import asyncio
import itertools
import statistics
import time
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import uvloop
from huggingface_hub import snapshot_download
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.baselines import Presage, llama_cpp_per_token
from benchmarks.common import CACHE, COMPARISON, compared, main, report, table
from benchmarks.serving import CALLERS, POLICY, deployment, drive, mean_time
from phrasebar.advisers.neural.checkpoint import FILES, read_checkpoint
from phrasebar.advisers.neural.preparing import open_reader, prepare
from phrasebar.advisers.prompts import Prompt
from phrasebar.cli.options import NETWORK
from phrasebar.client import AsyncClient, Client, Keyboard, Preferences
from phrasebar.policy.sampler import Sampler
from phrasebar.text.corpus import Corpus
from phrasebar.text.cursor import read_cursor
from phrasebar.text.tokens import STANDARD
from phrasebar.trainer.simulation.live import Habits, type_passage
from phrasebar.trainer.simulation.messages import Message, passages
from phrasebar.trainer.simulation.offline import Tally
from phrasebar.trainer.simulation.typist import Passage, measure_savings, retype
from phrasebar.v1.suggestion_pb2 import SuggestRequest

KEY_SECONDS = 0.2
TYPISTS, REVIEWS = 8, 24


class PacedKeyboard(Keyboard):
    """It notes each bar's latency, under whether its word had been asked about before."""

    def __init__(self, client, pause, latencies):
        self._pause, self._latencies, self._prompt = pause, latencies, None
        self._pressed = time.perf_counter()
        super().__init__(client, Preferences(), None)

    def _wait_for_next_key(self):
        time.sleep(
            max(self._pressed + self._pause * np.random.uniform(0.5, 1.5) - time.perf_counter(), 0)
        )
        self._pressed = time.perf_counter()

    def type(self, text):
        self._wait_for_next_key()
        super().type(text)

    def accept(self, slot, words=1):
        self._wait_for_next_key()
        return super().accept(slot, words)

    def show(self, response):
        seconds = time.perf_counter() - self._pressed
        if (shown := super().show(response)) and (
            cursor := read_cursor(self.text, "", self._finished, STANDARD)
        ):
            before, self._prompt = self._prompt, Prompt.of("", "", cursor)
            self._latencies[before != self._prompt].append(seconds)
        return shown


def typists(data):
    """Eight at once, at five keys a second, on the first of the measured reviews."""
    lines, latencies, lexicon = data.dev[:REVIEWS], {True: [], False: []}, data.lexicon

    def keystrokes(server, pause, latencies):
        def write(number):
            with Client(server.address, writer_id=str(number), deadline=10) as client:
                keyboard, tally = PacedKeyboard(client, pause, latencies), Tally()
                type_passage(keyboard, lexicon, lines[number], Habits(gestures=False), tally)
                return tally.keystrokes

        longest_first = sorted(range(len(lines)), key=lambda number: -len(lines[number]))
        with ThreadPoolExecutor(TYPISTS) as pool:
            return sum(pool.map(write, longest_first))

    with deployment(data) as (server, _, _):
        without = keystrokes(server, 0, {True: [], False: []})
    with deployment(data, POLICY, "--neural", NETWORK) as (server, _, _):
        advised, counts = keystrokes(server, KEY_SECONDS, latencies), _counts(server)
    plain, offline = (
        measure_savings(
            Sampler(lexicon, POLICY),
            passages(lexicon, map(Message, lines), reader),
            np.random.default_rng(0),
        ).keystrokes_saved
        for reader in (None, open_reader(lexicon, prepare(NETWORK)))
    )
    full = sum(token.cost for line in lines for token in Passage(lexicon, line).tokens)
    figures = {
        "gain": f"{100 * (without - advised) / full:.2f}",
        "gain if never late": f"{100 * (offline - plain):.2f}",
        "advice came": _share_that_came(counts),
        "p99 of a word's first keystroke": f"{1000 * np.quantile(latencies[True], 0.99):.1f} ms",
        "p99 of the rest": f"{1000 * np.quantile(latencies[False], 0.99):.1f} ms",
    }
    table(figures, [figures.values()])


def _counts(server):
    with urllib.request.urlopen(f"http://{server.metrics}/metrics") as page:
        families = text_string_to_metric_families(page.read().decode())
    samples = (sample for family in families for sample in family.samples)
    return Counter(
        {
            s.labels.get("outcome", s.name): s.value
            for s in samples
            if s.labels.get("adviser") != "history"
        }
    )


def _share_that_came(counts):
    return f"{counts['came'] / sum(counts[o] for o in ('came', 'late', 'shed', 'failed')):.1%}"


def requests_of(lexicon, lines, writer):
    """A typist's keystrokes, as they go without advice."""
    sampler, random = Sampler(lexicon, POLICY), np.random.default_rng(0)
    for line in lines:
        for key in retype(sampler, Passage(lexicon, line), 1, random):
            yield SuggestRequest(
                text_before_cursor=line[: key.token.start + key.letters][-1000:],
                passed_over_words=key.query.passed_over if key.query else (),
                writer_id=writer,
            )


def _type_together(server, scripts, pause, arriving=KEY_SECONDS):
    """Each script on a stream of its own. Returns how far the counters rose."""

    async def typist(client, script):
        call, due = None, time.perf_counter() + np.random.uniform(0, arriving)
        for request in script:
            await asyncio.sleep(due - time.perf_counter())
            call = call or client.open_stream()
            await call.write(request)
            await call.read()
            due += pause
        await call.done_writing()

    async def everyone():
        async with AsyncClient(server.address) as client:
            await asyncio.gather(*(typist(client, script) for script in scripts))

    before = _counts(server)
    uvloop.run(everyone())
    return _counts(server) - before


def capacity(data):
    keys = list(requests_of(data.lexicon, data.fresh[:1200], ""))
    starts = (at for at, key in enumerate(keys) if not key.text_before_cursor)

    def scripts(count, length):
        for start in itertools.islice(starts, count):
            for key in (script := keys[start : start + length]):
                key.writer_id = str(start)
            yield [SuggestRequest.FromString(key.SerializeToString()) for key in script]

    rows = []
    with deployment(data, POLICY, "--neural", NETWORK) as (server, _, _):
        for count in (16, 40, 160):
            rose = _type_together(server, list(scripts(count, 100)), KEY_SECONDS)
            per_key = rose["process_cpu_seconds_total"] / (100 * count)
            per_token = rose["process_cpu_seconds_total"] / rose["phrasebar_network_tokens_total"]
            rows.append(
                [
                    count,
                    _share_that_came(rose),
                    *(f"{1000 * s:.2f} ms" for s in (per_key, per_token)),
                ]
            )
        crowd, chat = list(scripts(1000, 24)), _chat(data, 101_000)
        for number, script in enumerate(crowd):
            script[0].history.extend(chat[100 * number :][:1000])
        _type_together(server, crowd, pause=3, arriving=40)
        status = Path(f"/proc/{server.process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) >> 10
    table(["typists", "advice came", "server CPU per keystroke", "per token read"], rows)

    texts, presage = [key.text_before_cursor for key in keys[:20_000:20]], None
    if Presage.is_installed():
        presage = mean_time(Presage(data.tokenized(), CACHE / "presage.db").predict, texts)
    model = read_checkpoint(Path(snapshot_download(NETWORK, allow_patterns=list(FILES))))
    llama = llama_cpp_per_token(model, CACHE / "network.gguf", streams=32, context=24)
    rows = [
        compared("server CPU per keystroke, with 160 typists", per_key, presage, "Presage"),
        compared("the same, per token", per_token, llama, "llama.cpp, 32 streams"),
    ]
    table(COMPARISON, rows)
    print(f"Peak resident memory, with 1,000 streams that each have a history: {peak:,} MiB\n")


def _chat(data, count):
    return list(itertools.islice(Corpus([data.folder / "chat/train.txt.gz"]), count))


def history(data):
    plain, chat = list(requests_of(data.lexicon, data.fresh[:80], "")), _chat(data, 1000 * CALLERS)
    remembering = [SuggestRequest.FromString(request.SerializeToString()) for request in plain]
    for caller in range(CALLERS):  # these are the first requests on the streams
        remembering[caller].history.extend(chat[1000 * caller :][:1000])
    with deployment(data) as (server, _, _):
        runs = [[drive(server, r, True, True)[0] for r in (remembering, plain)] for _ in range(6)]
        process, spent = psutil.Process(server.process.pid), []
        with Client(server.address, deadline=10) as client:
            for starts in (range(1, 101), [100] * 100):
                before = sum(process.cpu_times()[:2])
                for start in starts:
                    client.suggest("", history=chat[start * 50 :][:1000])
                spent.append((sum(process.cpu_times()[:2]) - before) / 100)
    ours, without = map(statistics.median, zip(*runs[1:], strict=True))
    return [
        compared("server CPU per streamed keystroke, with a history", ours, without, "without"),
        compared("a request that brings a new history", spent[0], without, "the same"),
        compared("a unary call that brings the same one again", spent[1], without, "the same"),
    ]


if __name__ == "__main__":
    main(typists, capacity, report(history))
