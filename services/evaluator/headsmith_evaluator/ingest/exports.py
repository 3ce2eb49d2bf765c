"""Converting another tool's table of A/B outcomes into events.

Each row becomes a total for its period, with an id made from its content. So a row that is exported
again is a duplicate, and a row whose counts have grown replaces the earlier one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import PurePath

from headsmith.v1.events_pb2 import (
    ASSIGNMENT_READER,
    ASSIGNMENT_UNSPECIFIED,
    COUNTING_TOTAL,
    METRIC_ENGAGED_CLICKS,
    METRIC_UNSPECIFIED,
    AbOutcome,
    Assignment,
    Event,
    Metric,
)
from headsmith_evaluator.ab.arm_names import is_placeholder
from headsmith_evaluator.ingest import export_cells as cells
from headsmith_evaluator.ingest import export_rows
from headsmith_evaluator.ingest.export_rows import Row
from headsmith_evaluator.ingest.export_tables import chosen_rows, is_chartbeats, own_rows, tables_in
from headsmith_evaluator.times import now, timestamp
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.readers.dates import parse_date
from headsmith_shared.readers.formats.grids import Grid
from headsmith_shared.text.article import MAX_HEADLINE_CHARACTERS
from headsmith_shared.text.words import fold

_MAX_ARMS_OF_AN_UNNAMED_TEST = 20


@dataclass(frozen=True)
class ExportOptions:
    """The user's instructions for reading another tool's table of A/B outcomes."""

    # Maps a field to its column's name in the file.
    columns: Mapping[str, str] = field(default_factory=dict)
    running_totals: bool = False  # Whether each dated row includes all the earlier ones.
    adaptive: bool = False
    brand: str = ""
    date_order: str | None = None
    # Maps a column's name to the values of which a row must have one there.
    where: Mapping[str, Sequence[str]] = field(default_factory=dict)
    test_id: str = ""  # For a table that has no column for it.
    assignment: Assignment.ValueType = ASSIGNMENT_UNSPECIFIED
    metric: Metric.ValueType = METRIC_UNSPECIFIED


def read_export(
    name: str, content: bytes, options: ExportOptions, warn: Callable[[str], None]
) -> Iterator[tuple[str, Event | str]]:
    """Yield each row's location, with its event or an error message."""
    for grid in tables_in(name, content, options.columns):
        columns = cells.find_columns(grid.header, options.columns)
        if options.metric == METRIC_ENGAGED_CLICKS and "engaged_clicks" not in columns:
            raise unreadable(grid.name, "has no engaged clicks: give --column engaged_clicks=NAME")
        own = chosen_rows(own_rows(grid, columns, warn), columns, options.where)
        rows, faults = _read_rows(own, columns, options)
        yield from faults
        if not (rows or faults):
            warn(f"{grid.name}: has a header, but no rows of counts")
        rows = export_rows.without_sums_of_brands(rows)
        export_rows.whole_days(rows)
        if options.running_totals:
            export_rows.as_running_totals(rows)
        export_rows.name_arms(rows)
        if "test_id" not in columns and rows:
            _name_test(rows, grid, name, options, warn)
        if left_out := [row for row in rows if row.placeholder]:
            warn(f"{grid.name}: {_in_no_arm(left_out)}")
        rows = [row for row in rows if not row.placeholder]
        for warning in _warnings(rows, options):
            warn(f"{grid.name}: {warning}")
        # What the user declares takes precedence over what a column's name suggests.
        are_people = cells.counts_people(grid.header, columns) and not options.assignment
        read_at = timestamp(now())
        for row in rows:
            row.event.id = sha256(row.event.SerializeToString(deterministic=True)).hexdigest()[:32]
            row.event.ab_outcome.distinct_readers = are_people
            # Undated rows all get one time, so that they fall into the same look.
            if not row.event.ab_outcome.HasField("period_end"):
                row.event.time.CopyFrom(read_at)
                if row.test_start:
                    row.event.ab_outcome.test_start.FromDatetime(row.test_start)
            yield f"{grid.name}:{row.number}", row.event


def _in_no_arm(rows: list[Row]) -> str:
    names = " and ".join(map(repr, sorted({row.placeholder for row in rows})))
    impressions = sum(row.event.ab_outcome.impressions for row in rows)
    return f"skipped {impressions:,} impressions that are in no arm, in the rows for {names}"


