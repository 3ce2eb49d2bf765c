"""JSON Lines: one article a line. A small file may also be one JSON object or array."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from headsmith_shared.readers.entries import Entry, Rejected, Unreadable
from headsmith_shared.readers.fields import entry_from_fields
from headsmith_shared.readers.source import TOO_LARGE, Source


def recognises(source: Source) -> bool:
    opens_an_object = re.match(r'(\[\s*)?\{\s*"', source.opening)
    return bool(opens_an_object) or source.suffix in ("json", "jsonl", "ndjson")


def read(source: Source) -> Iterator[Entry]:
    if re.match(r"\[|\{\s*\n", source.opening):
        yield from _read_document(source)
        return
    for number, line in source.lines():
        place = f"{source.name}:{number}"
        if line is None:
            yield Rejected(place, TOO_LARGE)
        elif line.strip():
            try:
                yield _entry(place, _parse(line.strip("\ufeff\n")))
            except Unreadable as error:
                yield Rejected(place, str(error))


def _read_document(source: Source) -> Iterator[Entry]:
    document = _parse(source.whole_text())
    for number, record in enumerate(document if isinstance(document, list) else [document], 1):
        yield _entry(f"{source.name}, item {number}", record)


def _parse(text: str) -> object:
    try:
        with suppress(RecursionError):
            return json.loads(text, strict=False)
    except ValueError as error:
        raise Unreadable(f"not valid JSON: {str(error).replace('line 1 ', '')}") from None
    raise Unreadable("its JSON is nested too deeply")


def _entry(place: str, record: object) -> Entry:
    if not isinstance(record, dict):
        return Rejected(place, "not a JSON object")
    return entry_from_fields(place, record)
