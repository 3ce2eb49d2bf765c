"""The Kafka consumer. An offset is committed only after the database has its event."""

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

import structlog
from kafka import ConsumerRebalanceListener, KafkaConsumer, TopicPartition
from kafka.errors import KafkaError
from prometheus_client import CollectorRegistry, Gauge

from headsmith_evaluator.ingest.validation import RawEvent
from headsmith_evaluator.times import DAY, now
from headsmith_shared.errors import HeadsmithError, shorten
from headsmith_shared.events.kafka import KafkaOptions, connect, explain

log = structlog.get_logger()

_BATCH_EVENTS = 10_000
_BATCH_BYTES = 32 * 1024 * 1024
_BATCH_SECONDS = 0.5
_RETRY_SECONDS = 1
_LAG_SECONDS = 5
_TIMEOUT_MS = 5000


class _Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Notes when a consumer has joined its group, which may have no partition left for it."""

    has_joined = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self.has_joined = True

    def on_partitions_revoked(self, revoked: object) -> None:
        pass


class Consumer:
    """Reads events from Kafka in batches, stores them, and reports the consumer lag."""

    def __init__(
        self,
        options: KafkaOptions,
        group: str,
        record: Callable[[Sequence[RawEvent]], object],
        registry: CollectorRegistry,
    ) -> None:
        self._topic, self._record = options.topic, record
        self._settings = options.client_settings() | {
            "group_id": group,
            "enable_auto_commit": False,
            "auto_offset_reset": "earliest",
            "isolation_level": "read_committed",
            "max_poll_records": _BATCH_EVENTS,
            "max_partition_fetch_bytes": 4 * 1024 * 1024,
            "session_timeout_ms": 10_000,  # How long a killed member's partitions lie idle.
            "heartbeat_interval_ms": 1000,
            "metadata_max_age_ms": 10_000,  # How long a new topic or partition goes unnoticed.
        }
        self._lag = Gauge(
            "headsmith_consumer_lag", "Events not yet stored.", ["partition"], registry=registry
        )
        self._connected = Gauge(
            "headsmith_kafka_connected", "1 while the topic can be read.", registry=registry
        )
        self._measured_at = 0.0

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                consumer = connect(KafkaConsumer, **self._settings)
                try:
                    self._membership = _Membership()
                    consumer.subscribe([self._topic], listener=self._membership)
                    while not stop.is_set():
                        self._consume(consumer, stop)
                finally:
                    consumer.close(autocommit=False, timeout_ms=_TIMEOUT_MS)
            except (KafkaError, OSError) as error:
                # The next consumer resumes from the last commit.
                self._connected.set(0)
                log.warning("cannot read from Kafka", cause=explain(error))
                stop.wait(_RETRY_SECONDS)

    def _consume(self, consumer: KafkaConsumer, stop: threading.Event) -> None:
        raw_events, first_offsets = _gather(consumer)
        while raw_events:
            try:
                self._record(raw_events)
            except HeadsmithError:
                # The database is down, so try again. A bad event never raises: it becomes a dead
                # letter.
                self._measure_lag(consumer, first_offsets)
                if stop.wait(_RETRY_SECONDS):
                    return
            else:
                self._commit(consumer)
                break
        self._measure_lag(consumer, {})

    def _commit(self, consumer: KafkaConsumer) -> None:
        try:
            consumer.commit(timeout_ms=_TIMEOUT_MS)
        except KafkaError as error:
            # The batch may then be read again, which is harmless because events are deduplicated.
            log.warning("cannot commit offsets", cause=shorten(error))

    def _measure_lag(self, consumer: KafkaConsumer, unstored: dict[TopicPartition, int]) -> None:
        if time.monotonic() - self._measured_at < _LAG_SECONDS:
            return
        own, lags = consumer.assignment(), None
        with suppress(KafkaError):
            # Asking about no partition would succeed without a broker.
            asked = list(own or [TopicPartition(self._topic, 0)])
            ends = consumer.end_offsets(asked, timeout_ms=_TIMEOUT_MS)
            stored = {at: consumer.position(at, timeout_ms=_TIMEOUT_MS) for at in own} | unstored
            lags = {at: ends[at] - stored[at] for at in own if stored[at] is not None}
        # A partition has a high-water mark once a fetch from it has succeeded.
        has_fetched = not own or any(consumer.highwater(at) is not None for at in own)
        self._connected.set(lags is not None and self._membership.has_joined and has_fetched)
        if lags is not None:
            self._lag.clear()
            for at, lag in lags.items():
                self._lag.labels(at.partition).set(max(0, lag))
        self._measured_at = time.monotonic()


def _gather(consumer: KafkaConsumer) -> tuple[list[RawEvent], dict[TopicPartition, int]]:
    """Poll for a batch of events, and return it with its first offset in each partition.

    It polls several times, because one poll yields too few events to be worth a transaction.
    """
    raw_events: list[RawEvent] = []
    first_offsets: dict[TopicPartition, int] = {}
    size, began, latest = 0, time.monotonic(), now() + DAY
    while polled := consumer.poll(timeout_ms=30 if raw_events else 500):
        for at, records in polled.items():
            first_offsets.setdefault(at, records[0].offset)
            for each in records:
                # The offset orders events within one millisecond. A producer can set any timestamp,
                # so an implausible one is replaced.
                arrived = each.timestamp * 1000 + each.offset % 1000
                arrived = arrived if 0 < arrived < latest else now()
                source = f"{at.topic}/{at.partition}@{each.offset}"
                raw_events.append(RawEvent(each.value or b"", arrived, each.key or b"", source))
                size += len(each.value or b"")
        is_late = time.monotonic() - began > _BATCH_SECONDS
        if is_late or len(raw_events) >= _BATCH_EVENTS or size >= _BATCH_BYTES:
            break
    return raw_events, first_offsets
