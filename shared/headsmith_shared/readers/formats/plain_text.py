"""Plain text, or a fragment of HTML: one article."""

import re
from collections.abc import Iterator

from headsmith_shared.readers.entries import Entry, Fields
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.source import Source

# A title is a short first line that stands alone and does not end like a sentence or a lead-in.
_TITLE = re.compile(r"\s*([^\n<]{3,150})\n[^\S\n]*\n\s*(?=\S)")
_NOT_A_TITLE = re.compile(r"""(?:(?<!\b\w)[.。]|[,:;])["'”’»)]*$|^By\s""")


def read(source: Source) -> Iterator[Entry]:
    yield entry(source.name, source.options, fields, source.whole_text())


def fields(text: str) -> Fields:
    if (first := _TITLE.match(text)) and not _NOT_A_TITLE.search(first[1].strip()):
        return {"title": first[1], "body": text[first.end() :]}
    return {"body": text}
