"""CSV and TSV, with commas, semicolons, tabs or bars."""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from statistics import multimode

from headsmith_shared.readers import tables
from headsmith_shared.readers.columns import no_body
from headsmith_shared.readers.entries import Entry, Rejected, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.source import NumberedText, Source

DELIMITERS = ",;\t|"
_SUFFIXES = (".csv", ".tsv")

csv.field_size_limit(2**31 - 1)  # --max-record-bytes limits the whole row instead.


def recognises(source: Source) -> bool:
    if source.suffix in _SUFFIXES:
        return True
    layout = _layout(source) if source.suffix not in (".md", ".markdown") else None
    if layout is None:
        return False
    _, header = layout
    is_prose = header.names[-1].endswith((".", "!", "?")) or (
        header.row > 0 and len(header.names) < 3 and source.suffix == ".txt"
    )
    return len(header.matches) > 1 and header.row < 5 and not is_prose


def read(source: Source) -> Iterator[Entry]:
    if not (layout := _layout(source)):
        top = [row for each in DELIMITERS for row in _top(source, each)[:5]]
        raise no_body(tables.likeliest_names(top))
    delimiter, header = layout
    width, body = len(header.names), header.matches["body"][0]
    widest = max(width, _usual_width(source, delimiter))
    rows = _rows(source, delimiter, width)
    for _, row in rows:
        if isinstance(row, list) and tables.cell_texts(row) == header.names:
            break
    for line, row in rows:
        location = f"{source.name}:{line}"
        if isinstance(row, str):
            yield Rejected(location, row)
        elif tables.is_blank(row):
            continue
        elif not (body < len(row) <= widest and tables.is_blank(row[width:])):
            yield Rejected(location, f"has {len(row)} columns, where the header has {width}")
        else:
            yield entry(location, source.options, header.fields, row)


def _usual_width(source: Source, delimiter: str) -> int:
    """The most common number of cells in a row.

    Some exports end every row with a delimiter, which is harmless. An extra cell in just one row
    means a stray comma.
    """
    with suppress(csv.Error):
        rows = csv.reader(io.StringIO(source.opening), delimiter=delimiter, skipinitialspace=True)
        return max(multimode(len(row) for row in rows if len(row) > 1), default=0)
    return 0


def _top(source: Source, delimiter: str) -> list[list[str]]:
    """The first rows, parsed line by line so that a stray quote cannot swallow the header."""
    lines = filter(str.strip, io.StringIO(source.opening))
    return [_split(line, delimiter) for line in islice(lines, tables.HEADER_SEARCH_ROWS)]


def _split(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return []


def _layout(source: Source) -> tuple[str, tables.Header] | None:
    """The delimiter that gives the best header, and that header."""
    headers = {each: tables.find_header(_top(source, each), source.options) for each in DELIMITERS}
    found = [(delimiter, header) for delimiter, header in headers.items() if header]
    return max(found, key=lambda each: (len(each[1].matches), len(each[1].names)), default=None)


def _rows(source: Source, delimiter: str, width: int) -> Iterator[tuple[int, list[str] | str]]:
    """Yield the number of each row's first line, with the row's cells or an error message.

    A quote that is never closed would swallow the rows after it. So after an error, reading starts
    again from that row's second line, and skips to the next complete row.
    """
    lines, again, taken = source.lines(), deque[NumberedText](), []

    def feed() -> Iterator[str]:
        size = 0
        while numbered := (again.popleft() if again else next(lines, None)):
            taken.append(numbered)
            size += len(numbered[1] or "")
            if numbered[1] is None or size > source.options.max_record_bytes:
                raise Unreadable(source.options.too_large)
            yield numbered[1].lstrip("\ufeff")

    recovering = False
    while True:
        taken.clear()
        try:
            row = next(csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True))
        except StopIteration:
            return
        except (csv.Error, Unreadable) as error:
            again.extendleft(reversed(taken[1:]))
            number, first = taken[0]
            # Most TSV files use no quoting, so a quote there is an ordinary character.
            if delimiter == "\t" and first and first.count("\t") == width - 1:
                yield number, first.rstrip("\n").split("\t")
            elif not recovering or (first or "").count(delimiter) >= width - 1:
                recovering = True
                is_too_large = isinstance(error, Unreadable)
                yield number, str(error) if is_too_large else "has a stray or missing quote"
        else:
            is_tabbed = delimiter == "\t" and len(taken) > 1 and width > 1
            if is_tabbed and all(str(line).count("\t") == width - 1 for _, line in taken):
                # Each line is a complete row: one story merely opens with a quote, and a later one
                # ends with one.
                yield from ((number, str(line).rstrip("\n").split("\t")) for number, line in taken)
            elif len(taken) > 1 and len(row) == width > 1 and _holds_rows(row, delimiter):
                joined = f"lines {taken[0][0]} to {taken[-1][0]}, which look like separate rows"
                yield taken[0][0], f"has a stray or missing quote that joins {joined}"
            elif not recovering or len(row) == width or len(row) > 1:
                recovering = recovering and len(row) != width
                yield taken[0][0], row


def _holds_rows(row: list[str], delimiter: str) -> bool:
    """Whether a cell has the rest of its own row, and then rows up to its own column again.

    That is what a stray quote leaves if a later row closes it. Punctuation does not look so, since
    prose has a space after a comma, and a number has digits on both sides.
    """
    mark, width = re.escape(delimiter), len(row)
    between_cells = re.compile(rf"(?<!\d){mark}\w|{mark}[^\W\d]")

    def has_cells(line: str, cells: int) -> bool:
        return cells == 1 or (
            line.count(delimiter) == cells - 1 and bool(between_cells.search(line))
        )

    for column, cell in enumerate(row):
        lines = [line for line in cell.split("\n") if line.strip()]
        if len(lines) > 1:
            cells = [width - column, *[width] * (len(lines) - 2), column + 1]
            if all(map(has_cells, lines, cells)):
                return True
    return False
