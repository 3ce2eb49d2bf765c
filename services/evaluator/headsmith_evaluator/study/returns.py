"""Reading the workbook or CSV that a rater sent back. Unclear marks are reported by their cell."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from openpyxl.utils import get_column_letter

from headsmith_evaluator.study.files import CRITERIA, Mark, Rating, StudyKey
from headsmith_evaluator.study.marks import contradiction, is_cross, meanings_in, with_implied
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.readers.formats.grids import Grid, grids_in
from headsmith_shared.storage.files import read_bytes
from headsmith_shared.text.words import fold, words_of

_NEEDED = ("row", *CRITERIA)
_ID = re.compile(r"([A-Z]{5})-(\d+-\d+)")


@dataclass(frozen=True)
class MarkConventions:
    """How the user says that a rater's x's and empty cells are to be read."""

    x_means: Mark = None
    blank_is_no: bool = False


@dataclass
class ReturnedRatings:
    """The ratings in one file that a rater sent back, and the problems found in it."""

    path: Path
    rater: str
    ratings: dict[str, Rating] = field(default_factory=dict)
    problems: list[tuple[str, str]] = field(default_factory=list)  # Each is a location and a cause.
    # Counts how x's and empty cells were interpreted.
    readings: Counter[str] = field(default_factory=Counter)


def read_return(path: Path, key: StudyKey, conventions: MarkConventions) -> ReturnedRatings:
    """Read a returned file. Its row ids identify the rater, so it may have any name."""
    grids = grids_in(
        str(path), read_bytes(path), lambda cells: set(_NEEDED) <= set(_columns(cells))
    )
    if not grids:
        raise unreadable(path, "has no sheet with the columns Row, Language, Usable and Good")
    ids = (cells[_columns(grid.header)["row"]] for grid in grids for _, cells in grid.rows)
    codes = Counter(match[1] for each in ids if (match := _ID.fullmatch(each.upper())))
    raters = {code: rater for rater, code in key.raters.items()}
    if not (code := next((code for code, _ in codes.most_common() if code in raters), None)):
        raise unreadable(path, "no id in its Row column is from this study")
    result = ReturnedRatings(path, raters[code])
    for grid in grids:
        _SheetReader(grid, key, conventions, result).read()
    return result


def _columns(header: list[str]) -> dict[str, int]:
    """Map the first word of each heading to its column.

    The workbook's own headings win over any that a rater added, such as "Good example?".
    """
    ours = {fold(name + question) for name, question in CRITERIA.items()} | {*_NEEDED, "headline"}
    ranked = sorted(enumerate(header), key=lambda each: (fold(each[1]) in ours, -each[0]))
    return {"".join(words_of(cell)[:1]): at for at, cell in ranked}


class _SheetReader:
    """Reads the marks on one sheet into a `ReturnedRatings`."""

    def __init__(
        self, grid: Grid, key: StudyKey, conventions: MarkConventions, result: ReturnedRatings
    ) -> None:
        self._grid, self._conventions, self._result = grid, conventions, result
        self._columns = _columns(grid.header)
        self._code, self._rows = key.raters[result.rater], key.rows
        self._shown = {fold(row.shown) for row in self._rows.values()}
        typed = (self._cell(cells, name) for _, cells in grid.rows for name in CRITERIA)
        self._meanings = meanings_in(typed, conventions.x_means)

    def read(self) -> None:
        ratings = self._result.ratings
        for number, cells in self._grid.rows:
            if not (row_id := self._row_id(number, cells)):
                continue
            rating = self._rating(number, cells)
            if rating != Rating() and ratings.setdefault(row_id, rating) != rating:
                self._report(
                    number, "row", "this row is rated twice, and differently: neither counts"
                )
                ratings[row_id] = Rating(comment=ratings[row_id].comment)
        marks = {mark for rating in ratings.values() for mark in rating.marks}
        if marks == {1, None}:
            cause = (
                "has no 0 at all, and its empty cells count as skipped. If they mean no, "
                "import this file with --blank-is-no"
            )
            self._result.problems.append((self._grid.name, cause))

    def _row_id(self, number: int, cells: list[str]) -> str | None:
        label, headline = self._cell(cells, "row"), fold(self._cell(cells, "headline"))
        match = _ID.fullmatch(label.upper())
        row = self._rows.get(match[2]) if match and match[1] == self._code else None
        # A headline that differs may have been edited, or mangled in a CSV. But if it is another
        # row's headline, the columns were sorted separately.
        if row and (headline == fold(row.shown) or headline not in self._shown):
            return row.id
        if any(self._cell(cells, name) for name in (*CRITERIA, "comment")):
            cause = (
                "the headline is another row's, as if only some columns were sorted"
                if row
                else f"{shorten(label, 30)!r} is not the id of one of this rater's headlines"
            )
            self._report(number, "row", f"{cause}, so the row is left out")
        return None

    def _rating(self, number: int, cells: list[str]) -> Rating:
        typed, names = [self._cell(cells, name) for name in CRITERIA], list(CRITERIA)
        marks = [self._meanings.get(cell) for cell in typed]
        unclear = [at for at, cell in enumerate(typed) if cell not in self._meanings]
        for at in unclear:
            advice = ". Say which with --x-means" if is_cross(typed[at]) else ""
            self._report(
                number, names[at], f"{shorten(typed[at], 30)!r} is not clearly 1 or 0{advice}"
            )
        if clash := contradiction(marks):
            later, earlier = names[clash[-1]].capitalize(), names[clash[0]].capitalize()
            self._report(
                number, names[clash[-1]], f"{later} is 1 but {earlier} is 0, so neither counts"
            )
            unclear += clash

        marks = with_implied([None if at in unclear else mark for at, mark in enumerate(marks)])
        readings = self._result.readings
        for at, cell in enumerate(typed):
            if is_cross(cell) and marks[at] is not None:
                readings[f"x read as {marks[at]}"] += 1
            elif not cell and marks[at] is not None:
                readings["empty but implied by the row"] += 1
            elif not cell and self._conventions.blank_is_no and not unclear:
                marks[at] = 0
                readings["empty and read as 0"] += 1
            elif not cell:
                readings["empty and left unrated"] += 1
        return Rating(**dict(zip(names, marks, strict=True)), comment=self._cell(cells, "comment"))

    def _cell(self, cells: list[str], name: str) -> str:
        return cells[self._columns[name]] if name in self._columns else ""

    def _report(self, number: int, column: str, cause: str) -> None:
        cell = f"{get_column_letter(self._columns[column] + 1)}{number}"
        self._result.problems.append((f"{self._grid.name}!{cell}", cause))


def merge_ratings(earlier: dict[str, Rating], returned: ReturnedRatings) -> dict[str, Rating]:
    """Add a returned file's ratings to the earlier ones. It may not change an existing mark."""
    together, changed = dict(earlier), 0
    for row, new in returned.ratings.items():
        old = earlier.get(row, Rating())
        pairs = list(zip(old.marks, new.marks, strict=True))
        marks = [before if now is None else now for before, now in pairs]
        changed += bool(contradiction(marks)) or any({*pair} == {0, 1} for pair in pairs)
        together[row] = Rating(
            **dict(zip(CRITERIA, marks, strict=True)), comment=new.comment or old.comment
        )
    if changed:
        raise unreadable(
            returned.path,
            f"would change {changed:,} ratings by {returned.rater}. "
            "To use it in place of all their earlier ones, add --replace. "
            "If someone else filled it in, name them with --rater",
        )
    return together
