"""The thread that sends the backlog to the sink."""

import threading
import time
from contextlib import ExitStack

import structlog

from headsmith.v1.events_pb2 import Event
from headsmith_generator.delivery.backlog import Backlog
from headsmith_generator.delivery.keeper import Keeper
from headsmith_generator.delivery.metrics import DeliveryMetrics
from headsmith_shared.errors import HeadsmithError, shorten
from headsmith_shared.events.outbox import DamagedEvent, Outbox
from headsmith_shared.events.sinks import SerialisedEvent, Sink

log = structlog.get_logger()

_FLUSH_SECONDS = 5
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.2, 5.0  # During an outage.
_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 1.0, 60.0  # For events that were put off.
_OUTAGES = ("UNAVAILABLE", "DEADLINE_EXCEEDED", "UNAUTHENTICATED", "CANCELLED")


class Sender:
    """Removes each event once the sink has it, and puts off those that the sink refuses.

    A refusal may be an operator's mistake, so it never loses an event.
    """

    def __init__(
        self, sink: Sink, outbox: Outbox, backlog: Backlog, keeper: Keeper, metrics: DeliveryMetrics
    ) -> None:
        self._sink, self._outbox, self._backlog = sink, outbox, backlog
        self._keeper, self._metrics = keeper, metrics
        self._retry_at, self._retry_seconds = 0.0, _FIRST_RETRY_SECONDS
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="event-sender", daemon=True)
        self._thread.start()

    def close(self) -> None:
        deadline = time.monotonic() + _FLUSH_SECONDS
        self._backlog.wait_until_sent(_FLUSH_SECONDS)
        self._closed.set()
        self._backlog.close()
        self._thread.join(max(0, deadline - time.monotonic()))

    def _run(self) -> None:
        pause = 0.0
        while not self._closed.wait(pause):
            is_retry = time.monotonic() >= self._retry_at and bool(self._backlog.next_retries())
            names = self._backlog.next_batch(timeout=0 if is_retry else _FIRST_RETRY_SECONDS)
            if pause:
                # One event finds out if the outage is over. It is a new one each time, in case
                # the outage is only what a certain event does to the sink.
                names = names[:1]
            try:
                self._deliver(names)
                if is_retry:
                    names = self._backlog.next_retries()
                    self._retry(names)
            except Exception as error:  # Whatever it is, the next attempt may fare better.
                log.warning("cannot publish", cause=shorten(error), buffered=len(self._backlog))
                self._backlog.send_last(names)
                pause = min(max(2 * pause, _FIRST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
            else:
                pause = 0
        self._sink.close()

    def _retry(self, names: list[str]) -> None:
        """Go on at once if any was taken, since the fault may have been mended."""
        if self._deliver(names) < len(names):
            self._retry_seconds = _FIRST_RETRY_SECONDS
            return
        self._retry_at = time.monotonic() + self._retry_seconds
        self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)

    def _deliver(self, names: list[str]) -> int:
        """Returns how many were put off. An outage is raised."""
        put_off = []
        with ExitStack() as claims:
            events = {}
            for name in names:
                try:
                    events[name] = self._claim(name, claims)
                except FileNotFoundError:  # It was erased, or another generator has sent it.
                    self._backlog.finish(name, has_file=False)
                except DamagedEvent:
                    log.warning("event dropped", cause="its file is damaged", file=name)
                    self._metrics.dropped.inc()
                    self._keeper.discard(name)
                except BlockingIOError:  # Another generator is sending it.
                    put_off.append(name)
                except OSError as error:
                    log.warning("cannot read an event", cause=error.strerror, file=name)
                    self._metrics.disk_errors.inc()
                    put_off.append(name)
            refused = self._send(events) if events else {}
        if refused:
            name, cause = next(iter(refused.items()))
            example = {"article_id": events[name].article_id, "brand": events[name].brand}
            log.warning("events refused", events=len(refused), cause=cause, file=name, **example)
        put_off += refused
        for name in put_off:
            self._backlog.put_off(name)
        return len(put_off)

    def _claim(self, name: str, claims: ExitStack) -> Event:
        event = self._backlog.in_memory(name)
        if event is None:
            return claims.enter_context(self._outbox.claim(name))
        return event

    def _send(self, events: dict[str, Event]) -> dict[str, str]:
        """Returns the names of those that were refused, with the causes."""
        try:
            refused = self._offer(events)
        except Exception as error:
            if _is_outage(error):
                raise
            if len(events) == 1:
                return dict.fromkeys(events, shorten(error))
            # An evaluator refuses a whole call because of one event, so each is tried alone.
            refused = {}
            for name, event in events.items():
                refused |= self._send({name: event})
            return refused
        for name in events:
            if name not in refused:
                self._metrics.published.inc()
                self._keeper.discard(name)
        return refused

    def _offer(self, events: dict[str, Event]) -> dict[str, str]:
        """An event that a broker refuses may only be too large, so it is tried without its text."""
        refused, shortened = self._try(events), {}
        for name in refused:
            if events[name].generation.article_text:
                shortened[name] = _without_text(events[name])
        if shortened:
            for name in shortened.keys() - self._try(shortened).keys():
                article_id, cause = events[name].article_id, refused.pop(name)
                log.warning("event sent without its text", article_id=article_id, cause=cause)
        return refused

    def _try(self, events: dict[str, Event]) -> dict[str, str]:
        names = {
            SerialisedEvent(event.article_id, event.SerializeToString()): name
            for name, event in events.items()
        }
        return {names[event]: cause for event, cause in self._sink.send(list(names))}


def _is_outage(error: Exception) -> bool:
    """Whether the sink would have failed with any other events too."""
    if isinstance(error, HeadsmithError):
        return error.code in _OUTAGES
    return isinstance(error, OSError)


def _without_text(event: Event) -> Event:
    shortened = Event()
    shortened.CopyFrom(event)
    shortened.generation.article_text = ""
    shortened.generation.article_text_cut = True
    return shortened
