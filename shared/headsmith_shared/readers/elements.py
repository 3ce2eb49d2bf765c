"""Getting text and markup out of parsed XML."""

import re
from copy import deepcopy
from xml.sax.saxutils import escape

from lxml import etree
from lxml.html import HtmlElement

Element = etree._Element


def without_namespaces(record: Element) -> Element:
    """Strip namespaces in place, so that paths can use plain names.

    Use it only for formats in which no two names then clash.
    """
    for element in record.iter(etree.Element):
        element.tag = etree.QName(element).localname
        for name in [str(name) for name in element.attrib if "}" in str(name)]:
            element.set(name.partition("}")[2], element.attrib.pop(name))
    etree.cleanup_namespaces(record)
    return record


def text_of(element: Element | None) -> str:
    return "" if element is None else "".join(map(str, element.itertext())).strip()


def markup_of(element: Element | None) -> str:
    """An element's content as HTML or text, whether it is escaped markup or child elements."""
    if element is None or not len(element):
        return text_of(element)
    if isinstance(element, HtmlElement):
        return etree.tostring(element, method="html", encoding=str, with_tail=False)
    children = without_namespaces(deepcopy(element))
    # "c14n" writes <a/> as <a></a>, because an HTML parser would take <a/> as left open.
    parts = [
        etree.tostring(child, method="c14n").decode().replace("</br>", "")
        + escape(child.tail or "")
        for child in children
        if isinstance(child.tag, str)
    ]
    # Children with no text between them are treated as paragraphs, whatever their names.
    between = "" if element.xpath("text()[normalize-space()]") else "\n\n"
    return "<div>" + escape(element.text or "") + between.join(parts) + "</div>"


def feed_title(opening: str, record: str) -> str:
    """The title that stands before a feed's first record."""
    before = re.split(rf"<(?:\w+:)?{record}[\s>]", opening, maxsplit=1)[0]
    title = re.search(r"<(?:\w+:)?title(?:\s[^<>]*)?>(.{0,500}?)</(?:\w+:)?title>", before, re.S)
    return title[1] if title else ""
