"""Figures for operators. They are kept in Redis so that they outlive the process that made them."""

import time
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from phrasebar.store.connection import Store

_HOUR = 3600


class JobStatus(BaseModel):
    """The last run of a batch job."""

    format: Literal[1] = 1
    finished_at: float
    decision: str
    reason: str = ""
    figures: dict[str, float] = {}


def write_job(store: Store, job: str, status: JobStatus) -> None:
    with store.primary(key := store.key("jobs")) as redis:
        redis.hset(key, job, status.model_dump_json())


def read_jobs(store: Store) -> dict[str, JobStatus]:
    with store.primary(key := store.key("jobs")) as redis:
        stored: Any = redis.hgetall(key)
    jobs = {}
    for job, document in stored.items():
        try:
            jobs[job.decode()] = JobStatus.model_validate_json(document)
        except ValidationError:
            continue  # the job's next run replaces it
    return jobs


def add_tallies(store: Store, counts: Mapping[tuple[str, str], int]) -> None:
    """Add to this hour's counts, each keyed by policy version and name."""
    key = _tally_key(store, time.time())
    with store.primary(key) as redis, redis.pipeline(transaction=False) as pipeline:
        for (version, name), count in counts.items():
            pipeline.hincrby(key, f"{version} {name}", count)
        pipeline.expire(key, 3 * _HOUR)
        pipeline.execute()


def read_tallies(store: Store) -> dict[str, Counter[str]]:
    """The counts of this hour and the last, by policy version."""
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for key in (_tally_key(store, time.time() - _HOUR), _tally_key(store, time.time())):
        with store.primary(key) as redis:
            stored: Any = redis.hgetall(key)
        for field, count in stored.items():
            version, name = field.decode().split()
            tallies[version][name] += int(count)
    return dict(tallies)


def _tally_key(store: Store, when: float) -> str:
    return store.key(f"tallies:{int(when // _HOUR)}")
