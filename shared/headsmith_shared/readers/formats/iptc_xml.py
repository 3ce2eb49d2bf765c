"""The news agencies' XML: NITF, and NewsML-G2, which may have NITF in it."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import Element, without_namespaces
from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.mapping import shipped_mappings
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import read_records, root_name

_NOT_THE_STORY = ("media", "note", "fn", "nitf-table-metadata", "tagline", "alt-code", "pronounce")
_AS_HTML = {"block": "div", "bq": "blockquote", "hl2": "h2", "nitf-table": "div"}


def recognises(source: Source) -> bool:
    """NITF may be inside an agency's own envelope."""
    return bool(root_name(source)) and (_is_newsml(source) or "<nitf" in source.opening)


def read(source: Source) -> Iterator[Entry]:
    name, fields = ("newsItem", _newsml) if _is_newsml(source) else ("nitf", _nitf)
    return read_records(source, name, lambda record: fields(without_namespaces(record)))


def _is_newsml(source: Source) -> bool:
    return root_name(source) in ("newsItem", "newsMessage") or "iptc.org/std/nar/" in source.opening


def _nitf(nitf: Element) -> Fields:
    etree.strip_elements(nitf, *_NOT_THE_STORY, with_tail=False)
    for element in nitf.iter(*_AS_HTML):
        element.tag = _AS_HTML[str(element.tag)]
    return shipped_mappings()["nitf"].apply(nitf)


def _newsml(item: Element) -> Fields:
    etree.strip_elements(item, "header", with_tail=False)  # Keywords, the genre and the headline.
    stated = shipped_mappings()["newsml-g2"].apply(item)
    if (nitf := item.find("contentSet/inlineXML/nitf")) is None:
        return stated
    return _nitf(nitf) | {name: each for name, each in stated.items() if each and name != "body"}
