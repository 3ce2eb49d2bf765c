"""The evaluator's reports in a terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console, JustifyMethod
from rich.table import Table as RichTable
from rich.text import Text

from headsmith_cli.terminal import print_json, printable, report
from headsmith_evaluator.reports.document import Document, Table
from headsmith_evaluator.reports.page import FIGURES, write_report

_WIDTH_OF_A_FILE = 170


def publish(out: Path, document: Document, figures: dict[str, Any], as_json: bool) -> None:
    """Write the HTML page and the JSON file, and print the report as text or as JSON."""
    page = write_report(out, document, figures)
    if as_json:
        print_json(figures)
    else:
        show(document)
    report(f"wrote {page} and {FIGURES}")


def show(document: Document) -> None:
    console = Console(width=None if Console().is_terminal else _WIDTH_OF_A_FILE)
    console.print(Text(printable(document.title), "bold"))
    print("\n".join(map(printable, document.summary)))
    for table in document.blocks:
        if isinstance(table, Table) and table.rows:
            console.print(Text(f"\n{printable(table.title)}", "bold"), _drawn(table, console.width))
            console.print(Text("\n".join(table.notes), "dim"), end="\n" if table.notes else "")


def _drawn(table: Table, width: int) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for at, name in enumerate(table.columns):
        justify: JustifyMethod = "left" if at < table.labels else "right"
        drawn.add_column(Text(printable(name)), justify=justify, overflow="fold")
    gap = " " if width >= 22 * len(table.columns) else "\n"
    for row in table.rows:
        cells = [(printable(main), span and gap + span) for main, span in map(table.parts, row)]
        drawn.add_row(*(Text.assemble(main, (span, "dim")) for main, span in cells))
    return drawn
