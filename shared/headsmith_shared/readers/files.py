"""Opening a file and choosing its reader by what is in it."""

import gzip
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

from headsmith_shared.readers import html_page, json_lines
from headsmith_shared.readers.entries import Entry, Found, Rejected, Unreadable
from headsmith_shared.readers.source import Source
from headsmith_shared.text.article import Article
from headsmith_shared.text.cleaning import is_binary

STDIN = "-"


def read_file(path: str) -> Iterator[Entry]:
    """At least one entry, so a file with no article says why. A bad file never raises."""
    name = "stdin" if path == STDIN else path
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as stream:
            source = Source(name, stream)
            if source.head.startswith(b"\x1f\x8b"):
                source = Source(name, gzip.GzipFile(fileobj=source.stream))
            entries = _read(source)
            yield next(entries, Rejected(name, "has no articles"))
            yield from entries
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        yield Rejected(name, f"the gzip data is damaged or cut short ({error})")
    except OSError as error:
        yield Rejected(name, error.strerror or str(error))
    except Unreadable as error:
        yield Rejected(name, str(error))


def _read(source: Source) -> Iterator[Entry]:
    if not source.opening:
        raise Unreadable("is empty")
    if is_binary(source.opening):
        raise Unreadable("is not text, HTML or JSON Lines: it looks like binary data")
    if html_page.recognises(source):
        return html_page.read(source)
    if json_lines.recognises(source):
        return json_lines.read(source)
    return iter([Found(source.name, Article(body=source.whole_text()))])
