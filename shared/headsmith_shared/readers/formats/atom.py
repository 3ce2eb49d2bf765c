"""Atom (RFC 4287), and the draft that came before it."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import Element, feed_title, markup_of, text_of
from headsmith_shared.readers.entries import Entry, Fields, NotAnArticle
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import read_records, root_name

_BLOGGER = "{http://schemas.google.com/blogger/2018}"


def recognises(source: Source) -> bool:
    return root_name(source) in ("feed", "entry")


def read(source: Source) -> Iterator[Entry]:
    brand = feed_title(source.opening, "entry")
    return read_records(source, "entry", lambda entry: _fields(entry) | {"brand": brand})


def _fields(entry: Element) -> Fields:
    # Blogger's exports have the blog's comments and settings as entries too.
    term = entry.xpath("string(*[@scheme='http://schemas.google.com/g/2005#kind']/@term)")
    kind = (str(term).partition("#")[2] or text_of(entry.find(f"{_BLOGGER}type"))).lower()
    if kind in ("comment", "settings", "template"):
        raise NotAnArticle(f"is a Blogger {kind}")
    is_draft = text_of(entry.find("{*}control/{*}draft")).lower() == "yes"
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
        "status": "draft" if is_draft else text_of(entry.find(f"{_BLOGGER}status")),
        "pretrain_only": kind == "page",
    }
