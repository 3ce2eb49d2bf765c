"""Reading clean articles from files, folders and stdin, for every command that takes articles."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from headsmith_shared.readers import archives
from headsmith_shared.readers.entries import ArticleEntry, Deferred, Entry, Record, Rejected
from headsmith_shared.readers.options import ReadOptions
from headsmith_shared.readers.source import Source
from headsmith_shared.text.cleaner import clean_article

STDIN = "-"
# A prepared corpus has these beside its shards.
CORPUS_REPORT = "corpus.json"
CORPUS_REJECTS = "rejected.jsonl"


def parse_and_clean(record: Record) -> Entry:
    """Parse a record if that was deferred, and clean its article.

    This is the slow half of reading, and can run in a worker process.
    """
    entry = record.read() if isinstance(record, Deferred) else record
    if not isinstance(entry, ArticleEntry):
        return entry
    if not ((article := clean_article(entry.article)).text or article.title):
        return Rejected(entry.place, "has no text")
    return ArticleEntry(entry.place, article, entry.warning if article.text else "has only a title")


def list_files(path: str) -> Iterator[str | Rejected]:
    """The path itself, or the files under a folder in a fixed order."""
    if path == STDIN or not os.path.isdir(path):  # noqa: PTH112 (Path.is_dir can raise.)
        yield path
        return
    found = False
    for file in _walk(Path(path), seen=set()):
        skipped = file if isinstance(file, Rejected) else archives.as_asset(_printable(str(file)))
        found = found or not skipped
        yield skipped or str(file)
    if not found:
        yield Rejected(_printable(path), "has no files that could hold articles")


def _walk(folder: Path, seen: set[Path]) -> Iterator[Path | Rejected]:
    seen.add(folder.resolve())  # A symbolic link may lead back to a parent folder.
    try:
        paths = sorted(folder.iterdir())
    except OSError as error:
        yield Rejected(_printable(str(folder)), error.strerror or "cannot be listed")
        return
    is_corpus = {CORPUS_REPORT, CORPUS_REJECTS} <= {path.name for path in paths}
    covered = (CORPUS_REPORT, CORPUS_REJECTS) if is_corpus else archives.not_articles(folder)
    for path in paths:
        if archives.is_hidden(path.name) or f"{path.name}/".startswith(covered):
            continue
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _walk(path, seen)
        elif path.is_file() or not path.exists():  # This skips pipes, which might never end.
            yield path


def read_records(path: str, options: ReadOptions) -> Iterator[Record]:
    """Split a file into records, to be passed to `parse_and_clean`.

    This is the quick half of reading. Bad input never raises an error, and there is always at least
    one record.
    """
    name, expansion = "stdin" if path == STDIN else _printable(path), archives.Expansion(options)
    with ExitStack() as opened:

        def open_source() -> Source:
            stream = (
                sys.stdin.buffer if path == STDIN else opened.enter_context(Path(path).open("rb"))
            )

            def read(size: int) -> bytes:
                data = stream.read(size)
                expansion.packed += len(data)
                return data

            is_file = path != STDIN and Path(path).is_file()
            return Source(name, read, options, Path(path) if is_file else None)

        yield from archives.read_packed(name, open_source, expansion)


def _printable(path: str) -> str:
    """Replace the undecodable bytes that a file's name may have, so that it can be reported."""
    return os.fsencode(path).decode(errors="replace")
