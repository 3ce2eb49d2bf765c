"""Excel workbooks. Every sheet that has a body column is read."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain, islice
from typing import IO, Any

from headsmith_shared.errors import shorten
from headsmith_shared.readers import tables
from headsmith_shared.readers.columns import fields_of_names, no_body
from headsmith_shared.readers.entries import Entry, Rejected, Unreadable
from headsmith_shared.readers.fields import entry
from headsmith_shared.readers.options import ReadOptions

WORKBOOK_PART = "xl/workbook.xml"


def read(name: str, file: IO[bytes], options: ReadOptions) -> Iterator[Entry]:
    with open_sheets(file) as sheets:
        tops = [list(islice(rows, tables.HEADER_SEARCH_ROWS)) for _, rows in sheets]
        headers = [tables.find_header([row for _, row in top], options) for top in tops]
        if not any(headers):
            raise no_body(tables.likeliest_names([row for top in tops for _, row in top[:5]]))
        for (title, rows), top, header in zip(sheets, tops, headers, strict=True):
            if header:
                for number, row in chain(top[header.row + 1 :], rows):
                    yield entry(f"{name}:{title}!{number}", options, header.fields, row)
            elif top:
                # A sheet with a title column was probably meant to hold articles, so that is an
                # error.
                names = tables.likeliest_names([row for _, row in top[:5]])
                is_fault = "title" in fields_of_names(names, options)
                yield Rejected(f"{name}:{title}", str(no_body(names)), is_fault)


@contextmanager
def open_sheets(file: IO[bytes]) -> Iterator[list[tuple[str, Iterator[tuple[int, list[Any]]]]]]:
    """Each sheet's title, and its numbered rows that are not blank."""
    import openpyxl  # It takes a while to import.

    # It warns about styles, which are not read.
    warnings.filterwarnings("ignore", module="openpyxl")
    try:
        workbook = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        yield [(sheet.title, _rows(sheet)) for sheet in workbook.worksheets]
    except Unreadable:
        raise
    except Exception as error:  # openpyxl can raise any error for a damaged file.
        raise Unreadable(f"the workbook is damaged ({shorten(error, 100)})") from None


def _rows(sheet: Any) -> Iterator[tuple[int, list[Any]]]:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # Some exporters state a size of one cell.
    for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
        if not tables.is_blank(row):
            yield number, [unescape(cell) if isinstance(cell, str) else cell for cell in row]
