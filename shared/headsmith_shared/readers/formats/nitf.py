"""NITF, the IPTC's News Industry Text Format."""

from collections.abc import Iterator

from lxml import etree

from headsmith_shared.readers.elements import first_text, markup_of, without_namespaces
from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.source import Source
from headsmith_shared.readers.xml_records import Element, read_records, root_name

_NOT_THE_STORY = ("media", "note", "fn", "nitf-table-metadata", "tagline", "alt-code", "pronounce")
_AS_HTML = {"block": "div", "bq": "blockquote", "hl1": "h2", "hl2": "h2", "nitf-table": "div"}


def recognises(source: Source) -> bool:
    """Whether the file is NITF, either bare or inside an agency's own XML envelope."""
    return root_name(source) == "nitf" or (bool(root_name(source)) and "<nitf" in source.opening)


def read(source: Source) -> Iterator[Entry]:
    return read_records(source, "nitf", lambda nitf: fields(without_namespaces(nitf)))


def fields(nitf: Element) -> Fields:
    etree.strip_elements(nitf, *_NOT_THE_STORY, with_tail=False)
    contents = nitf.findall("body/body.content")
    for element in (element for content in contents for element in content.iter(*_AS_HTML)):
        element.tag = _AS_HTML[str(element.tag)]
    top, about = "body/body.head", "head/docdata"
    return {
        "title": first_text(nitf, f"{top}/hedline/hl1", "head/title"),
        "lead": markup_of(nitf.find(f"{top}/abstract")),
        "body": "".join(map(markup_of, contents)),
        "date": first_text(
            nitf,
            "head/pubdata/@date.publication",
            f"{about}/date.release/@norm",
            f"{about}/date.issue/@norm",
            f"{top}/dateline/story.date/@norm",
        ),
        "brand": first_text(
            nitf,
            f"{top}/distributor",
            "head/pubdata/@name",
            f"{about}/doc-id/@regsrc",
            f"{about}/doc.copyright/@holder",
        ),
        "id": first_text(nitf, f"{about}/doc-id/@id-string"),
        "url": first_text(nitf, "head/pubdata/@ex-ref"),
        # With a reference, the status is that of the earlier document which this one replaces.
        "status": first_text(nitf, f"{about}[not(@management-doc-idref)]/@management-status"),
    }
