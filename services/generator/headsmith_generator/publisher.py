"""Telling the evaluator of each generation, without ever delaying or failing a request."""

import threading
import time
from collections import deque
from dataclasses import dataclass
from hashlib import sha256

import structlog
from prometheus_client import CollectorRegistry, Counter, Gauge

from headsmith.v1 import events_pb2
from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.options import PublishOptions
from headsmith_generator.preparation import slots_of
from headsmith_shared.errors import shorten
from headsmith_shared.events.kafka import MAX_EVENT_BYTES
from headsmith_shared.events.sinks import Refused, SerialisedEvent, Sink, batches

log = structlog.get_logger()

_FLUSH_SECONDS = 5
_LONGEST_PAUSE_SECONDS = 5
_FRAMING_BYTES = 32  # What adding the text and its flag adds to an event, besides the text.


@dataclass(frozen=True)
class Destination:
    """Where a generator sends its events, and what they hold."""

    sink: Sink
    options: PublishOptions


def generation_event(
    request: pb.GenerateRequest,
    response: pb.GenerateResponse,
    text: str,
    trial: events_pb2.Trial | None = None,
) -> events_pb2.Event:
    event = events_pb2.Event(
        id=response.generation_id,
        article_id=request.article.id,
        brand=request.article.brand,
        generation=events_pb2.Generation(
            generation_id=response.generation_id,
            model_version=response.model_version,
            purpose=request.purpose or pb.PURPOSE_EDITORIAL,
            suggestions=response.suggestions,
            trial=trial,
            slots=slots_of(request),
            draft_id=_draft_id(request.article),
        ),
    )
    event.time.GetCurrentTime()
    encoded, room = text.encode(), max(0, MAX_EVENT_BYTES - event.ByteSize() - _FRAMING_BYTES)
    event.generation.article_text = encoded[:room].decode(errors="ignore")
    event.generation.article_text_cut = len(encoded) > room
    return event


def _draft_id(article: pb.Article) -> str:
    if article.id or article.draft_id:
        return article.draft_id
    words = f"{article.lead} {article.body}".split()
    return sha256(f"{article.brand.casefold()}\n{' '.join(words)}".encode()).hexdigest()[:32]


class Publisher:
    """Sends events from a bounded buffer on its own thread, and drops new ones while it is full."""

    def __init__(self, destination: Destination, registry: CollectorRegistry) -> None:
        self._sink, self._options = destination.sink, destination.options
        self._waiting = deque[SerialisedEvent]()  # An event stays here until the sink has it.
        self._bytes = 0
        self._changed = threading.Condition()
        self._closed = False
        self._published = Counter("headsmith_events_published", "Events sent.", registry=registry)
        self._dropped = Counter(
            "headsmith_events_dropped",
            "Events lost to a full buffer or refused by the broker.",
            registry=registry,
        )
        buffered = Gauge("headsmith_events_buffered", "Events not yet sent.", registry=registry)
        buffered.set_function(lambda: len(self._waiting))
        threading.Thread(target=self._drain, name="publisher", daemon=True).start()

    def publish(
        self,
        request: pb.GenerateRequest,
        response: pb.GenerateResponse,
        text: str,
        trial: events_pb2.Trial | None,
    ) -> None:
        is_editorial = request.purpose in (pb.PURPOSE_UNSPECIFIED, pb.PURPOSE_EDITORIAL)
        text *= self._options.text and is_editorial
        event = generation_event(request, response, text, trial)
        payload = event.SerializeToString()
        with self._changed:
            if self._bytes + len(payload) > self._options.buffer_bytes:
                self._dropped.inc()
                return
            self._waiting.append(SerialisedEvent(event.article_id, payload))
            self._bytes += len(payload)
            self._changed.notify_all()

    def close(self) -> None:
        with self._changed:
            if not self._changed.wait_for(lambda: not self._waiting, _FLUSH_SECONDS):
                log.warning("events dropped at shutdown", events=len(self._waiting))
            self._closed = True
            self._changed.notify_all()

    def _drain(self) -> None:
        pause = 0.1
        while batch := self._next_batch():
            try:
                lost = self._send(batch)
            except Exception as error:  # Whatever it is, the next attempt may fare better.
                log.warning("cannot publish", cause=shorten(error), buffered=len(self._waiting))
                time.sleep(pause := min(2 * pause, _LONGEST_PAUSE_SECONDS))
                continue
            pause = 0.1
            self._published.inc(len(batch) - len(lost))
            self._dropped.inc(len(lost))
            for event, cause in lost:
                log.warning("event dropped", article_id=event.key, cause=cause)
            with self._changed:
                self._bytes -= sum(len(self._waiting.popleft().payload) for _ in batch)
                self._changed.notify_all()
        self._sink.close()

    def _send(self, batch: list[SerialisedEvent]) -> Refused:
        """An event that is refused may only be too large, so it is tried without its text."""
        shortened = []
        for event, _ in self._sink.send(batch):
            decoded = events_pb2.Event.FromString(event.payload)
            decoded.generation.article_text_cut |= bool(decoded.generation.article_text)
            decoded.generation.article_text = ""
            shortened.append(event._replace(payload=decoded.SerializeToString()))
        return self._sink.send(shortened) if shortened else []

    def _next_batch(self) -> list[SerialisedEvent]:
        """The next events to send. Empty once the publisher is closed."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed)
            return [] if self._closed else next(batches(self._waiting))
