"""Twenty small models on one server, against one of them alone."""

import contextlib
import itertools
import statistics
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks.common import CACHE, compared, main, report
from benchmarks.serving import POLICY, drive, traffic
from phrasebar.cli.local.processes import embedded_redis, local_server
from phrasebar.ngram.build import build_model
from phrasebar.store.connection import Store
from phrasebar.store.registry_io import update_registry
from phrasebar.text.corpus import Corpus
from phrasebar.v1.suggestion_pb2 import SuggestRequest

NAMES = ["default", *(f"model-{number}" for number in range(1, 20))]
REVIEWS = 1000  # for each model
RUNS = 5
IDLE_SECONDS = 10


def small_models(data):
    """Each from reviews of its own, so that no two share a table."""
    paths, lines = (
        {name: CACHE / f"small-{name}.model" for name in NAMES},
        iter(Corpus([data.train])),
    )
    for path in paths.values():
        own = list(itertools.islice(lines, REVIEWS))
        if not path.exists():
            build_model(own, path)
    return paths


def spread(requests, names):
    """Each writer keeps to one model."""
    writers = sorted({request.writer_id for request in requests})
    chosen = dict(zip(writers, itertools.cycle(names)))
    copies = [SuggestRequest.FromString(request.SerializeToString()) for request in requests]
    for copy in copies:
        copy.model = chosen[copy.writer_id]
    return copies


def twenty(data):
    paths = small_models(data)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        redis = stack.enter_context(embedded_redis(folder, "--appendfsync", "everysec")).address
        for name in NAMES:
            update_registry(Store(redis).of(name), lambda state: state.publishing(POLICY, {}))

        def serving(names):
            others = (f"--model={name}={paths[name]}" for name in names[1:])
            log = folder / f"{len(names)}.log"
            return local_server(paths[names[0]], redis, log, "--writer-rate=0", *others)

        def start(names):
            started = time.perf_counter()
            with serving(names):
                return time.perf_counter() - started

        def medians(measure, *cases):
            runs = [[measure(*case) for case in cases] for _ in range(RUNS)]
            return list(map(statistics.median, zip(*runs, strict=True)))

        starts = medians(start, [NAMES], [NAMES[:1]])
        servers = [stack.enter_context(serving(names)) for names in (NAMES, NAMES[:1])]
        everywhere, at_one = spread(traffic(data), NAMES), spread(traffic(data), NAMES[:1])
        mixed, focused, alone = medians(
            lambda server, requests: drive(server, requests, streamed=True, outcomes=True)[0],
            (servers[0], everywhere),
            (servers[0], at_one),
            (servers[1], at_one),
        )
        processes = [psutil.Process(server.process.pid) for server in servers]
        before = [sum(process.cpu_times()[:2]) for process in processes]
        time.sleep(IDLE_SECONDS)
        idle = [
            (sum(process.cpu_times()[:2]) - spent) / IDLE_SECONDS
            for process, spent in zip(processes, before, strict=True)
        ]
        memory = [process.memory_info().rss / 2**20 for process in processes]
    return [
        compared("start, with twenty models", *starts, "one"),
        compared("server CPU per keystroke, all for one of the twenty", focused, alone, "one"),
        compared("the same, with the writers spread over all twenty", mixed, alone, "one"),
        compared("CPU per idle second", *idle, "one"),
        compared("memory", *memory, "one", "MiB"),
    ]


if __name__ == "__main__":
    main(report(twenty))
