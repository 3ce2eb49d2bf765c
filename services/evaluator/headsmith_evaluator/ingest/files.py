"""The events in a file: JSON, or another tool's table. Either may be gzipped."""

import gzip
import io
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from headsmith_evaluator.ab.design import about_test
from headsmith_evaluator.ingest.documents import split_document
from headsmith_evaluator.ingest.exports import ExportOptions, read_export
from headsmith_evaluator.ingest.validation import BadEvent, RawEvent, ids_in, read_event
from headsmith_evaluator.times import now
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.events.kafka import MAX_EVENT_BYTES
from headsmith_shared.events.sinks import SerialisedEvent
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source

_MAX_WHOLE_BYTES = 256 * 1024 * 1024  # The limit for files that cannot be read line by line.


class EventEntry(NamedTuple):
    """One record of an events file: its location, its event, and any error in it."""

    location: str
    # A bad event is sent too if possible, so that the evaluator keeps it as a dead letter.
    serialised: SerialisedEvent | None
    fault: str = ""


def read_events(
    path: str, options: ExportOptions, warn: Callable[[str], None]
) -> Iterator[EventEntry]:
    name = "stdin" if path == "-" else path
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else Path(path).open("rb") as file:
            source = Source(name, file.read, ReadOptions())
            if source.head.startswith(b"\x1f\x8b"):
                source = Source(name, gzip.GzipFile(fileobj=source.stream).read, source.options)
            if not source.opening:
                raise unreadable(name, "is empty")
            if source.opening.startswith(("{", "[")) or source.suffix in (".jsonl", ".ndjson"):
                yield from _json(source)
                return
            for location, event in read_export(name, _whole(source), options, warn):
                if isinstance(event, str):
                    yield EventEntry(location, None, event)
                else:
                    yield _checked(location, event.SerializeToString())
    except (OSError, EOFError, zlib.error) as error:
        raise unreadable(name, getattr(error, "strerror", None) or shorten(error)) from None


def _json(source: Source) -> Iterator[EventEntry]:
    first_line = source.opening.partition("\n")[0].strip()
    if first_line == "{" or first_line.startswith(("[", '{"events"')):
        content = _whole(source)
        text = content.decode(source.encoding, "replace").lstrip("\ufeff")
        if (payloads := split_document(text)) is not None:
            yield from (_checked(f"{source.name}#{n}", each) for n, each in enumerate(payloads, 1))
            return
        source = Source(source.name, io.BytesIO(content).read, source.options)
    for number, line in source.lines():
        location = f"{source.name}:{number}"
        if line is None:
            yield EventEntry(location, None, f"is over {MAX_EVENT_BYTES:,} bytes")
        elif line := line.strip().lstrip("\ufeff"):
            yield _checked(location, line.encode())


def _whole(source: Source) -> bytes:
    content = source.stream.read(_MAX_WHOLE_BYTES + 1)
    if len(content) > _MAX_WHOLE_BYTES:
        raise unreadable(source.name, f"is over {_MAX_WHOLE_BYTES >> 20} MiB: send it in parts")
    return content


def _checked(location: str, payload: bytes) -> EventEntry:
    try:
        event = read_event(RawEvent(payload, now()))
    except BadEvent as error:
        if len(payload) > MAX_EVENT_BYTES:
            return EventEntry(location, None, str(error))
        return EventEntry(location, SerialisedEvent(ids_in(payload).article, payload), str(error))
    key = event.article_id or about_test(event).test_id
    return EventEntry(location, SerialisedEvent(key, payload))
