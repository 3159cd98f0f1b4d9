"""Helpers for tests that use real processes."""

import contextlib
import json
import os
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.common import eventually
from phrasebar.cli.local.processes import PHRASEBAR, Running, wait_for_line
from phrasebar.store import events
from phrasebar.store.registry_io import update_registry
from phrasebar.trainer.logs.reader import Window, read_log
from phrasebar.v1.event_pb2 import Event, Ticket
from tests.forked import Command

ROOT = Path(__file__).parent.parent
LMPLZ = ROOT / "tests/ngram/lmplz"
DATA = Path(os.environ.get("TEST_DATA", ROOT / "../shared/data"))


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is not in the folder that TEST_DATA names")
    return DATA / name


def program(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on PATH")
    return shutil.which(name)


def run(*arguments, env=None, most_bytes=None, **piped):
    if piped:
        command = [*PHRASEBAR, *map(str, arguments)]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=240, env=env, **piped
        )
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        outputs = Path(folder, "stdout"), Path(folder, "stderr")
        stack.callback((process := Command(arguments, *outputs, env, most_bytes)).stop)
        code = process.wait(240)
        return subprocess.CompletedProcess(
            arguments, code, *(o.read_text("utf-8") for o in outputs)
        )


def serving(model, redis, log, *arguments):
    return listening(["serve", "--model", model, "--redis", redis, *arguments], log)


@contextlib.contextmanager
def listening(command, log):
    """A server or a gateway, on free ports unless the command gives others."""
    ports = ("--listen", "127.0.0.1:0", "--metrics", "127.0.0.1:0")
    process = Command([command[0], *ports, *command[1:]], log, log)
    try:
        ready = json.loads(wait_for_line(process, log, lambda line: '"event": "serving"' in line))
        yield Running(process, ready["listen"], log, ready["metrics"])
    finally:
        process.stop()


def result(*arguments, **options):
    done = run(*arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def refusal(*arguments, code=1, **options):
    """The one line that a failing command prints, within 2 GiB more than it starts with."""
    done = run(*arguments, most_bytes=2 << 30, **options)
    lines = [line for line in done.stderr.splitlines() if not line.startswith('{"time"')]
    assert (done.returncode, len(lines)) == (code, 1), done.stderr
    return lines[0]


def scrape(server):
    with urllib.request.urlopen(f"http://{server.metrics}/metrics", timeout=10) as page:
        return page.read().decode()


def metric(server, name, **labels):
    samples = (
        s for family in text_string_to_metric_families(scrape(server)) for s in family.samples
    )
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


def publish(store, policy, *clients, share=None):
    """Publish, and wait until each client's server has swapped."""
    update_registry(store, lambda state: state.publishing(policy, {}, share))
    for client in clients:
        eventually(lambda: client.suggest("").policy_version == policy.version)  # noqa: B023


def ticket_of(response):
    return Ticket.FromString(response.ticket[1:-16])


def stored_events(store):
    streams = (
        name for stream in events.streams(store) for name in (events.detached(stream), stream)
    )
    entries = (entry for stream in streams for entry in events.read(store, stream, None, 10**6))
    return [Event.FromString(entry.event) for entry in entries]


def archived(archive):
    return read_log(archive.path, Window(), 10**7)[0]


def make_certificate(stem):
    """A self-signed certificate for 127.0.0.1, and its key."""
    cert, key = stem.with_suffix(".crt"), stem.with_suffix(".key")
    options = f"req -x509 -newkey rsa:2048 -nodes -subj /CN={stem.name}"
    options += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *options.split(), "-out", cert, "-keyout", key],
        check=True,
        capture_output=True,
    )
    return cert, key
