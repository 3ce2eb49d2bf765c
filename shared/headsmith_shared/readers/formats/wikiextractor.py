"""WikiExtractor's output, in its <doc> form and as JSON Lines.

An encyclopedia's titles are not headlines, so its articles are for pre-training only.
"""

import re
from collections.abc import Iterator
from typing import Any

from headsmith_shared.readers.entries import Entry, Fields, Rejected
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.source import Source

# The format looks like XML, but its attributes and text may be unescaped, so no XML parser is used.
_START = re.compile(r'<doc id="')
_DOC = re.compile(r'<doc id="([^"]*)"[^\n]*? url="([^"]*)" title="([^\n]*)">(.*)</doc>', re.S)


def recognises(source: Source) -> bool:
    return bool(re.match(r'<doc id="[^\n]* url="[^\n]* title="', source.opening[:2000]))


def read(source: Source) -> Iterator[Entry]:
    for line, text in source.pieces(_START):
        if doc := _DOC.match(text):
            record = dict(zip(("id", "url", "title", "text"), doc.groups(), strict=True))
            yield entry(f"{source.name}:{line}", source.options, fields, record)
        elif _START.match(text):
            yield Rejected(f"{source.name}:{line}", "<doc> is never closed, or lacks its title")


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
