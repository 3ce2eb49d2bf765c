"""Finding the table of A/B outcomes in another tool's export, and the rows that belong to it."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from headsmith_evaluator.ingest import export_cells as cells
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.readers.formats.grids import Grid, Rows, grids_in
from headsmith_shared.text.words import fold

_MAILCHIMP_ARM = re.compile(r"((?:combination|group)\s+\w+)\s+stats", re.IGNORECASE)
_PERCENTAGE = re.compile(r"(?<=\d) \([\d.,]+%\)$")
_MAX_NAMED = 10
_COUNTS = ("impressions", "clicks", "engaged_clicks", "readers")


def tables_in(name: str, content: bytes, columns: Mapping[str, str]) -> list[Grid]:
    def is_header(row: list[str]) -> bool:
        found = cells.find_columns(row, columns).keys()
        return found >= {"impressions", "clicks", *columns} and bool(found & {"arm_id", "headline"})

    if grids := grids_in(name, content, is_header):
        return grids
    reports = grids_in(name, content, lambda row: len(row) > 1 and fold(row[0]) == "title")
    if grids := [each for each in map(_mailchimp_table, reports) if is_header(each.header)]:
        return grids
    given = "".join(f", {name!r}" for name in columns.values())
    raise unreadable(
        name,
        "is neither JSON Lines of events nor a table with columns for arm_id or headline, "
        f"impressions, clicks{given}. Name others with --column, as in clicks=Taps",
    )


def is_chartbeats(header: list[str]) -> bool:
    """Chartbeat's views, clicks and engaged clicks do not overlap, and it moves traffic."""
    names = set(map(fold, header))
    its_own = {"headlineid", "winningvariant", "ctrmeanpercent"}
    return names >= {"views", "clicks", "engagedclicks"} and bool(names & its_own)


def own_rows(grid: Grid, columns: Mapping[str, list[int]], warn: Callable[[str], None]) -> Grid:
    """The table without comment lines, and without any table of another shape below it."""
    rows: Rows = []
    previous, after_comment, other_width = 0, False, 0
    naming = _naming_columns(columns)
    seen, in_earlier_sections = set[tuple[str, ...]](), set[tuple[str, ...]]()
    for number, row in grid.rows:
        width = max(at for at, cell in enumerate(row, 1) if cell) if any(row) else 0
        counted = [row[columns[each][0]] for each in ("impressions", "clicks")]
        has_counts, is_apart = all(map(cells.is_count, counted)), number > previous + 1
        previous = number
        if row[0].startswith("#") and not any(map(cells.is_count, counted)):
            after_comment = True
            in_earlier_sections |= seen
            seen.clear()
            continue
        is_heading = not any(map(cells.is_count, row))
        if rows and is_heading and (after_comment or (is_apart and not all(counted))):
            other_width = width
            warn(f"{grid.name}:{number}: skipped a table with other columns")
        elif has_counts and (is_apart or after_comment or width > other_width):
            other_width = 0
        seen.add(name := tuple(row[at] for at in naming))
        if name in in_earlier_sections and has_counts:
            warn(f"{grid.name}:{number}: skipped, since an earlier section has this arm")
        elif not other_width:
            rows.append((number, row))
        after_comment = False
    return replace(grid, rows=rows)


def chosen_rows(
    grid: Grid, columns: Mapping[str, list[int]], where: Mapping[str, Sequence[str]]
) -> Grid:
    """The rows with one of each column's values in `where`. They must be about one metric."""
    names, rows = list(map(fold, grid.header)), grid.rows
    for column, values in where.items():
        if fold(column) not in names:
            raise unreadable(grid.name, f"has no column {shorten(column, 40)!r} for --where")
        at = names.index(fold(column))
        present = {row[at].casefold() for _, row in rows}
        for value in (each for each in values if each.casefold() not in present):
            raise unreadable(grid.name, f"has no {shorten(value, 40)!r} among {_values(rows, at)}")
        wanted = set(map(str.casefold, values))
        rows = [(number, row) for number, row in rows if row[at].casefold() in wanted]
    for at in columns.get("metric", ()):
        if len({row[at].casefold() for _, row in rows} - {"", *cells.SUMS}) > 1:
            raise unreadable(
                grid.name,
                f"has rows for several metrics: {_values(rows, at)}. Choose the one that counts "
                f"clicks on the headline, with --where '{shorten(grid.header[at], 40)}=NAME'",
            )
    unread = set(range(len(grid.header))).difference(*columns.values())
    for at in (each for each in sorted(unread) if _divides_every_arm(rows, columns, each)):
        column = shorten(grid.header[at], 40)
        raise unreadable(
            grid.name,
            f"has a row of each arm for {_values(rows, at)}. If these are metrics, choose one with "
            f"--where '{column}=NAME'. If they are parts of the audience, add them up with "
            f"--column 'segment={column}'",
        )
    return replace(grid, rows=rows)


def _naming_columns(columns: Mapping[str, list[int]]) -> list[int]:
    """The columns that say what a row is about, as against those that hold its counts."""
    return [
        at for name, ats in columns.items() if name not in (*_COUNTS, "test_start") for at in ats
    ]


def _divides_every_arm(rows: Rows, columns: Mapping[str, list[int]], at: int) -> bool:
    """Whether all of several arms have rows that are alike but for the same values in a column."""
    naming = _naming_columns(columns)
    values = defaultdict[tuple[str, ...], set[str]](set)
    for _, row in rows:
        values[tuple(row[each] for each in naming)].add(row[at])
    kinds = set(map(frozenset, values.values()))
    return len(values) > 1 and len(kinds) == 1 and len(kinds.pop()) > 1


def _values(rows: Rows, at: int) -> str:
    found = list(dict.fromkeys(row[at] for _, row in rows if row[at]))
    more = f" and {len(found) - _MAX_NAMED:,} more" if len(found) > _MAX_NAMED else ""
    return ", ".join(repr(shorten(each, 60)) for each in found[:_MAX_NAMED]) + more


def _mailchimp_table(report: Grid) -> Grid:
    """Turn a campaign report, which has a block of names and values for each arm, into a table."""
    test_id, blocks = report.header[1], dict[int, dict[str, str]]()
    block: dict[str, str] = {}
    for number, (name, value, *_) in report.rows:
        if arm := _MAILCHIMP_ARM.fullmatch(name):
            block = blocks[number] = {"test_id": test_id, "arm_id": arm[1]}
        elif fold(name) == "deliverydatetime" and not blocks:  # Newsletters reuse their titles.
            test_id = f"{test_id} ({value})"
        elif name.endswith(":"):
            block[name] = value if fold(name) == "subjectline" else _PERCENTAGE.sub("", value)
        elif not value:
            block = {}
    header = list(dict.fromkeys(name for each in blocks.values() for name in each))
    rows = [(number, [each.get(name, "") for name in header]) for number, each in blocks.items()]
    return Grid(report.name, header, rows)
