"""`phrasebar serve`: one worker, or several behind one port and one metrics page."""

import contextlib
import dataclasses
import logging
import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Iterable
from multiprocessing.connection import Connection, wait

import prometheus_client
from prometheus_client.metrics_core import Metric
from prometheus_client.parser import text_string_to_metric_families

from phrasebar.errors import ConfigError, PhrasebarError
from phrasebar.ngram.model import load_model
from phrasebar.policy.lexicon import Lexicon
from phrasebar.server.config import Config, split_address
from phrasebar.server.worker import Worker

log = logging.getLogger(__name__)


def serve(config: Config) -> None:
    config = dataclasses.replace(
        config,
        listen=_claim(config.listen),
        metrics=_claim(config.metrics),
        health=config.health and _claim(config.health),
    )
    lexicons = {name: Lexicon(load_model(path)) for name, path in config.models.items()}
    worker = Worker(config, lexicons)

    def announce(registry: prometheus_client.CollectorRegistry) -> None:
        host, port = split_address(config.metrics)
        prometheus_client.start_http_server(port, host, registry)
        addresses = {"listen": config.listen, "metrics": config.metrics}
        log.info(
            "serving", extra=addresses | {"models": worker.versions, "workers": config.workers}
        )

    if config.workers == 1:
        worker.run(lambda: announce(worker.metrics.registry))
        return
    with _Pool(worker, config.workers) as pool:
        registry = prometheus_client.CollectorRegistry()
        registry.register(pool)
        announce(registry)
        pool.wait()


def _claim(address: str) -> str:
    """Settle port 0, and check that the port is free: workers would share it silently."""
    host, port = split_address(address)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        with socket.create_server((host, port), family=family) as probe:
            return f"{address.rpartition(':')[0]}:{probe.getsockname()[1]}"
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigError(f"cannot listen on {address}: {cause}") from error


class _Pool(contextlib.AbstractContextManager["_Pool"]):
    """Forked workers, which share the models' pages. If one ends, all do."""

    def __init__(self, worker: Worker, size: int) -> None:
        fork = multiprocessing.get_context("fork")
        self._pipes: list[Connection] = []
        self._processes = []
        self._scraping = threading.Lock()
        self._stopping = False
        for number in range(size):
            ours, theirs = fork.Pipe()
            self._pipes.append(ours)
            self._processes.append(fork.Process(target=self._work, args=(worker, number, theirs)))
            self._processes[-1].start()
            theirs.close()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        for pipe in self._pipes:
            with contextlib.suppress(EOFError):  # `wait` reports a worker that died
                pipe.recv_bytes()

    def _work(self, worker: Worker, number: int, pipe: Connection) -> None:
        for inherited in self._pipes:
            inherited.close()

        def answer_scrapes() -> None:
            with contextlib.suppress(EOFError, OSError):
                pipe.send_bytes(b"ready")
                while pipe.recv_bytes():
                    pipe.send_bytes(prometheus_client.generate_latest(worker.metrics.registry))
            os.kill(os.getpid(), signal.SIGTERM)  # the parent is gone

        worker.run(threading.Thread(target=answer_scrapes, daemon=True).start, number)

    def collect(self) -> Iterable[Metric]:
        """Every worker's metrics, told apart by a `worker` label."""
        merged: dict[str, Metric] = {}
        with self._scraping:
            for number, pipe in enumerate(self._pipes):
                pipe.send_bytes(b"scrape")
                for family in text_string_to_metric_families(pipe.recv_bytes().decode()):
                    for sample in family.samples:
                        sample.labels["worker"] = str(number)
                    if merged.setdefault(family.name, family) is not family:
                        merged[family.name].samples += family.samples
        return merged.values()

    def wait(self) -> None:
        wait([process.sentinel for process in self._processes])
        if not self._stopping:
            raise PhrasebarError("a worker process ended, so the server is stopping")

    def _stop(self, *_: object) -> None:
        self._stopping = True
        for process in self._processes:
            process.terminate()

    def __exit__(self, *_: object) -> None:
        self._stop()
        for process in self._processes:
            process.join()
