"""WikiExtractor's output, in its <doc> form and as JSON Lines.

An encyclopedia's titles are not headlines, so its articles are for pre-training only.
"""

import re
from collections.abc import Iterator
from typing import Any

from headsmith_shared.readers.entries import Entry, Fields, Rejected
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.scanner import Scanner
from headsmith_shared.readers.source import Source

# The format looks like XML, but its attributes and text may be unescaped, so no XML parser is used.
_START = re.compile(r'<doc id="')
_END = re.compile(r'</doc>|(?=<doc id=")')
_DOC = re.compile(r'<doc id="([^"]*)"[^\n]*? url="([^"]*)" title="([^\n]*)">(.*)</doc>', re.S)


def recognises(source: Source) -> bool:
    return bool(re.match(r'<doc id="[^\n]* url="[^\n]* title="', source.opening[:2000]))


def read(source: Source) -> Iterator[Entry]:
    scanner = Scanner(source)
    while start := scanner.find(_START):
        location = f"{source.name}:{scanner.start_record(start)}"
        scanner.find(_END)
        if (text := scanner.end_record()) is None:
            yield Rejected(location, source.options.too_large)
        elif doc := _DOC.match(text):
            record = dict(zip(("id", "url", "title", "text"), doc.groups(), strict=True))
            yield entry(location, source.options, fields, record)
        else:
            yield Rejected(location, "<doc> is never closed, or lacks its url or title")


def is_record(record: dict[str, Any]) -> bool:
    return {"title", "text"} <= record.keys() and (
        "revid" in record or "?curid=" in str(record.get("url"))
    )


def fields(record: dict[str, Any]) -> Fields:
    return {
        "title": record["title"],
        "body": record["text"].replace("\n", "\n\n"),
        "id": record.get("id"),
        "url": record.get("url"),
        "pretrain_only": "wikinews." not in str(record.get("url")),
    }
