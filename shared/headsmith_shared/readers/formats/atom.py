"""Atom (RFC 4287), and the draft that came before it."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import feed_title, markup_of, text_of
from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import Element, read_records, root_name


def recognises(source: Source) -> bool:
    return root_name(source) in ("feed", "entry")


def read(source: Source) -> Iterator[Entry]:
    brand = feed_title(source.opening, "entry")
    return read_records(source, "entry", lambda entry: _fields(entry) | {"brand": brand})


def _fields(entry: Element) -> Fields:
    # Extensions also use names such as "title" and "content", so only Atom's own namespace is read.
    own = f"{{{etree.QName(entry).namespace or ''}}}"
    summary, content = (markup_of(entry.find(own + name)) for name in ("summary", "content"))
    dates = (
        text_of(entry.find(own + name)) for name in ("published", "issued", "updated", "modified")
    )
    links = (
        link for link in entry.iterfind(own + "link") if link.get("rel") in (None, "alternate")
    )
    return {
        "title": text_of(entry.find(own + "title")),
        "lead": summary if content else "",
        "body": content or summary,
        "date": next(filter(None, dates), ""),
        "id": text_of(entry.find(own + "id")),
        "url": next((link.get("href") for link in links), ""),
        "status": "draft" if text_of(entry.find("{*}control/{*}draft")) == "yes" else "",
    }
