"""Choosing a file's reader from its content. The file's name is used only in unclear cases."""

from collections.abc import Iterator

from headsmith_shared.readers.entries import Record, Unreadable
from headsmith_shared.readers.formats import (
    atom,
    delimited,
    html_page,
    iptc_xml,
    json_file,
    markdown,
    other_xml,
    parquet,
    plain_text,
    rss,
    substack,
    wikiextractor,
    wxr,
)
from headsmith_shared.readers.source import Source
from headsmith_shared.text.cleaner import is_binary

# More specific formats come first: WXR is also RSS.
_TEXT_FORMATS = (
    *(substack, wxr, rss, atom, html_page, iptc_xml, wikiextractor, other_xml, json_file),
    *(delimited, markdown),
)
_UNSUPPORTED = {
    b"%PDF-": "a PDF",
    b"\xd0\xcf\x11\xe0": "an old or password-protected Office file: save it as docx, xlsx or CSV",
    b"{\\rtf": "RTF: save it as docx or text",
    b"BZh9": "bzip2: unpack it, or use gzip",
    b"\xfd7zXZ": "xz: unpack it, or use gzip",
}


def read_format(source: Source) -> Iterator[Record]:
    if parquet.recognises(source):
        return parquet.read(source)
    for signature, kind in _UNSUPPORTED.items():
        if source.head.startswith(signature):
            raise Unreadable(f"cannot be read, because it is {kind}")
    if not source.opening:
        raise Unreadable("is empty")
    if is_binary(source.opening):
        raise Unreadable("is in no format that can be read: it looks like binary data")
    if mapping := source.options.mapping:
        if mapping.format == "xml" and source.opening.startswith("<"):
            return other_xml.read(source)
        if mapping.format == "json" and source.opening[0] in "[{":
            return json_file.read(source)
        raise Unreadable(f"is not {mapping.format.upper()}, which the mapping describes")
    read = next((each.read for each in _TEXT_FORMATS if each.recognises(source)), plain_text.read)
    return iter(read(source))