def _warnings(rows: list[Row], options: ExportOptions) -> Iterator[str]:
    if repeats := export_rows.repeats(rows):
        yield (
            f"row {repeats[0][0]} has the arm and period of row {repeats[0][1]}. In "
            f"{len(repeats):,} such cases only the greater counts. To add them up, name the "
            "column that tells them apart: --column segment=NAME. To choose some, use --where"
        )
    if not options.running_totals and export_rows.only_rise(rows):
        yield "every count rises with its date. Is --running-totals meant?"
    brands: dict[str, str] = {}
    for brand in dict.fromkeys(row.series.brand for row in rows):
        if (other := brands.setdefault(fold(brand), brand)) != brand:
            yield f"{shorten(brand, 40)!r} and {shorten(other, 40)!r} count as different brands"
            break
    spellings: dict[tuple[str, str], str] = {}
    for brand, test_id in dict.fromkeys((row.series.brand, row.series.test_id) for row in rows):
        other = spellings.setdefault((brand, fold(test_id)), test_id)
        if other != test_id and not test_id[-1:].isdigit():
            yield f"{shorten(test_id, 40)!r} and {shorten(other, 40)!r} count as different tests"
            return


def _read_rows(
    grid: Grid, columns: Mapping[str, list[int]], options: ExportOptions
) -> tuple[list[Row], list[tuple[str, str]]]:
    of_chartbeat = is_chartbeats(grid.header) and "impressions" not in options.columns
    are_new = any(fold(grid.header[at]).startswith("new") for at in columns.get("readers", ()))
    rows, faults, seen = [], [], set()
    names = set[str]()  # Of arms, tests and brands. Excel adds " Total" to them for its subtotals.
    for number, row in grid.rows:
        values = defaultdict(str, {field: row[ats[0]] for field, ats in columns.items()})
        parts = {fold(grid.header[at]): row[at] for at in columns.get("segment", ())}
        values["hour"] = parts.get("hour", "")
        if options.running_totals:  # Each hour or week then includes the earlier ones.
            parts = {name: each for name, each in parts.items() if name not in cells.TIMES}
        values["segment"] = _segment(parts)
        if not (values["arm_id"] or values["headline"]) and cells.varies_image(values["test_type"]):
            values["arm_id"] = values["letter"]
        arm = values["arm_id"] or values["headline"]
        named = (arm, values["test_id"], values["brand"])
        is_footer = (
            fold(arm) in cells.SUMS
            or any(e.endswith(" Total") and e[:-6] in names for e in named)
            or (fold(row[0]) in cells.SUMS and not values["test_id"])
            or (not arm and any(fold(each) in cells.SUMS for each in row))
        )
        if is_footer or tuple(row) in seen:
            continue
        seen.add(tuple(row))
        names.update(named)
        placeholder = next(filter(is_placeholder, (arm, values["test_id"])), "")
        try:
            if any(row[len(grid.header) :]):
                raise ValueError(f"has {len(row)} columns, where the header has {len(grid.header)}")
            outcome = (event := _event(values, options)).ab_outcome
            if of_chartbeat:
                outcome.clicks += outcome.engaged_clicks
                outcome.impressions += outcome.clicks
                outcome.adaptive, outcome.metric = True, options.metric or METRIC_ENGAGED_CLICKS
            # Each period's or segment's distinct readers do not add up to the arm's.
            is_part = outcome.segment or (
                outcome.HasField("period_start") and not options.running_totals
            )
            if outcome.readers and is_part and not are_new:
                outcome.ClearField("readers")
                outcome.assignment = options.assignment or ASSIGNMENT_READER
            # Unless the table names the images, any two arms may differ in them.
            if cells.varies_image(values["test_type"]) and not outcome.image:
                outcome.image = f"of variant {shorten(values['letter'] or arm, 200)}"
            rows.append(
                Row(
                    number,
                    event,
                    values["image"],
                    placeholder,
                    _test_start(values["test_start"], options),
                )
            )
        except ValueError as error:
            if not placeholder:
                faults.append((f"{grid.name}:{number}", str(error)))
    outcomes = [row.event.ab_outcome for row in rows]
    # The shares are percentages without a "%".
    if any(outcome.planned_share > 1 for outcome in outcomes):
        for outcome in outcomes:
            if outcome.HasField("planned_share"):
                outcome.planned_share /= 100
    return rows, faults


