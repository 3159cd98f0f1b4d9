"""Real processes under SIGKILL, stalls and failover. The tests run short versions of these."""

import contextlib
import functools
import random
import signal
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from redis import Redis

from benchmarks.common import LOG_ALL, eventually, main, table
from phrasebar.cli.local.processes import (
    PHRASEBAR,
    child,
    embedded_redis,
    free_port,
    local_server,
    redis_binary,
    wait_for_line,
)
from phrasebar.client import Client, ClientError
from phrasebar.policy.policy import REFERENCE
from phrasebar.store import registry, registry_io
from phrasebar.store.connection import Store
from phrasebar.trainer.logs.archive import Archive
from phrasebar.trainer.logs.reader import Window, stream_log
from phrasebar.v1.event_pb2 import Ticket
from phrasebar.v1.suggestion_pb2 import OUTCOME_STATUS_STORED, Outcome

PATIENCE_SECONDS = 180
patiently = functools.partial(eventually, seconds=PATIENCE_SECONDS, pause=0.001)


class Traffic:
    """Writers who like long words, revise their outcomes, and retry until they are acknowledged."""

    def __init__(self, servers, pause=0.0):
        self._servers, self._pause, self._stop = servers, pause, threading.Event()
        self.acknowledged = {}  # ticket id: revision
        self.sent = {}  # (ticket id, revision): words accepted
        self.outcomes = 0

    @contextlib.contextmanager
    def flowing(self):
        with contextlib.ExitStack() as stack, ThreadPoolExecutor() as threads:
            self._clients = [
                stack.enter_context(Client(server, deadline=5)) for server in self._servers
            ]
            writing = threads.submit(self._write)
            try:
                yield self
            finally:
                self._stop.set()
                writing.result()

    def _write(self):
        while not self._stop.wait(self._pause):
            writer = str(random.randrange(60))
            responses = [
                self._retry(Client.suggest, "The food was ", writer_id=writer) for _ in range(25)
            ]
            for revision in range(2):
                batch = {
                    Ticket.FromString(r.ticket[1:-16]).id.hex(): self._outcome(r, revision)
                    for r in responses
                    if not revision or random.random() < 0.5
                }
                self.sent |= {(ticket, revision): o.words_accepted for ticket, o in batch.items()}
                if set(self._retry(Client.report, list(batch.values()))) - {OUTCOME_STATUS_STORED}:
                    raise AssertionError("a good outcome was refused")
                self.acknowledged |= dict.fromkeys(batch, revision)
                self.outcomes += len(batch)

    def _outcome(self, response, revision):
        long = [sum(len(word) >= 6 for word in offer.words) for offer in response.suggestions]
        slot = long.index(max(long))
        words = long[slot] + revision if long[slot] > 1 and random.random() < 0.9 else 0
        words = min(words, len(response.suggestions[slot].words))
        return Outcome(ticket=response.ticket, slot=slot, words_accepted=words, revision=revision)

    def _retry(self, call, *arguments, **fields):
        give_up = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                return call(random.choice(self._clients), *arguments, **fields)
            except ClientError:
                if time.monotonic() > give_up:
                    raise
                time.sleep(0.01)

    def audit(self, archive):
        rows = [row for batch in stream_log(archive.path, Window()) for row in batch.to_pylist()]
        revisions = {row["id"]: row["revision"] for row in rows}
        return {
            "lost": sum(
                revisions.get(ticket, -1) < revision
                for ticket, revision in self.acknowledged.items()
            ),
            "repeated": len(rows) - len(revisions),
            "wrong": sum(
                self.sent.get((row["id"], row["revision"])) != row["words_accepted"] for row in rows
            ),
        }


class Deployment(contextlib.ExitStack):
    """Redis, two servers and a trainer. Each method below `start` is a fault, and its repair."""

    def start(self, model, folder):
        self._model, self._folder, self._port = model, folder, free_port()
        self.addresses = [f"127.0.0.1:{free_port()}" for _ in range(2)]
        self._start_redis()
        self.store, self.archive = Store(self._redis.address), Archive(folder / "archive")
        registry_io.update_registry(self.store, lambda state: state.publishing(REFERENCE, {}))
        self._servers = [self._start_server(address) for address in self.addresses]

    def kill_a_server(self):
        index = random.randrange(2)
        self._kill(self._servers[index].process)
        self._servers[index] = self._start_server(self.addresses[index])

    def kill_redis(self):
        self._kill(self._redis.process)
        time.sleep(random.random())
        self._start_redis()

    def stall_redis(self):
        self._redis.process.send_signal(signal.SIGSTOP)
        time.sleep(2.5)
        self._redis.process.send_signal(signal.SIGCONT)

    def kill_the_trainer_at_random(self):
        moment = time.monotonic() + 3 * random.random()
        return self._kill_trainer_when(lambda: time.monotonic() > moment)

    def kill_the_trainer_mid_archive(self):
        """As it writes a file, or between that and the deletion from Redis."""
        pattern = random.choice(["events/*/*.draft", "events/*/*.parquet"])
        before = set(self.archive.path.glob("events/*/*"))
        return self._kill_trainer_when(lambda: set(self.archive.path.glob(pattern)) - before)

    def kill_the_trainer_mid_publish(self):
        """Once Redis has the new policy, as the archive is about to get its copy."""
        registry_io.update_registry(self.store, lambda state: state.publishing(REFERENCE, {}))
        before = registry_io.read_digest(self.store)
        return self._kill_trainer_when(lambda: registry_io.read_digest(self.store) != before)

    def _kill_trainer_when(self, condition):
        """Return False if the trainer finished first."""
        quickly = ("--settle", "0", "--max-bars", "4000", "--objective", "paper")
        places = ("--redis", self._redis.address, "--archive", self.archive.path)
        command = [*PHRASEBAR, "train", "--model", self._model, *places, *quickly]
        with child(command, log := self._folder / "trainer.log") as trainer:
            patiently(lambda: condition() or trainer.poll() is not None)
            self._kill(trainer)
        if trainer.returncode not in (0, -signal.SIGKILL):
            raise AssertionError(log.read_text())
        return trainer.returncode != 0

    def _start_redis(self):
        self._redis = self.enter_context(embedded_redis(self._folder / "redis", port=self._port))

    def _start_server(self, address):
        log = self._folder / f"server-{time.time_ns()}.log"
        return self.enter_context(
            local_server(self._model, self._redis.address, log, "--listen", address, *LOG_ALL)
        )

    def _kill(self, process: subprocess.Popen):
        process.kill()
        process.wait()


