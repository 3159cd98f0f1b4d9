"""Commands that run and end, and growth with the size of the model and of the log."""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import kenlm
import numpy as np
import pyarrow as pa

from benchmarks.baselines import AuthorsMethod
from benchmarks.common import CACHE, compared, main, report, table
from benchmarks.serving import mean_time, traffic
from phrasebar.cli.local.processes import PHRASEBAR, embedded_redis, local_server
from phrasebar.ngram.arpa.convert import export_arpa
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.policy.policy import REFERENCE
from phrasebar.policy.presets import DEFAULT
from phrasebar.policy.sampler import Sampler
from phrasebar.store.connection import Store
from phrasebar.store.pseudonyms import COHORTS
from phrasebar.store.registry_io import update_registry
from phrasebar.text.corpus import Corpus
from phrasebar.trainer.logs import archive_files
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.simulation.offline import read_queries
from phrasebar.trainer.simulation.population import TYPIST, Population

# A process forked from this large one would inherit its peak memory, so a small one measures.
_MEASURE = """import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr)
seconds = time.perf_counter() - started
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)"""


def run(*command, times=1):
    """The median seconds and peak MiB of a command, and what it printed."""
    done = [
        subprocess.run(
            [sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True
        )
        for _ in range(times)
    ]
    if done[-1].returncode:
        raise RuntimeError(done[-1].stderr)
    return *np.median([list(map(float, d.stdout.split())) for d in done], axis=0), done[-1].stderr


def arpa(data):
    if not (path := CACHE / "reviews.arpa").exists():
        export_arpa(data.lexicon.model, path)
    return path


def bar_time(lexicon, data):
    queries = read_queries(lexicon, [request.text_before_cursor for request in traffic(data)])
    sampler, random = Sampler(lexicon, REFERENCE), np.random.default_rng(0)
    return statistics.median(
        mean_time(lambda q: sampler.draw(q, 3, 6, random), queries) for _ in range(5)
    ), queries


def bar(data):
    ours, queries = bar_time(data.lexicon, data)
    authors, random = AuthorsMethod(data.lexicon, arpa(data)), np.random.default_rng(0)
    return [
        compared(
            "a bar, in process",
            ours,
            mean_time(lambda q: authors.draw(q, random), queries[::100]),
            "the authors' method",
        )
    ]


def build_with_kenlm(text, folder, times):
    if not (shutil.which("lmplz") and shutil.which("build_binary")):
        return None, None
    options = "-o 5 --prune 0 0 1 -S 2G --discount_fallback".split()  # noqa: SIM905
    first = run(
        "lmplz", *options, "-T", folder, "--text", text, "--arpa", folder / "arpa", times=times
    )
    second = run("build_binary", folder / "arpa", folder / "binary", times=times)
    return first[0] + second[0], max(first[1], second[1])


def building(data):
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for millions in (0.1, 1, 10):
            text = data.tokenized(millions)
            ours = run(
                *PHRASEBAR, "model", "build", "--tokenized", text, "-o", folder / "m", times=3
            )
            theirs = build_with_kenlm(text, folder, 3)
            rows.append(
                compared(
                    f"`model build --tokenized`, {millions}M tokens",
                    ours[0],
                    theirs[0],
                    "lmplz + build_binary",
                )
            )
        rows.append(compared("its peak memory", ours[1], theirs[1], "lmplz", unit="MiB"))
        raw = run(*PHRASEBAR, "model", "build", data.train, "-o", folder / "m")
        rows.append(
            compared(
                f"`model build` from gzipped raw text, in {raw[1]:.0f} MiB",
                raw[0],
                theirs[0],
                "lmplz + build_binary",
            )
        )
        imported = run(*PHRASEBAR, "model", "import", arpa(data), "-o", folder / "m")[0]
        binary = run("build_binary", arpa(data), folder / "binary")[0] if theirs[0] else None
        rows.append(compared("`model import`, with its check", imported, binary, "build_binary"))
        loaded = binary and mean_time(kenlm.Model, [str(folder / "binary")] * 5)
        rows.append(
            compared(
                "loading and checking a model",
                mean_time(load_model, [data.model] * 5),
                loaded,
                "KenLM's binary",
            )
        )
    return rows


def starting(data):
    python = run(sys.executable, "-c", "import typer", times=7)[0]
    libraries = run(sys.executable, "-c", "import grpc, numba, redis", times=3)[0]
    with tempfile.TemporaryDirectory() as name, embedded_redis(Path(name)) as redis:
        readies = []
        for _ in range(3):
            started = time.perf_counter()
            with local_server(data.model, redis.address, Path(name, "log")):
                readies.append(time.perf_counter() - started)
    swap = mean_time(lambda policy: Sampler(data.lexicon, policy), [REFERENCE] * 5)
    return [
        compared(
            "`phrasebar --help`", run(*PHRASEBAR, "--help", times=7)[0], python, "importing typer"
        ),
        compared(
            "`serve`, until ready", statistics.median(readies), libraries, "importing its libraries"
        ),
        compared(
            "tables for a swap",
            swap,
            mean_time(np.exp, [np.zeros(len(data.lexicon.model.trie.word))] * 5),
            "one exp per n-gram",
        ),
    ]


def fill_archive(data, archive, store, bars, typists):
    """Up to 200,000 simulated bars, repeated under new ticket ids."""
    archive.sync(store)
    kind, policy = (TYPIST, DEFAULT) if typists else ("long-words", REFERENCE)
    update_registry(store, lambda state: state.publishing(policy, {}))
    lines = Corpus([data.folder / "chat/train.txt.gz"]) if typists else data.learning
    log, _ = Population(data.lexicon, lines, kind, COHORTS).simulate(policy, min(bars, 200_000))
    folder = archive.path / "events" / time.strftime("%Y-%m-%d")
    for start in range(0, bars, len(log)):
        ids = pa.array([os.urandom(12).hex() for _ in range(len(log))])
        part = log.set_column(0, "id", ids)[: bars - start]
        archive_files.write(folder, map(pa.table, part.to_batches(2 * archive_files.FEWEST_ROWS)))


def train(data, bars, typists=False):
    with tempfile.TemporaryDirectory() as name, embedded_redis(Path(name)) as redis:
        fill_archive(
            data, archive := Archive(Path(name, "archive")), Store(redis.address), bars, typists
        )
        options = (
            "--model",
            data.model,
            "--redis",
            redis.address,
            "--archive",
            archive.path,
            "--settle",
            0,
        )
        seconds, memory, output = run(*PHRASEBAR, "train", *options, "--dry-run")
        if "would_publish" not in output:
            raise RuntimeError(output)
        return seconds, memory, run(*PHRASEBAR, "evaluate", archive.path, "--model", data.model)[0]


def training(data):
    seconds, _, evaluating = train(data, 2000)
    authors, random = AuthorsMethod(data.lexicon, arpa(data)), np.random.default_rng(0)
    one_pass = 2000 * mean_time(
        lambda q: authors.draw(q, random),
        read_queries(data.lexicon, ["I ", "It was ", "The "] * 10),
    )
    baseline = "one pass of the authors' method, scaled from 30 bars"
    return [
        compared("`train`, 2,000 bars", seconds, one_pass, baseline),
        compared("`evaluate`, 2,000 bars", evaluating, one_pass, "the same"),
    ]


def large_logs(data):
    cases = ((30_000, True), (10**6, True), (10**6, False))
    train(data, *cases[0])  # compiles the kernels
    results = {case: train(data, *case) for case in cases}
    table(
        ["bars in the archive", "of", "`train`", "peak memory", "`evaluate`"],
        [
            [
                f"{n:,}",
                "typists" if typists else "six-word phrases",
                f"{s:.0f} s",
                f"{m:,.0f} MiB",
                f"{e:.0f} s",
            ]
            for (n, typists), (s, m, e) in results.items()
        ],
    )


def large_models(data):
    rows = []
    with tempfile.TemporaryDirectory() as name:
        for millions in (0.1, 1, 10, 100):
            seconds, memory, _ = run(
                *PHRASEBAR,
                "model",
                "build",
                "--tokenized",
                data.tokenized(millions),
                "-o",
                path := Path(name, str(millions)),
            )
            lexicon = Lexicon(load_model(path))
            rows.append(
                [
                    f"{millions}M",
                    f"{sum(lexicon.model.counts):,}",
                    f"{seconds:.1f} s",
                    f"{memory:,.0f} MiB",
                    f"{bar_time(lexicon, data)[0] * 1e6:.0f} µs",
                ]
            )
    table(["tokens", "n-grams", "build", "peak memory", "a bar"], rows)


ROWS = (bar, building, starting, training)

if __name__ == "__main__":
    main(*map(report, ROWS), large_logs, large_models)
