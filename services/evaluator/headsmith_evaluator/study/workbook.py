"""A rater's workbook. No cell is merged, so that its rows can be sorted and filtered."""

import textwrap
from itertools import zip_longest

from openpyxl import Workbook
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.worksheet.datavalidation import DataValidation

from headsmith_evaluator.reports.sheets import add_table, new_workbook, put_row, to_bytes
from headsmith_evaluator.study.blinder import MASK
from headsmith_evaluator.study.design import row_id
from headsmith_evaluator.study.files import CRITERIA, StudyKey
from headsmith_shared.text.language import likeliest_language
from headsmith_shared.text.sentences import sentences_of

_COLUMNS = {
    "Row": 13,
    "Article": 78,
    "Headline": 42,
    **{f"{name.capitalize()}\n{question}": 13 for name, question in CRITERIA.items()},
    "Comment\nIf you wish": 24,
}
_MAX_CELL_CHARACTERS = 700  # A spreadsheet scrolls by whole rows, so tall rows are hard to read.
_FAINT, _STRONG = Side("thin", color="C9CED6"), Side("medium", color="1F3A5F")
_INSTRUCTIONS = (
    "On the Ratings sheet, each article runs down its column, between two heavy lines. Its "
    "headlines stand beside it in random order. Read the article, then mark each headline in the "
    "yellow cells: 1 for yes, 0 for no.",
    "Language: the headline is correct and makes sense on its own, whatever the article says.",
    "Usable: its language is fine, and it is true to the article.",
    "Good: it is usable, and you would publish it without an edit.",
    "Each includes those before it. So after a 0, the rest of the row is 0 too.",
    "Judge each headline by itself: all of an article's may be good, or none. Do not look the "
    "articles up, and do not confer with other raters.",
    f"Capitals and punctuation have been made alike, so do not judge them. {MASK} stands for the "
    "name of the publication.",
    "You may skip rows, and sort them. Sorting by Row puts them back. Leave that column as it is.",
    "Save the workbook and send it back.",
)


def workbook_for(key: StudyKey, rater: str) -> bytes:
    workbook = new_workbook()
    # This sheet comes first, because saving as CSV keeps only the first.
    _add_ratings(workbook, key, key.raters[rater])
    sheet = add_table(workbook, "Instructions", {f"Instructions for {rater}": 100})
    sheet.sheet_view.showGridLines = False
    for number, paragraph in enumerate(_INSTRUCTIONS, 2):
        put_row(sheet, number, [f"{paragraph}\n"])
    return to_bytes(workbook)


def _add_ratings(workbook: Workbook, key: StudyKey, code: str) -> None:
    sheet = add_table(workbook, "Ratings", _COLUMNS)
    sheet.sheet_view.showGridLines = False
    only_marks = DataValidation("list", formula1='"1,0"', allow_blank=True, showErrorMessage=True)
    only_marks.errorTitle, only_marks.error = "1 or 0", "Type 1 for yes or 0 for no."
    sheet.add_data_validation(only_marks)

    line = 1
    for number, article in enumerate(key.articles, 1):
        first = line + 1
        passages = _passages(article.shown, len(article.rows))
        for position, (passage, row) in enumerate(zip_longest(passages, article.rows), 1):
            line += 1
            values = [f"{code}-{row_id(number, position)}", passage, row.shown if row else None]
            label, text, headline, *marks, comment = put_row(sheet, line, values + [None] * 4)
            top = _STRONG if position == 1 else None
            label.font = Font(name="Calibri", size=8, color="6B7280")
            headline.font = Font(name="Calibri", size=11, bold=True)
            label.border = text.border = Border(top=top)
            for cell in (headline, *marks, comment):
                cell.border = Border(left=_FAINT, top=top, bottom=_FAINT if row else None)
            if row:
                for cell in marks:
                    cell.fill = PatternFill("solid", fgColor="FFF8DC")
                    cell.alignment = Alignment(horizontal="center", vertical="top")
        only_marks.add(f"D{first}:F{first + len(article.rows) - 1}")
    sheet.auto_filter.ref = f"A1:G{line}"
    sheet.sheet_view.selection[0].activeCell = sheet.sheet_view.selection[0].sqref = "D2"


def _passages(text: str, rows: int) -> list[str]:
    """Split the text into passages of similar length: one for each row, or more if it is long."""
    language, size = likeliest_language(text), min(len(text) / rows, _MAX_CELL_CHARACTERS)
    passages, written = [""], 0
    for paragraph in text.split("\n\n"):
        sentences = sentences_of(" ".join(paragraph.split()), language)
        pieces = [
            piece for each in sentences for piece in textwrap.wrap(each, _MAX_CELL_CHARACTERS)
        ]
        for at, piece in enumerate(pieces):
            if passages[-1] and written + len(piece) / 2 > size * len(passages):
                passages.append("")
            passages[-1] += ("" if not passages[-1] else " " if at else "\n") + piece
            written += len(piece) + 1
    return passages
