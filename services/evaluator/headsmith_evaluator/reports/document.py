"""A report's content. All of its strings are plain text."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from headsmith_evaluator.stats.estimate import Estimate

Rows = list[list[str | Estimate]]


@dataclass(frozen=True)
class Table:
    """A table in a report, whose cells are text or estimates."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | Estimate]]  # A table without rows is not shown.
    note: str = ""
    labels: int = 1  # How many of the first columns hold words, not figures.
    digits: int = 1
    signed: bool = False

    def parts(self, cell: str | Estimate) -> tuple[str, str]:
        """The cell's main text, and its interval if it has one."""
        if isinstance(cell, str):
            return cell, ""
        value, _, interval = cell.text(self.digits, signed=self.signed).partition(" ")
        return value, interval

    @property
    def notes(self) -> list[str]:
        estimates = [cell for row in self.rows for cell in row if isinstance(cell, Estimate)]
        reasons = (
            f"{'Undefined' if each.value is None else 'No interval'}: {each.undefined}."
            for each in estimates
            if each.undefined
        )
        return list(filter(None, [self.note, *dict.fromkeys(reasons)]))


@dataclass(frozen=True)
class Plot:
    """A plot in a report, which is drawn only if the report is written as a page."""

    title: str
    draw: Callable[[], str]  # Returns SVG.


@dataclass(frozen=True)
class Example:
    """One article in a report, with its published headline and the suggestions for it."""

    brand: str
    published: str
    opening: str
    suggestions: list[tuple[str, str]]  # Each suggestion's text and its ROUGE-L.


@dataclass(frozen=True)
class Examples:
    """A titled list of example articles in a report."""

    title: str
    examples: list[Example]


@dataclass(frozen=True)
class Document:
    """A whole report: a title, lines of summary, and tables, plots and examples."""

    title: str
    summary: list[str]
    blocks: list[Table | Plot | Examples]  # A terminal shows the tables alone.


def p_text(p_value: float | None) -> str:
    if p_value is None:
        return "undefined"
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
