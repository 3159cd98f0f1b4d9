"""What a gateway exports to Prometheus."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.connections = Gauge(
            "phrasebar_gateway_connections", "Open sockets with a good token.", registry=registry
        )
        self.refusals = Counter(
            "phrasebar_gateway_refusals", "Sockets turned away.", ["reason"], registry=registry
        )
        self.calls = Histogram(
            "phrasebar_gateway_call_seconds",
            "Time spent waiting for the server.",
            ["call", "code"],
            registry=registry,
            buckets=_BUCKETS,
        )
