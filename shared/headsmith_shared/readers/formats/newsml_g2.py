"""NewsML-G2: a news item, or a message or package of them."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import first_text, markup_of, without_namespaces
from headsmith_shared.readers.entries import Entry, Fields, NotAnArticle
from headsmith_shared.readers.formats import nitf
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import Element, read_records, root_name

_ROLE = "translate(@role, 'ABCDEFGHIJKLMNOPQRSTUVWXYZ', 'abcdefghijklmnopqrstuvwxyz')"


def recognises(source: Source) -> bool:
    root = root_name(source)
    return root in ("newsItem", "newsMessage") or (
        bool(root) and "iptc.org/std/nar/" in source.opening
    )


def read(source: Source) -> Iterator[Entry]:
    return read_records(source, "newsItem", lambda item: _fields(without_namespaces(item)))


def _fields(item: Element) -> Fields:
    kind = first_text(item, "itemMeta/itemClass/@qcode", "itemMeta/itemClass/@uri")
    if kind and not kind.lower().endswith(("text", "composite")):
        raise NotAnArticle(f"is an item of the class {kind[:60]}")
    content = _content(item)
    headline = "contentMeta/headline"
    leads = " or ".join(f"contains({_ROLE}, '{role}')" for role in ("summary", "teaser", "lead"))
    stated = {
        "title": first_text(
            item,
            f"{headline}[not(@role) or contains({_ROLE}, 'main')]",
            f"{headline}[not(contains({_ROLE}, 'sub'))]",
        ),
        "lead": first_text(item, f"contentMeta/description[{leads}]"),
        "date": first_text(
            item, "itemMeta/firstCreated", "contentMeta/contentCreated", "itemMeta/versionCreated"
        ),
        "brand": first_text(
            item,
            "itemMeta/provider/name",
            "itemMeta/provider/@literal",
            "substring-after(itemMeta/provider/@qcode, ':')",
        ),
        "id": item.get("guid"),
        "status": first_text(item, "itemMeta/pubStatus/@qcode"),
    }
    return content | {name: value for name, value in stated.items() if value}


def _content(item: Element) -> Fields:
    if (document := item.find("contentSet/inlineXML/nitf")) is not None:
        return nitf.fields(document)
    if (body := item.find("contentSet/inlineXML//body")) is not None:
        # The header holds keywords, the genre and the headline, which are not part of the body.
        etree.strip_elements(body, "header", with_tail=False)
        return {"body": markup_of(body)}
    inline = (item.find(f"contentSet/{name}") for name in ("inlineXML", "inlineData"))
    return {"body": next(filter(None, map(markup_of, inline)), "")}
