"""What Prometheus is told of a generator's events."""

from prometheus_client import CollectorRegistry, Counter, Gauge

from headsmith_generator.delivery.backlog import Backlog
from headsmith_shared.events.labels import Label


class DeliveryMetrics:
    """Counts the events that are sent, lost and not written, and gauges those that wait."""

    def __init__(self, backlog: Backlog, registry: CollectorRegistry) -> None:
        self.oldest_of_others: str | None = None
        self.published = Counter("headsmith_events_published", "Events sent.", registry=registry)
        self.dropped = Counter(
            "headsmith_events_dropped",
            "Events lost to a full outbox, or damaged on disk.",
            registry=registry,
        )
        self.disk_errors = Counter(
            "headsmith_outbox_errors",
            "Times that the outbox's disk failed, or was too slow to take an event.",
            registry=registry,
        )
        buffered = Gauge(
            "headsmith_events_buffered",
            "Events not yet sent. Generators that share an outbox all count the same ones.",
            registry=registry,
        )
        buffered.set_function(lambda: len(backlog))
        oldest = Gauge(
            "headsmith_oldest_event_seconds",
            "The age of the oldest event that waits for this generator's sink, or for another.",
            ["sink"],
            registry=registry,
        )
        oldest.labels("own").set_function(lambda: _age(backlog.oldest()))
        oldest.labels("other").set_function(lambda: _age(self.oldest_of_others))


def _age(name: str | None) -> float:
    return Label.parse(name).age_seconds if name else 0
