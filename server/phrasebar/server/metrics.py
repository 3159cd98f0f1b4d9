"""Prometheus metrics. No label comes from a request, and old policy versions are retired."""

import itertools
import math
from bisect import bisect_left
from collections import Counter as Counts
from collections.abc import Callable, Iterable, Mapping

from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector
from prometheus_client.metrics_core import CounterMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from phrasebar.store.status import JobStatus

_VERSIONS_KEPT = 16
_BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5, math.inf)
_METHODS = ("Suggest", "SuggestStream", "ReportOutcomes")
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


class Answers:
    """What each request counts. Plain numbers, since the library's locks show in a keystroke."""

    def __init__(self) -> None:
        self.errors = dict.fromkeys(itertools.product(_METHODS, _ERRORS), 0)
        self.advice = dict.fromkeys(_ADVICE, 0)
        self.count_tokens: Callable[[], int] = lambda: 0
        self._buckets = {method: [0] * len(_BUCKETS) for method in _METHODS}
        self._seconds = dict.fromkeys(_METHODS, 0.0)

    def add(self, method: str, seconds: float) -> None:
        self._buckets[method][bisect_left(_BUCKETS, seconds)] += 1
        self._seconds[method] += seconds

    def collect(self) -> Iterable[Metric]:
        requests = CounterMetricFamily(
            "phrasebar_requests", "Requests, by status code", labels=["method", "code"]
        )
        latency = HistogramMetricFamily(
            "phrasebar_request_seconds", "Time to answer", labels=["method"]
        )
        for method, counts in self._buckets.items():
            at_most = list(itertools.accumulate(counts))
            requests.add_metric([method, "OK"], at_most[-1])
            latency.add_metric(
                [method],
                list(zip(map(floatToGoString, _BUCKETS), at_most, strict=True)),
                self._seconds[method],
            )
        for labels, count in self.errors.items():
            requests.add_metric(labels, count)
        advice = CounterMetricFamily(
            "phrasebar_advice", "Requests that asked an adviser", labels=["adviser", "outcome"]
        )
        for labels, count in self.advice.items():
            advice.add_metric(labels, count)
        tokens = CounterMetricFamily("phrasebar_network_tokens", "Tokens read", self.count_tokens())
        return requests, latency, advice, tokens


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, description: str, *labels: str) -> Counter:
            return Counter(f"phrasebar_{name}", description, labels, registry=registry)

        def gauge(name: str, description: str, *labels: str) -> Gauge:
            return Gauge(f"phrasebar_{name}", description, labels, registry=registry)

        self.answers = Answers()
        registry.register(self.answers)
        self.streams = gauge("open_streams", "Open streams")
        self.outcomes = counter("outcomes", "Outcomes answered, repeats included", "status")
        self.swaps = counter("policy_swaps", "Changes of the policies being served")
        self.policy = gauge("policy_info", "The policies being served", "version", "role")
        self.model = gauge("model_info", "The model being served", "version")
        self.refused = gauge("policy_refused", "1 while the registry names a policy that is bad")
        self.synced = gauge("policy_synced", "0 until the registry has been read once")
        self.paused = gauge("publishing_paused", "1 after a rollback, until `policy resume`")
        self.redis_up = gauge("redis_up", "Whether the last poll of Redis succeeded")
        self.backlog = gauge("backlog_events", "Events in Redis, not yet archived")
        self._job_time = gauge("job_finished_timestamp_seconds", "When a job last ran", "task")
        self._job_decision = gauge("job_decision", "What its last run did", "task", "decision")
        self._job_figure = gauge("job_figure", "Figures from its last run", "task", "figure")
        self._per_version = {
            name: counter(name, f"{description}, in the logged sample", "version")
            for name, description in _PER_VERSION.items()
        }
        self._versions: dict[str, dict[str, Counter]] = {}
        # The same counts since they were last sent to Redis, for `phrasebar status`.
        self.unsent: Counts[tuple[str, str]] = Counts()

    def count(self, version: str, name: str, amount: int = 1) -> None:
        (self._versions.get(version) or self.track(version))[name].inc(amount)
        self.unsent[version, name] += amount

    def track(self, version: str) -> dict[str, Counter]:
        """Start a version's counters at 0, or mark them as recent."""
        self._versions.pop(version, None)
        counters = {name: family.labels(version) for name, family in self._per_version.items()}
        self._versions[version] = counters
        if len(self._versions) > _VERSIONS_KEPT:
            del self._versions[oldest := next(iter(self._versions))]
            for family in self._per_version.values():
                family.remove(oldest)
        return counters

    def show_jobs(self, jobs: Mapping[str, JobStatus]) -> None:
        self._job_decision.clear()
        self._job_figure.clear()
        for job, status in jobs.items():
            self._job_time.labels(job).set(status.finished_at)
            self._job_decision.labels(job, status.decision).set(1)
            for name, value in status.figures.items():
                self._job_figure.labels(job, name).set(value)
