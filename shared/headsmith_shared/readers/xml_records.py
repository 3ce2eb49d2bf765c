"""Cutting an XML file into its records, and having lxml parse each by itself.

A parser for the whole file, such as `iterparse`, must stop at the first error, or in its recovering
mode silently drop text. We promise that a broken record leaves the others whole. And since no
record is parsed with the file's DTD, no entity can read a file or expand without limit.
"""

import html
import re
from collections.abc import Callable, Iterator
from xml.sax.saxutils import escape

from lxml import etree

from headsmith_shared.errors import shorten
from headsmith_shared.readers.elements import Element
from headsmith_shared.readers.entries import Entry, Fields, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source

_ROOT = re.compile(
    r"(?si)(?:\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+"
    r"(?:<(?:[\w.-]+:)?([\w.-]+)[\s>/])?"
)
_SECTION = r"<!\[CDATA\[.*?(?:\]\]>|\Z)|<!--.*?(?:-->|\Z)"
_NAMESPACE = re.compile(r"""(xmlns(?::[\w.-]{1,40})?)=(?:"[^"<&]{0,300}"|'[^'<&]{0,300}')""")
# Common export errors that libxml2 refuses: HTML's entities, a bare "&" or "<", and controls.
_TO_REPAIR = re.compile(
    rf"(?s)({_SECTION})|&(?!(?:amp|lt|gt|quot|apos);)(?:(#?\w{{1,32}});)?|<(?=[\s\d=])"
)
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_SHORT_ENTITY = re.compile(r"""\s*([\w.-]+)\s+(["'])((?:[^&%<"']|&#\w+;){0,100})\2\s*""")


def root_name(source: Source) -> str:
    """The first element's name without its prefix, or "" if this is not XML."""
    found = _ROOT.match(source.opening)
    return (found[1] or "") if found else ""


def read_records(
    source: Source, name: str, extract: Callable[[Element], Fields]
) -> Iterator[Entry]:
    """An entry for each element of this name, whatever its prefix."""
    options, entities = source.options, _declared_entities(source.opening)
    tag, namespaces = rf"(?:[\w.-]{{1,40}}:)?{re.escape(name)}(?=[\s>/])", dict[str, str]()
    whole = re.compile(rf"(?s)<[^<>]*/>|(?:[^<]+|{_SECTION}|<(?!/{tag}))*+</{tag}\s*>")

    def repaired(found: re.Match[str]) -> str:
        text = entities.get(found[2]) or (html.unescape(found[0]) if found[2] else found[0])
        return found[1] or escape(text, {'"': "&quot;", "'": "&apos;"})

    def read(text: str) -> Fields:
        record = whole.match(text)
        added = text.count("&") * max(map(len, entities.values()), default=0)
        if (record.end() if record else len(text)) > options.max_record_bytes or (
            added > options.max_record_bytes
        ):
            raise Unreadable(options.too_large)
        if not (record or _open_section(text)):
            raise Unreadable(f"<{name}> is never closed")
        text = _ILLEGAL.sub("", _TO_REPAIR.sub(repaired, record[0] if record else text))
        return extract(_parse(text, namespaces, source))

    for line, text in _outside_sections(source, tag, whole):
        if re.match(f"<{tag}", text):
            yield entry(f"{source.name}:{line}", options, read, text)
        else:  # What stands before the first record.
            namespaces |= {each[1]: each[0] for each in _NAMESPACE.finditer(text[:100_000])}


def _outside_sections(
    source: Source, tag: str, whole: re.Pattern[str]
) -> Iterator[tuple[int, str]]:
    """The file, cut before each record. Within a comment or CDATA section, a tag is only text."""
    start, held, size, section, is_in_record = 0, list[str](), 0, "", False
    for line, text in source.pieces(re.compile(f"<{tag}")):
        section = _open_section(section + text)
        if not held:
            start, size = line, 0
            is_in_record = bool(section and re.match(f"<{tag}", text) and not whole.match(text))
        if size <= source.options.max_record_bytes:
            held.append(text)
        size += len(text)
        # A record that ends within one of its sections forgot to close it.
        if not section or (is_in_record and re.search(rf"</{tag}>\s*$", text[-300:])):
            yield start, "".join(held)
            held, section = [], ""
    if held:
        yield start, "".join(held)
    if held and not is_in_record:
        raise Unreadable(f"the rest of the file lies within an unclosed {section}")


def _open_section(text: str) -> str:
    """How the comment or CDATA section that is still open at the end began, if there is one."""
    *_, last = ["", *re.findall(_SECTION, text, re.S)]
    opening, closing = ("<!--", "-->") if last.startswith("<!--") else ("<![CDATA[", "]]>")
    return opening if last and not last.endswith(closing) else ""


def _declared_entities(opening: str) -> dict[str, str]:
    """The entities that the file defines as short plain text. Any other kind rejects the file."""
    entities, root = {}, _ROOT.match(opening)
    for declared in re.findall(r"<!ENTITY\s([^>]*)", root[0] if root and root[1] else opening):
        if not (plain := _SHORT_ENTITY.fullmatch(declared)):
            cause = "declares an XML entity that is external, nested or long"
            raise Unreadable(f"{cause}: {shorten(declared, 60)}")
        entities[plain[1]] = html.unescape(plain[3])
    return entities


def _parse(text: str, namespaces: dict[str, str], source: Source) -> Element:
    # A prefix that the file does not declare is its own namespace.
    used = set(re.findall(r"[<\s](?!xml(?:ns)?:)([A-Za-z][\w.-]{0,40}):[\w.-]{1,80}[\s/>=]", text))
    declared = {f"xmlns:{prefix}": f'xmlns:{prefix}="{prefix}"' for prefix in used} | namespaces
    document = f"<file {' '.join(declared.values())}>{text}</file>"
    return parse_xml(document, source.options)[0]


def parse_xml(document: str | bytes, options: ReadOptions) -> Element:
    try:
        parser = etree.XMLParser(resolve_entities=False, huge_tree=True, remove_comments=True)
        root = etree.fromstring(document, parser)
    except etree.XMLSyntaxError as error:
        if "Excessive depth" in error.msg:
            raise Unreadable(options.too_deep) from None
        cause = re.sub(r" line \d+|(?:\n|, line \d+, column \d+).*", "", error.msg, flags=re.S)
        raise Unreadable(f"not valid XML: {shorten(cause, 120)}") from None
    if root.getroottree().docinfo.doctype:
        raise Unreadable("has a DTD, which is never read")
    for record in root:
        check_depth(record, options)
    return root


def check_depth(record: Element, options: ReadOptions) -> None:
    if record.xpath("boolean(." + "/*" * options.max_depth + ")"):
        raise Unreadable(options.too_deep)
