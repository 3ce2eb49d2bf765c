"""Reading small tables of data other than articles, such as ratings, from a workbook or a CSV."""

import csv
import io
from collections.abc import Callable
from dataclasses import dataclass

from headsmith_shared.errors import unreadable
from headsmith_shared.readers.encoding import decode
from headsmith_shared.readers.entries import Unreadable
from headsmith_shared.readers.formats.delimited import DELIMITERS
from headsmith_shared.readers.formats.xlsx import open_sheets
from headsmith_shared.readers.tables import HEADER_SEARCH_ROWS, cell_texts

Rows = list[tuple[int, list[str]]]  # Rows have the numbers that a spreadsheet program shows.


@dataclass(frozen=True)
class Grid:
    """A table of text cells under a header, from one sheet or one delimited file."""

    name: str  # The file's name, followed by the sheet's if it is a workbook.
    header: list[str]
    rows: Rows  # The non-blank rows below the header, padded to its width.


def grids_in(name: str, content: bytes, is_header: Callable[[list[str]], bool]) -> list[Grid]:
    """A grid for each sheet that has a row near its top that `is_header` accepts."""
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
