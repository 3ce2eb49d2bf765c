"""In-house XML, read with a mapping file or else by the usual names of its elements."""

import re
from collections.abc import Iterator
from copy import deepcopy
from functools import partial

from lxml import etree

from headsmith_shared.readers.columns import article_fields, fields_of_names
from headsmith_shared.readers.elements import Element, markup_of, without_namespaces
from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.mapping import FormatMapping
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import read_records, root_name

_RECORD_OR_BODY = re.compile(
    r"(?i)<(/?)(?:\w+:)?(?:(article|story|item|post|record|row|doc|document)|body|text|content)[\s>]"
)


def recognises(source: Source) -> bool:
    declared = re.match(r"<\?xml|<!DOCTYPE[^>]*\[", source.opening) or source.suffix == ".xml"
    root = root_name(source)
    is_archive = root.lower() in ("articles", "stories", "items", "posts", "archive", "export")
    return is_archive or (
        bool(declared) and root.lower() != "html" and source.opening.startswith("<")
    )


def read(source: Source) -> Iterator[Entry]:
    options = source.options
    if options.mapping:
        return read_records(source, options.mapping.record, partial(_mapped, options.mapping))
    return read_records(source, _record_name(source), partial(_by_name, options))


def _record_name(source: Source) -> str:
    """Guess the name of the element that holds one article.

    It is the innermost element with a usual name around the first body. Any element further out
    wraps the whole file.
    """
    around: list[str] = []
    first = ""
    for closes, name in _RECORD_OR_BODY.findall(source.opening):
        first = first or name
        if name:
            around = around[:-1] if closes else [*around[-20:], name]
        elif around:
            return around[-1]
    return first or root_name(source) or "article"


def _by_name(options: ReadOptions, record: Element) -> Fields:
    children: dict[str, list[str]] = {}
    for child in without_namespaces(record).iterchildren(etree.Element):
        children.setdefault(str(child.tag), []).append(markup_of(child))
    # Repeated body elements are paragraphs. For any other field, the first element is used.
    values = {
        name: texts if "body" in fields_of_names([name], options) else texts[0]
        for name, texts in children.items()
    }
    return article_fields(dict(record.items()) | values, options)


def _mapped(mapping: FormatMapping, record: Element) -> Fields:
    # Copy the record out of its document, so that a path that starts with "/" starts at the record.
    return mapping.apply(without_namespaces(deepcopy(record)))
