"""A Word document, which is one article. Tracked changes are accepted, and comments left out."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile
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
# A table such as a template has for the slug, desk and embargo: several cells, and none of prose.
_TABLES_OF_DETAILS = "//tbl[count(.//tc[.//t]) > 1][not(.//tc[string-length() > 200])]"
_TITLES, _LEADS = ("title", "headline"), ("subtitle", "standfirst")
_HEADINGS = ("heading 1", "heading1")
_MAX_LINES_ABOVE_HEADING = 3


@dataclass(frozen=True)
class _Paragraph:
    """A paragraph, or a table's row, as Word shows it."""

    text: str
    style: str = ""
    is_detail: bool = False  # Whether it is in a table of details.


def fields(options: ReadOptions, archive: ZipFile) -> Fields:
    def part(name: str) -> Element:
        if archive.getinfo(name).file_size > options.max_record_bytes:
            raise Unreadable(f"its text unpacks to {options.too_large}")
        return without_namespaces(parse_xml(archive.read(name), options))

    document = part(next(filter(MAIN_PART.fullmatch, archive.namelist())))
    styles = part(_STYLES).findall("style") if _STYLES in archive.namelist() else []
    # A style's id is in the author's language, and its name in English.
    names = {each.get("styleId", ""): each.xpath("string(name/@val)") for each in styles}
    found = [each for each in _paragraphs(document, names) if each.style != "caption"]
    lead = " ".join(each.text for each in found if each.style in _LEADS)
    return {"lead": lead} | _title_and_body(found)


def _title_and_body(found: list[_Paragraph]) -> Fields:
    """A table of details above the title is for the desk, and no part of the story."""
    start = _title_position(found)
    if start is None:
        story = list(dropwhile(lambda each: each.is_detail, found))
        plain = plain_text.fields(_body(story))
        return plain if "title" in plain else {"body": _body(found)}
    end = start + 1
    while found[start].style in _TITLES and end < len(found) and found[end].style in _TITLES:
        end += 1
    above = [each for each in found[:start] if not each.is_detail]
    title = " ".join(each.text for each in found[start:end])
    return {"title": title, "body": _body(above + found[end:])}


def _title_position(found: list[_Paragraph]) -> int | None:
    for at, paragraph in enumerate(found):
        if paragraph.style in _TITLES:
            return at
    # A slug or a byline may stand above a heading, but one that follows a sentence is no title.
    lines_above = 0
    for at, paragraph in enumerate(found):
        if paragraph.style in _HEADINGS:
            return at
        if not paragraph.is_detail:
            lines_above += 1
            if paragraph.text.endswith(".") or lines_above > _MAX_LINES_ABOVE_HEADING:
                break
    return None


def _body(paragraphs: list[_Paragraph]) -> str:
    return "\n\n".join(each.text for each in paragraphs if each.style not in _LEADS)


def _paragraphs(document: Element, style_names: dict[str, str]) -> Iterator[_Paragraph]:
    """A table's row is one paragraph, as are two whose break was deleted."""
    for each in document.xpath(_UNSEEN):
        each.clear()
    tables_of_details = set(document.xpath(_TABLES_OF_DETAILS))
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
                style = str(paragraph.xpath("string(pPr/pStyle/@val)"))
                is_detail = next(paragraph.iterancestors("tbl"), None) in tables_of_details
                yield _Paragraph(text, style_names.get(style, style).lower(), is_detail)
            parts = []
    yield _Paragraph("".join(parts))
