"""Writing Excel workbooks in which no text is mistaken for a formula."""

import io
import math
from collections.abc import Sequence

from openpyxl import Workbook
from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet
from rich.cells import cell_len

_WRAPPED = Alignment(wrap_text=True, vertical="top")
_LINE_POINTS, _TALLEST_POINTS = 14.5, 409


def new_workbook() -> Workbook:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    workbook.properties.creator = "Headsmith"
    return workbook


def add_table(workbook: Workbook, title: str, widths: dict[str, int]) -> Worksheet:
    """A sheet with a frozen header, which prints one page wide."""
    sheet: Worksheet = workbook.create_sheet(title)
    for column, width in enumerate(widths.values(), 1):
        sheet.column_dimensions[get_column_letter(column)].width = width
    for cell in put_row(sheet, 1, list(widths)):
        cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFF")
        cell.fill = PatternFill("solid", fgColor="1F3A5F")
    sheet.freeze_panes = "A2"
    sheet.print_title_rows = "1:1"
    sheet.page_setup.orientation, sheet.page_setup.fitToHeight = "landscape", 0
    sheet.page_setup.fitToPage = True
    return sheet


def put_row(sheet: Worksheet, row: int, values: Sequence[str | float | None]) -> list[Cell]:
    cells = []
    for column, value in enumerate(values, 1):
        cell = sheet.cell(row, column)
        assert isinstance(cell, Cell)  # No cell is merged.
        cell.alignment = _WRAPPED
        if isinstance(value, str):
            cell.value = (
                ILLEGAL_CHARACTERS_RE.sub("", value).translate({0xFFFE: None, 0xFFFF: None}) or None
            )
            # Keep text such as "=1+1" from becoming a formula, even when someone edits the cell.
            cell.data_type, cell.quotePrefix = "s", value.startswith(tuple("=+-@'"))
        else:
            cell.value = value
        cells.append(cell)
    # LibreOffice does not fit a row to its wrapped text when it opens a workbook.
    lines = max(
        _lines(str(cell.value or ""), sheet.column_dimensions[cell.column_letter].width)
        for cell in cells
    )
    sheet.row_dimensions[row].height = min(lines * _LINE_POINTS + 5, _TALLEST_POINTS)
    return cells


def _lines(text: str, width: float) -> int:
    """Estimate how many lines the text takes up in a column.

    A column's width is measured in digits, which are wider than most letters. That slack makes up
    for the space that wrapping wastes.
    """
    return sum(max(1, math.ceil(cell_len(line) / (1.08 * width - 2))) for line in text.split("\n"))


def to_bytes(workbook: Workbook) -> bytes:
    workbook.save(content := io.BytesIO())
    return content.getvalue()
