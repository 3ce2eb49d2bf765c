"""What CSV files and spreadsheets share: a header near the top, then one article in each row."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headsmith_shared.readers.columns import fields_of_names, pick_fields
from headsmith_shared.readers.entries import Fields, NotAnArticle
from headsmith_shared.readers.options import ReadOptions

HEADER_SEARCH_ROWS = 30
Row = Sequence[Any]


@dataclass(frozen=True)
class Header:
    """A table's header row, with the columns that supply each field of an article."""

    row: int  # Its index among the rows that were searched.
    names: list[str]
    matches: dict[str, list[int]]

    def fields(self, row: Row) -> Fields:
        if cell_texts(row)[: len(self.names)] == self.names:
            raise NotAnArticle("is the header again")
        return pick_fields(self.matches, list(row))


def find_header(rows: Sequence[Row], options: ReadOptions) -> Header | None:
    """The row that names the most fields, a body among them. Titles and notes may lie above it."""
    headers = [
        Header(at, cell_texts(row), fields_of_names(cell_texts(row), options))
        for at, row in enumerate(rows)
    ]
    usable = [header for header in headers if "body" in header.matches]
    return max(usable, key=lambda header: len(header.matches), default=None)


def likeliest_names(rows: Sequence[Row]) -> list[str]:
    """The row that looks most like a header, for the error message when no body column is found."""
    return max(map(cell_texts, rows), key=lambda names: sum(map(bool, names)), default=[])


def is_blank(row: Row) -> bool:
    return not any(cell_texts(row))


def cell_texts(row: Row) -> list[str]:
    return ["" if cell is None else str(cell).strip().lstrip("\ufeff") for cell in row]
