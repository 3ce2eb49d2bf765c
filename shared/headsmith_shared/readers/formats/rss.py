"""RSS 0.9 to 2.0."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import Element, feed_title, markup_of, text_of
from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import read_records, root_name

# Maps a part of each extension's namespace to the prefix that it usually has.
_MODULES = {
    "purl.org/rss/1.0/modules/content": "content",
    "purl.org/dc/": "dc",
    "w3.org/2005/Atom": "atom",
    "/excerpt/": "excerpt",
    "wordpress.org/export/": "wp",
    "news.yandex.ru": "yandex",
}


def recognises(source: Source) -> bool:
    return root_name(source) in ("rss", "RDF")


def read(source: Source) -> Iterator[Entry]:
    brand = feed_title(source.opening, "item")
    return read_records(source, "item", lambda item: fields(children(item)) | {"brand": brand})


def children(item: Element) -> dict[str, Element]:
    """An item's children by their usual names, such as "content:encoded".

    The prefixes that the file itself chose do not matter.
    """
    own, found = etree.QName(item).namespace, {}
    for child in item.iterchildren(etree.Element, reversed=True):
        name = etree.QName(child)
        space = name.namespace or ""
        module = next((prefix for part, prefix in _MODULES.items() if part in space), space)
        found[name.localname if name.namespace == own else f"{module}:{name.localname}"] = child
    return found


def fields(item: dict[str, Element]) -> Fields:
    def first(*names: str) -> str:
        return next(filter(None, (text_of(item.get(name)) for name in names)), "")

    description = markup_of(item.get("description"))
    story = markup_of(item.get("content:encoded")) or first("yandex:full-text")
    return {
        "title": first("title", "dc:title"),
        "lead": description if story else "",
        "body": story or description,
        "date": first("pubDate", "dc:date", "atom:published", "atom:updated"),
        "id": first("guid", "link"),
        "url": first("link"),
    }