def fault_run(model, folder, outcomes, pause=0.0):
    """Return the faults that struck, the outcomes acknowledged, and the archive's audit."""
    names = [name for name in vars(Deployment) if name.startswith(("kill", "stall"))]
    struck = Counter()
    with Deployment() as deployment:
        deployment.start(model, folder)
        with Traffic(deployment.addresses, pause).flowing() as traffic:
            patiently(lambda: traffic.outcomes > 2000)
            for _ in range(100):
                for name in random.sample(names, len(names)):
                    time.sleep(0.5 * random.random())
                    # A trainer may finish before it is killed.
                    struck[name] += any(getattr(deployment, name)() is not False for _ in range(9))
                if traffic.outcomes >= outcomes:
                    break
        deployment.archive.sync(deployment.store)
        state = registry_io.read_registry(deployment.store)
        if (
            registry.Registry.parse((deployment.archive.path / "registry.json").read_bytes())
            != state
        ):
            raise AssertionError("the archive's copy of the registry is stale")
        state.policy(state.live)
    return struck, traffic.outcomes, traffic.audit(deployment.archive)


@contextlib.contextmanager
def sentinel_group(folder):
    """A primary, a replica and three sentinels. Yields the URL and both Redis servers."""
    with contextlib.ExitStack() as stack:
        primary = stack.enter_context(
            embedded_redis(folder / "primary", "--repl-diskless-sync-delay", "0")
        )
        port = primary.address.rpartition(":")[2]
        replica = stack.enter_context(
            embedded_redis(folder / "replica", "--replicaof", "127.0.0.1", port)
        )
        patiently(
            lambda: (
                Redis.from_url(primary.address).info().get("slave0", {}).get("state") == "online"
            )
        )
        ports = [free_port() for _ in range(3)]
        for number in ports:
            (config := folder / f"{number}.conf").write_text(
                f"bind 127.0.0.1\nport {number}\nsentinel monitor main 127.0.0.1 {port} 2\n"
                "sentinel down-after-milliseconds main 1500\nsentinel failover-timeout main 3000\n"
            )
            sentinel = stack.enter_context(
                child([redis_binary(), config, "--sentinel"], log := config.with_suffix(".log"))
            )
            wait_for_line(sentinel, log, lambda line: "+slave" in line)
        patiently(
            lambda: all(
                Redis("127.0.0.1", n).sentinel_master("main")["num-other-sentinels"] == 2
                for n in ports
            )
        )
        yield f"redis+sentinel://{','.join(f'127.0.0.1:{n}' for n in ports)}/main", primary, replica


def fail_over(traffic, primary, outcomes):
    """Kill the primary amid traffic. Return the seconds for which outcomes were refused."""
    with traffic.flowing():
        patiently(lambda: traffic.outcomes > outcomes / 2)
        primary.process.kill()
        killed, count = time.monotonic(), traffic.outcomes
        patiently(lambda: traffic.outcomes > count + 100)
        pause = time.monotonic() - killed
        patiently(lambda: traffic.outcomes > outcomes)
    return pause


def kills(data):
    with tempfile.TemporaryDirectory() as folder:
        struck, outcomes, audit = fault_run(data.model, Path(folder), 100_000)
    table(["fault", "times"], [[name.replace("_", " "), times] for name, times in struck.items()])
    table(["outcomes acknowledged", *audit], [[f"{outcomes:,}", *audit.values()]])


def failovers(data):
    rows = []
    for _ in range(5):
        with (
            tempfile.TemporaryDirectory() as name,
            sentinel_group(folder := Path(name)) as (url, primary, _),
            local_server(data.model, url, folder / "server.log", *LOG_ALL) as server,
        ):
            pause = fail_over(traffic := Traffic([server.address]), primary, 5000)
            (archive := Archive(folder / "archive")).sync(Store(url))
            rows.append([traffic.outcomes, f"{pause:.1f}", *traffic.audit(archive).values()])
    table(["outcomes acknowledged", "seconds refused", "lost", "repeated", "wrong"], rows)


if __name__ == "__main__":
    main(kills, failovers)