def _event(values: Mapping[str, str], options: ExportOptions) -> Event:
    arm, image = cells.identifier(values["arm_id"]), values["image"]
    if len(image) > MAX_HEADLINE_CHARACTERS:
        image = sha256(image.encode()).hexdigest()
    outcome = AbOutcome(
        test_id=cells.identifier(values["test_id"]),
        arm_id=arm,
        headline=_headline_of(values["headline"], arm),
        impressions=cells.whole_number("impressions", values["impressions"]),
        clicks=cells.whole_number("clicks", values["clicks"]),
        counting=COUNTING_TOTAL,
        suggestion_id=cells.identifier(values["suggestion_id"]),
        segment=values["segment"],
        image=cells.identifier(image),
        assignment=options.assignment,
        metric=options.metric,
    )
    for name in ("engaged_clicks", "readers"):
        if values[name]:
            setattr(outcome, name, cells.whole_number(name, values[name]))
    if options.adaptive or cells.is_true(values["adaptive"]):
        outcome.adaptive = True
    elif values["planned_share"]:
        outcome.planned_share = cells.share(values["planned_share"])
    start, end = _period(values, options)
    if start:
        outcome.period_start.FromDatetime(start)
    if end:
        outcome.period_end.FromDatetime(end)
    brand = values["brand"] or options.brand
    return Event(article_id=cells.identifier(values["article_id"]), brand=brand, ab_outcome=outcome)


def _period(
    values: Mapping[str, str], options: ExportOptions
) -> tuple[datetime | None, datetime | None]:
    def read(name: str) -> datetime | None:
        try:
            return parse_date(values[name], options.date_order)
        except ValueError as error:
            raise ValueError(f"{name} {shorten(values[name], 40)!r} {error}") from None

    if not (day := read("date")):
        return read("period_start"), read("period_end")
    if (hour := values["hour"].partition(":")[0]).isdecimal() and len(hour) < 3:
        day = day.replace(hour=0) + timedelta(hours=int(hour))
        return day, day + timedelta(hours=1)
    return day, day


def _test_start(text: str, options: ExportOptions) -> datetime | None:
    """It only dates the test, so one that cannot be read loses no counts."""
    with suppress(ValueError):
        if re.fullmatch(r"\d{6}", week := cells.identifier(text)):  # Upworthy's year and week.
            return datetime.strptime(f"{week}0", "%Y%U%w").replace(tzinfo=UTC)
        if (start := parse_date(text, options.date_order)) and start.year >= 1970:
            return start
    return None


def _segment(parts: Mapping[str, str]) -> str:
    """The segment's name, such as "device=mobile". A value such as "All" is not a segment."""
    named = sorted(
        (name, value) for name, value in parts.items() if not cells.is_whole_audience(value)
    )
    values = ",".join(value for _, value in named).replace("=", " ")
    return f"{','.join(name for name, _ in named)}={values}" if named else ""


def _name_test(
    rows: list[Row], grid: Grid, file: str, options: ExportOptions, warn: Callable[[str], None]
) -> None:
    """Make each brand one test of a table that names none. A later export keeps the id."""
    outcomes = [row.event.ab_outcome for row in rows]
    test_id = (PurePath(file).name.partition(".")[0] + grid.name.removeprefix(file))[:200]
    if headlines := sorted({each.headline for each in outcomes} - {""}):
        test_id += "-" + sha256("\n".join(headlines).encode()).hexdigest()[:8]
    for outcome in outcomes:
        outcome.test_id = options.test_id or test_id
    if options.test_id:
        return
    in_arms = [row for row in rows if not row.placeholder]
    arms = export_rows.most_arms_of_a_brand(in_arms)
    if export_rows.repeats(in_arms) or arms > _MAX_ARMS_OF_AN_UNNAMED_TEST:
        raise unreadable(
            grid.name,
            "seems to hold several tests, and has no column for them. Name it with --column "
            "test_id=NAME, or give --test-id if it is one test",
        )
    warn(f"{grid.name}: has no column for the test, so it is {test_id!r}. --test-id renames it")


def _headline_of(given: str, arm: str) -> str:
    """Some tools know an arm only by its headline."""
    if not given and len(arm.split()) > 2:
        given = arm
    return " ".join(given.split())
