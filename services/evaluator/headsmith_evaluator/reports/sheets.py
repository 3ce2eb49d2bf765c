"""Writing workbooks in which text stays text."""

import io
from collections.abc import Sequence

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

_WRAPPED = Alignment(wrap_text=True, vertical="top")


def new_workbook() -> Workbook:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    workbook.properties.creator = "Headsmith"
    return workbook


def add_table(workbook: Workbook, title: str, widths: dict[str, int]) -> Worksheet:
    """A sheet with a frozen header, which prints one page wide."""
    sheet: Worksheet = workbook.create_sheet(title)
    for column, cell in enumerate(put_row(sheet, 1, list(widths)), 1):
        cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
        cell.fill = PatternFill("solid", fgColor="1F3A5F")
        sheet.column_dimensions[get_column_letter(column)].width = widths[str(cell.value)]
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.page_setup.fitToPage = True
    return sheet


def put_row(sheet: Worksheet, row: int, values: Sequence[str | float | None]) -> list[Cell]:
    cells = []
    for column, value in enumerate(values, 1):
        cell = sheet.cell(row, column)
        assert isinstance(cell, Cell)  # We merge none.
        cell.alignment = _WRAPPED
        if isinstance(value, str):
            cell.value = (
                ILLEGAL_CHARACTERS_RE.sub("", value).translate({0xFFFE: None, 0xFFFF: None}) or None
            )
            # "=1+1" is no formula: not as stored, and not when someone edits the cell.
            cell.data_type, cell.quotePrefix = "s", value.startswith(tuple("=+-@'"))
        else:
            cell.value = value
        cells.append(cell)
    return cells


def to_bytes(workbook: Workbook) -> bytes:
    workbook.save(content := io.BytesIO())
    return content.getvalue()
