"""Splitting an XML file into its records, and parsing each by itself.

A parser for the whole file must stop at the first error, or in its recovering mode silently drop
text from there on. Here an invalid record does not affect the others. And since no record is parsed
with the file's DTD, no entity can read a file, fetch a URL or expand without limit.
"""

import html
import re
from collections.abc import Callable, Iterator
from functools import partial
from xml.sax.saxutils import escape

from lxml import etree

from headsmith_shared.errors import shorten
from headsmith_shared.readers.entries import Entry, Fields, Rejected, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.scanner import Scanner
from headsmith_shared.readers.source import Source

Element = etree._Element

_PROLOGUE = re.compile(
    r"(?:\s+|<\?.*?\?>|<!--.*?-->|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>)*+", re.S | re.I
)
_ENDINGS = {"<![CDATA[": re.compile(r"\]\]>"), "<!--": re.compile("-->")}
_NAMESPACE = r"""xmlns(?::[\w.-]{1,40})?=(?:"[^"<&]{0,300}"|'[^'<&]{0,300}')"""
_CDATA = re.compile(r"(<!\[CDATA\[.*?(?:\]\]>|\Z))", re.S)
_ILLEGAL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TO_REPAIR = re.compile(r"&(?!(?:amp|lt|gt|quot|apos);)(?:(#?\w{1,32});)?|<(?=[\s\d=])")
_MAX_ENTITY_CHARACTERS = 100
_MAX_NAMESPACES = 200


def root_name(source: Source) -> str:
    """The first element's name without its prefix, or "" if this is not XML."""
    prologue = _PROLOGUE.match(source.opening)
    root = re.match(
        r"<(?:[\w.-]+:)?([\w.-]+)[\s>/]", source.opening[prologue.end() if prologue else 0 :]
    )
    return root[1] if root else ""


def read_records(
    source: Source, name: str, extract: Callable[[Element], Fields]
) -> Iterator[Entry]:
    """An entry for each element of this name, whatever its prefix."""
    options, entities = source.options, _declared_entities(source.opening)
    namespaces: dict[str, str] = {}
    opening = rf"<((?:[\w.-]{{1,40}}:)?{re.escape(name)})(?=[\s>/])"
    between = re.compile(rf"<!\[CDATA\[|<!--|{opening}|{_NAMESPACE}")
    scanner = Scanner(source)

    def read(text: str) -> Fields:
        return extract(_parse(_repair(text, entities, source), namespaces, source))

    while mark := scanner.find(between):
        if mark[0] in _ENDINGS:
            if not scanner.find(_ENDINGS[mark[0]]):
                raise Unreadable(f"the rest of the file lies within an unclosed {mark[0]}")
        elif not mark[1]:
            if len(namespaces) < _MAX_NAMESPACES:
                namespaces[mark[0].partition("=")[0]] = mark[0]
        else:
            location = f"{source.name}:{scanner.start_record(mark)}"
            closed = _find_end(scanner, mark[1])
            if (text := scanner.end_record()) is None:
                yield Rejected(location, options.too_large)
            elif not closed:
                yield Rejected(location, f"<{mark[1]}> is never closed")
            else:
                yield entry(location, options, read, text)


def _find_end(scanner: Scanner, tag: str) -> bool:
    """Move past the end of the current record, and return whether it was closed.

    Records do not nest, so the start of another means that this one was cut short.
    """
    name = re.escape(tag)
    inside = re.compile(rf"<!\[CDATA\[|<!--|</{name}\s{{0,20}}>|(?=<{name}[\s>/])")
    first_tag_end = scanner.find(re.compile("/?>"))
    if first_tag_end and first_tag_end[0] == "/>":
        return True
    while (mark := scanner.find(inside)) and mark[0] in _ENDINGS:
        # A record boundary inside a comment or CDATA section means that the section was never
        # closed.
        boundary = rf"</{name}>(?=\s{{0,200}}<{name}[\s>])"
        end = scanner.find(re.compile(f"{_ENDINGS[mark[0]].pattern}|{boundary}"))
        if end and end[0].startswith("</"):
            return True  # The parser will report what is wrong.
    return bool(mark and mark[0])


def _declared_entities(opening: str) -> dict[str, str]:
    """The entities that the file defines as short plain text. Any other kind rejects the file."""
    prologue, entities = _PROLOGUE.match(opening), {}
    declarations = (
        opening if not prologue or opening.startswith("<!", prologue.end()) else prologue[0]
    )
    for declaration in re.findall(r"<!ENTITY\s([^>]*)", declarations):
        plain = re.fullmatch(r"""\s*([\w.-]+)\s+(["'])((?:[^&%<"']|&#\w+;)*)\2\s*""", declaration)
        if not plain or len(plain[3]) > _MAX_ENTITY_CHARACTERS:
            cause = "declares an XML entity that is external, nested or long"
            raise Unreadable(f"{cause}: {shorten(declaration, 60)}")
        entities[plain[1]] = html.unescape(plain[3])
    return entities


def _repair(text: str, entities: dict[str, str], source: Source) -> str:
    """Repair common export errors: HTML entities, a bare "&" or "<", and control characters."""
    if entities and len(text) + text.count("&") * max(map(len, entities.values())) > (
        2 * source.options.max_record_bytes
    ):
        raise Unreadable(source.options.too_large)
    parts = _CDATA.split(text)
    parts[::2] = [_TO_REPAIR.sub(partial(_as_text, entities), part) for part in parts[::2]]
    return _ILLEGAL.sub("", "".join(parts))


def _as_text(entities: dict[str, str], match: re.Match[str]) -> str:
    text = entities.get(match[1]) or (html.unescape(match[0]) if match[1] else match[0])
    return escape(text, {'"': "&quot;", "'": "&apos;"})


def _parse(text: str, namespaces: dict[str, str], source: Source) -> Element:
    # Declare any prefix that the file uses without declaring it, with the prefix as its namespace.
    used = set(re.findall(r"<([A-Za-z][\w.-]*):", text)) - {"xml", "xmlns"}
    declared = {f"xmlns:{prefix}": f'xmlns:{prefix}="{prefix}"' for prefix in used} | namespaces
    parser = etree.XMLPullParser(
        ("start", "end"),
        resolve_entities=False,
        no_network=True,
        huge_tree=True,
        remove_comments=True,
    )
    depth, document = -1, f"<file {' '.join(declared.values())}>{text}</file>"
    try:
        for at in range(0, len(document), 4096):
            parser.feed(document[at : at + 4096])
            for event, _ in parser.read_events():
                depth += 1 if event == "start" else -1
                if depth > source.options.max_depth:
                    raise Unreadable(source.options.too_deep)
        return parser.close()[0]
    except etree.XMLSyntaxError as error:
        cause = re.sub(r" line \d+|, line \d+, column \d+.*", "", error.msg)
        raise Unreadable(f"not valid XML: {shorten(cause, 120)}") from None
