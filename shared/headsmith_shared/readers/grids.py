"""Small tables that are not articles, such as ratings, from a workbook or delimited text."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from headsmith_shared.errors import unreadable
from headsmith_shared.readers.encoding import STRAY_BYTES, detect_encoding
from headsmith_shared.readers.entries import Unreadable
from headsmith_shared.readers.formats.delimited import DELIMITERS
from headsmith_shared.readers.formats.xlsx import open_sheets
from headsmith_shared.readers.source import HEAD_BYTES
from headsmith_shared.readers.tables import HEADER_SEARCH_ROWS, cell_texts

Rows = list[tuple[int, list[str]]]  # Numbered as a spreadsheet program shows them.


@dataclass(frozen=True)
class Grid:
    name: str  # The file, and the sheet if it has any.
    header: list[str]
    rows: Rows  # Those below the header that are not blank, each at least as wide as it.


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error.strerror) from None


def decode(content: bytes) -> str:
    return content.decode(detect_encoding(content[:HEAD_BYTES]), STRAY_BYTES).lstrip("\ufeff")


def grids_in(name: str, content: bytes, is_header: Callable[[list[str]], bool]) -> list[Grid]:
    """Every sheet that has such a header near its top."""
    if content.startswith(b"\xd0\xcf\x11\xe0") or b"opendocument" in content[:100]:
        raise unreadable(name, "is an .xls, an .ods or a locked workbook. Save it as .xlsx or CSV")
    if content.startswith(b"PK\x03\x04"):
        try:
            with open_sheets(io.BytesIO(content)) as sheets:
                tables = [
                    (f"{name}:{title}", [(number, cell_texts(row)) for number, row in rows])
                    for title, rows in sheets
                ]
        except Unreadable as error:
            raise unreadable(name, error) from None
        return [
            grid for location, rows in tables if (grid := _under_header(location, rows, is_header))
        ]

    text = decode(content)
    grids = [_under_header(name, _split(text, each), is_header) for each in DELIMITERS]
    return sorted(filter(None, grids), key=lambda grid: -len(grid.header))[:1]


def _split(text: str, delimiter: str) -> Rows:
    rows = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    return [(n, cells) for n, row in enumerate(rows, 1) if any(cells := cell_texts(row))]


def _under_header(name: str, rows: Rows, is_header: Callable[[list[str]], bool]) -> Grid | None:
    for _, header in rows[:HEADER_SEARCH_ROWS]:
        if is_header(header):
            below = rows[[cells for _, cells in rows].index(header) + 1 :]
            padded = [(n, cells + [""] * (len(header) - len(cells))) for n, cells in below]
            return Grid(name, header, [(n, cells) for n, cells in padded if cells != header])
    return None
