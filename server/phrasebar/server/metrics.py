"""Prometheus metrics. No label comes from a request, and old policy versions are retired.

They are plain numbers until they are scraped, since the library's locks show in a keystroke.
"""

import itertools
import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.metrics_core import Metric
from prometheus_client.utils import floatToGoString

from phrasebar.store.status import JobStatus

_VERSIONS_KEPT = 16
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, math.inf)
_SUGGESTING, _OTHER_METHODS = ("Suggest", "SuggestStream"), ("ReportOutcomes", "ListModels")
_ERRORS = ("INVALID_ARGUMENT", "UNAUTHENTICATED", "RESOURCE_EXHAUSTED", "UNAVAILABLE", "INTERNAL")
_ADVICE = (("history", "came"), *(("neural", o) for o in ("came", "late", "shed", "failed")))
_PER_VERSION = {
    "tickets": "Tickets issued",
    "bars_shown": "Tickets reported",
    "waits": "Reported bars in which the timing policy showed nothing",
    "words_shown": "Words in reported bars",
    "bars_accepted": "Bars of which a word was accepted",
    "bars_undone": "Those of which a later revision took every word back",
    "words_accepted": "Words accepted",
    "words_undone": "Accepted words that a later revision took back",
}
_FAMILIES = {
    "counter": {
        "requests": "Requests, by status code",
        "advice": "Requests that asked an adviser",
        "network_tokens": "Tokens read",
        "outcomes": "Outcomes answered, repeats included",
        "policy_swaps": "Changes of the policies being served",
        **{name: f"{text}, in the logged sample" for name, text in _PER_VERSION.items()},
    },
    "histogram": {"request_seconds": "Time to answer"},
    "gauge": {
        "open_streams": "Open streams",
        "policy_info": "The policies being served",
        "model_info": "The models being served",
        "policy_refused": "1 while the registry names a policy that is bad",
        "policy_synced": "0 until the registry has been read once",
        "publishing_paused": "1 after a rollback, until `policy resume`",
        "redis_up": "Whether the last poll of Redis succeeded",
        "backlog_events": "Events in Redis, not yet archived",
        "job_finished_timestamp_seconds": "When a job last ran",
        "job_decision": "What its last run did",
        "job_figure": "Figures from its last run",
    },
}

Sample = tuple[str, str, dict[str, str], float]  # a family, a suffix, the labels and the value


class Answers:
    """The calls that succeeded, by method and by how long they took."""

    def __init__(self, methods: Iterable[str]) -> None:
        self._buckets = {method: [0] * len(_BUCKETS) for method in methods}
        self._seconds = dict.fromkeys(self._buckets, 0.0)

    def add(self, method: str, seconds: float) -> None:
        self._buckets[method][bisect_left(_BUCKETS, seconds)] += 1
        self._seconds[method] += seconds

    def samples(self) -> Iterator[Sample]:
        for method, counts in self._buckets.items():
            labels, at_most = {"method": method}, list(itertools.accumulate(counts))
            yield "requests", "_total", labels | {"code": "OK"}, at_most[-1]
            for bound, count in zip(map(floatToGoString, _BUCKETS), at_most, strict=True):
                yield "request_seconds", "_bucket", labels | {"le": bound}, count
            yield "request_seconds", "_count", labels, at_most[-1]
            yield "request_seconds", "_sum", labels, self._seconds[method]


class ModelMetrics:
    """A scrape reads these on another thread, so a mapping that may change size is copied."""

    def __init__(self, version: str) -> None:
        self.answers, self.advice = Answers(_SUGGESTING), dict.fromkeys(_ADVICE, 0)
        self.roles: Mapping[str, str] = {}  # the version of each policy being served
        self.jobs: Mapping[str, JobStatus] = {}
        self.swaps = self.backlog = 0
        self.refused = self.synced = self.paused = False
        # The policies' counts since they were last sent to Redis, for `phrasebar status`.
        self.unsent: Counter[tuple[str, str]] = Counter()
        self._version, self._policies = version, dict[str, dict[str, int]]()

    def count(self, version: str, name: str, amount: int = 1) -> None:
        (self._policies.get(version) or self.track(version))[name] += amount
        self.unsent[version, name] += amount

    def track(self, version: str) -> dict[str, int]:
        """Start a version's counts at 0, or mark them as recent."""
        counts = self._policies.pop(version, None) or dict.fromkeys(_PER_VERSION, 0)
        self._policies[version] = counts
        if len(self._policies) > _VERSIONS_KEPT:
            del self._policies[next(iter(self._policies))]
        return counts

    def samples(self) -> Iterator[Sample]:
        yield from self.answers.samples()
        for (adviser, outcome), count in self.advice.items():
            yield _total("advice", count, adviser=adviser, outcome=outcome)
        for version, counts in self._policies.copy().items():
            yield from (_total(name, count, version=version) for name, count in counts.items())
        for role, version in self.roles.items():
            yield _gauge("policy_info", 1, version=version, role=role)
        yield _gauge("model_info", 1, version=self._version)
        yield _total("policy_swaps", self.swaps)
        yield _gauge("policy_refused", self.refused)
        yield _gauge("policy_synced", self.synced)
        yield _gauge("publishing_paused", self.paused)
        yield _gauge("backlog_events", self.backlog)
        for task, job in self.jobs.items():
            yield _gauge("job_finished_timestamp_seconds", job.finished_at, task=task)
            yield _gauge("job_decision", 1, task=task, decision=job.decision)
            for figure, value in job.figures.items():
                yield _gauge("job_figure", value, task=task, figure=figure)


class Metrics:
    def __init__(self, model_versions: Mapping[str, str]) -> None:
        self.models = {name: ModelMetrics(version) for name, version in model_versions.items()}
        self.answers = Answers(_OTHER_METHODS)
        self.errors = dict.fromkeys(itertools.product(_SUGGESTING + _OTHER_METHODS, _ERRORS), 0)
        self.outcomes: Counter[str] = Counter()
        self.redis_up = False
        self.count_streams: Callable[[], int] = lambda: 0
        self.count_tokens: Callable[[], int] = lambda: 0
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def collect(self) -> Iterable[Metric]:
        families = {
            name: Metric(f"phrasebar_{name}", description, kind)
            for kind, descriptions in _FAMILIES.items()
            for name, description in descriptions.items()
        }
        for name, suffix, labels, value in self._samples():
            families[name].add_sample(families[name].name + suffix, labels, value)
        return families.values()

    def _samples(self) -> Iterator[Sample]:
        yield from self.answers.samples()
        for (method, code), count in self.errors.items():
            yield _total("requests", count, method=method, code=code)
        for status, count in dict(self.outcomes).items():
            yield _total("outcomes", count, status=status)
        yield _total("network_tokens", self.count_tokens())
        yield _gauge("open_streams", self.count_streams())
        yield _gauge("redis_up", self.redis_up)
        for model, metrics in self.models.items():
            for name, suffix, labels, value in metrics.samples():
                yield name, suffix, labels | {"model": model}, value


def _total(name: str, value: float, **labels: str) -> Sample:
    return name, "_total", labels, value


def _gauge(name: str, value: float, **labels: str) -> Sample:
    return name, "", labels, value
