"""Destinations for events. Sending twice is safe, because the evaluator deduplicates by id."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

from kafka import KafkaProducer
from kafka.errors import (
    CorruptRecordError,
    InvalidRecordError,
    KafkaError,
    MessageSizeTooLargeError,
    RecordListTooLargeError,
)

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.events.kafka import KafkaOptions, connect, explain

_BATCH_EVENTS = 5000
_BATCH_BYTES = 4 * 1024 * 1024
_SEND_SECONDS = 30
# The fault is in an event, so sending it again would not help.
_REFUSALS = (
    MessageSizeTooLargeError,
    RecordListTooLargeError,
    InvalidRecordError,
    CorruptRecordError,
)


class SerialisedEvent(NamedTuple):
    """An event as bytes, with its Kafka partition key."""

    key: str  # Events with one key keep their order. It is the article's id, if there is one.
    payload: bytes


Refused = list[tuple[SerialisedEvent, str]]  # Each with its cause.


def batches(events: Iterable[SerialisedEvent]) -> Iterator[list[SerialisedEvent]]:
    """Group events into batches that are each small enough for one call of `Sink.send`."""
    batch, size = [], 0
    for event in events:
        batch.append(event)
        size += len(event.payload)
        if len(batch) == _BATCH_EVENTS or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


class Sink(Protocol):
    """A destination to which events can be sent."""

    def send(self, events: Sequence[SerialisedEvent]) -> Refused:
        """Store the events and return those that can never be, or raise `HeadsmithError`."""

    def close(self) -> None: ...


class EvaluatorSink:
    """Sends events straight to an evaluator's Record method, and counts the results."""

    def __init__(self, record: Callable[[pb.RecordRequest], pb.RecordResponse]) -> None:
        self._record = record
        self.results = Counter[str]()

    def send(self, events: Sequence[SerialisedEvent]) -> Refused:
        response = self._record(pb.RecordRequest(payloads=[each.payload for each in events]))
        self.results.update(
            stored=response.stored,
            duplicates=response.duplicates,
            dropped=response.dropped,
            set_aside=len(response.set_aside),
        )
        return []  # The evaluator keeps even a bad event.

    def close(self) -> None:
        """There is nothing to close, because the caller owns the connection."""


class KafkaSink:
    """Sends events to a Kafka topic.

    It connects on the first send, so that a broker that is down does not delay a server's start.
    """

    def __init__(self, options: KafkaOptions) -> None:
        self._options, self._settings = options, options.client_settings()
        self._producer: KafkaProducer | None = None

    def send(self, events: Sequence[SerialisedEvent]) -> Refused:
        try:
            failed = self._try(events)
            # One bad event fails its whole batch, so each is tried alone.
            refused = Refused()
            for event, error in (each for suspect, _ in failed for each in self._try([suspect])):
                if not isinstance(error, _REFUSALS):
                    raise error
                size = f"{len(event.payload):,} bytes"
                refused.append((event, f"Kafka refuses its {size}: {explain(error)}"))
            return refused
        except (KafkaError, OSError) as error:
            self.close()  # Otherwise the producer's queue would grow with each attempt.
            message = f"cannot send to Kafka at {self._options.brokers}: {explain(error)}"
            raise HeadsmithError(Reason.NOT_SERVING, message) from None

    def _try(self, events: Sequence[SerialisedEvent]) -> list[tuple[SerialisedEvent, KafkaError]]:
        """Returns the events that failed for good. A fault that may pass is raised."""
        self._producer = producer = self._producer or connect(
            KafkaProducer,
            **self._settings,
            batch_size=256 * 1024,
            linger_ms=20,
            max_block_ms=10_000,
            request_timeout_ms=10_000,
            delivery_timeout_ms=_SEND_SECONDS * 1000,
        )
        topic, failed = self._options.topic, []
        sent = [producer.send(topic, data, key.encode() or None) for key, data in events]
        deadline = time.monotonic() + _SEND_SECONDS
        # `flush` is not used, since it fails if the broker makes the producer split a batch.
        for event, result in zip(events, sent, strict=True):
            try:
                result.get(timeout=max(0, deadline - time.monotonic()))
            except KafkaError as error:
                if not isinstance(error, _REFUSALS) and type(error) is not KafkaError:
                    raise
                failed.append((event, error))
        if failed:
            self.close()  # A failed batch leaves a gap in the producer's sequence numbers.
        return failed

    def close(self) -> None:
        if producer := self._producer:
            self._producer = None
            try:
                producer.close(timeout=0)
            except KafkaError:  # With events unsent, it gives up before it has ended its thread.
                producer._sender.force_close()
