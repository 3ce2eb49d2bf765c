"""A Word document, which is one article. Tracked changes are accepted, and comments left out."""

import re
from collections.abc import Iterator
from itertools import takewhile
from zipfile import ZipFile

from headsmith_shared.readers.elements import Element, without_namespaces
from headsmith_shared.readers.entries import Fields, Unreadable
from headsmith_shared.readers.formats import plain_text
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.xml_records import parse_xml
from headsmith_shared.text.markup import as_superscript

MAIN_PART, _STYLES = re.compile(r"word/document\d*\.xml"), "word/styles.xml"
_SIGNS = {"br": "\n", "cr": "\n", "tab": " ", "noBreakHyphen": "-"}
# Deleted, struck-out and hidden text, and the second copy that a text box has for old programs.
_UNSEEN = """//Fallback | //r[parent::del or parent::moveFrom or
    (rPr/vanish | rPr/strike | rPr/dstrike)[not(@val = '0' or @val = 'false')]]"""
_HAS_A_CELL_AFTER = "self::p[not(following-sibling::p[1])]/parent::tc/following-sibling::tc[1]"


def fields(options: ReadOptions, archive: ZipFile) -> Fields:
    def part(name: str) -> Element:
        if archive.getinfo(name).file_size > options.max_record_bytes:
            raise Unreadable(f"its text unpacks to {options.too_large}")
        return without_namespaces(parse_xml(archive.read(name), options))

    document = part(next(filter(MAIN_PART.fullmatch, archive.namelist())))
    styles = part(_STYLES).findall("style") if _STYLES in archive.namelist() else []
    # A style's id is in the author's language, and its name in English.
    names = {each.get("styleId"): each.xpath("string(name/@val)") for each in styles}
    found = [(names.get(style, style).lower(), text) for style, text in _paragraphs(document)]
    titles, leads = (
        [at for at, (style, _) in enumerate(found) if style in wanted]
        for wanted in (("title", "headline"), ("subtitle", "standfirst"))
    )
    # A slug or a byline may stand above a heading, but one that follows a sentence is no title.
    top = enumerate(takewhile(lambda each: not each[1].endswith("."), found[:4]))
    titles = titles or [at for at, (style, _) in top if re.fullmatch("heading ?1", style)][:1]
    titles = [at for count, at in enumerate(titles) if at == titles[0] + count]
    left_out = {*titles, *leads, *(at for at, each in enumerate(found) if each[0] == "caption")}
    body = "\n\n".join(text for at, (_, text) in enumerate(found) if at not in left_out)
    title, lead = (" ".join(found[at][1] for at in each) for each in (titles, leads))
    return {"lead": lead} | ({"title": title, "body": body} if title else plain_text.fields(body))


def _paragraphs(document: Element) -> Iterator[tuple[str, str]]:
    """The style and text of each. A table's row is one, as are two whose break was deleted."""
    for each in document.xpath(_UNSEEN):
        each.clear()
    parts = list[str]()
    for paragraph in document.iter("p"):
        for run in paragraph.iter("r"):
            if next(run.iterancestors("p")) is paragraph:  # A text box has its own paragraphs.
                pieces = run.iterchildren("t", *_SIGNS)
                text = "".join(_SIGNS.get(str(each.tag), each.text or "") for each in pieces)
                is_raised = run.find("rPr/vertAlign[@val='superscript']") is not None
                parts.append(as_superscript(text) if is_raised else text)
        if parts and paragraph.xpath(_HAS_A_CELL_AFTER):
            parts.append(" ")
        elif parts and paragraph.find("pPr/rPr/del") is None:
            if text := "".join(parts).strip():
                yield paragraph.xpath("string(pPr/pStyle/@val)"), text
            parts = []
    yield "", "".join(parts)
