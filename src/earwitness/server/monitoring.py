"""Prometheus metrics. No label takes its value from a client."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

BUCKETS_SECONDS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "earwitness_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.latency = Histogram(
            "earwitness_request_seconds",
            "From a request's headers to the start of its answer.",
            ["route"],
            registry=registry,
            buckets=BUCKETS_SECONDS,
        )
        self.queued = Gauge(
            "earwitness_queued_requests", "Arriving, waiting or being scored.", registry=registry
        )
        self.calls = Gauge("earwitness_live_calls", "Streams that are open.", registry=registry)
        self.audio = Counter("earwitness_audio_seconds", "Audio scored.", registry=registry)
        self.verdicts = Counter(
            "earwitness_verdicts", "Verdicts given.", ["task", "verdict"], registry=registry
        )
