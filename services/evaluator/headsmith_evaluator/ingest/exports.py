"""Another tool's table of A/B outcomes, as events.

Each row becomes a total for its period, with an id made from its content. So a row that is exported
again is a duplicate, and one that has grown since replaces what it was.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from hashlib import sha256
from itertools import pairwise

from headsmith.v1.events_pb2 import COUNTING_TOTAL, AbOutcome, Event
from headsmith_evaluator.ingest import export_cells as cells
from headsmith_shared.errors import brief, unreadable
from headsmith_shared.readers.dates import parse_date
from headsmith_shared.readers.grids import Grid, grids_in
from headsmith_shared.text.words import fold

_FOOTERS = ("total", "totals", "grandtotal", "sum")


@dataclass(frozen=True)
class ExportOptions:
    columns: Mapping[str, str] = field(default_factory=dict)  # The file's name for each field.
    running_totals: bool = False  # A dated row counts all that came before it too.
    adaptive: bool = False
    brand: str = ""
    date_order: str | None = None


@dataclass
class _Row:
    number: int
    event: Event
    image: str
    segment: str

    @property
    def counts(self) -> tuple[int, int]:
        return self.event.ab_outcome.impressions, self.event.ab_outcome.clicks

    @property
    def slot(self) -> tuple[str, str, int, int]:
        """Its test, arm and period."""
        outcome = self.event.ab_outcome
        start, end = outcome.period_start.seconds, outcome.period_end.seconds
        return outcome.test_id, outcome.arm_id, start, end


def read_export(
    name: str, content: bytes, options: ExportOptions, warn: Callable[[str], None]
) -> Iterator[tuple[str, Event | str]]:
    """Each event or fault, with its place."""

    def is_header(row: list[str]) -> bool:
        found = cells.find_columns(row, options.columns).keys()
        needed = {"test_id", "impressions", "clicks", *options.columns}
        return found >= needed and bool(found & {"arm_id", "headline"})

    if not (grids := grids_in(name, content, is_header)):
        given = "".join(f", {name!r}" for name in options.columns.values())
        raise unreadable(
            name,
            "is neither JSON Lines of events nor a table with columns for test_id, arm_id or "
            f"headline, impressions, clicks{given}. Name others with --column, as in clicks=Taps",
        )
    for grid in grids:
        rows, faults = _read_rows(grid, options)
        yield from faults
        _name_arms(rows)
        rows = _merged(grid.name, rows, warn)
        if not options.running_totals and _only_rise(rows):
            warn(f"{grid.name}: every count rises with its date. Is --running-totals meant?")
        for row in rows:
            row.event.id = sha256(row.event.SerializeToString(deterministic=True)).hexdigest()[:32]
            yield f"{grid.name}:{row.number}", row.event


def _read_rows(grid: Grid, options: ExportOptions) -> tuple[list[_Row], list[tuple[str, str]]]:
    columns = cells.find_columns(grid.header, options.columns)
    rows, faults, seen = [], [], set()
    for number, row in grid.rows:
        values = defaultdict(
            str, {k: "\t".join(row[at] for at in ats) for k, ats in columns.items()}
        )
        is_footer = fold(row[0]) in _FOOTERS and not (values["test_id"] and values["headline"])
        if is_footer or tuple(row) in seen:
            continue
        seen.add(tuple(row))
        try:
            if any(row[len(grid.header) :]):
                raise ValueError(f"has {len(row)} columns, where the header has {len(grid.header)}")
            rows.append(_Row(number, _event(values, options), values["image"], values["segment"]))
        except ValueError as error:
            faults.append((f"{grid.name}:{number}", str(error)))
    outcomes = [row.event.ab_outcome for row in rows]
    if any(outcome.planned_share > 1 for outcome in outcomes):  # Percentages without the sign.
        for outcome in outcomes:
            if outcome.HasField("planned_share"):
                outcome.planned_share /= 100
    return rows, faults


def _event(values: Mapping[str, str], options: ExportOptions) -> Event:
    arm = values["arm_id"]
    outcome = AbOutcome(
        test_id=values["test_id"],
        arm_id=arm,
        # Some tools know an arm only by its headline.
        headline=" ".join((values["headline"] or arm * (len(arm.split()) > 2)).split()),
        impressions=cells.whole_number("impressions", values["impressions"]),
        clicks=cells.whole_number("clicks", values["clicks"]),
        counting=COUNTING_TOTAL,
        suggestion_id=values["suggestion_id"],
    )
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
    return Event(article_id=values["article_id"], brand=brand, ab_outcome=outcome)


def _period(
    values: Mapping[str, str], options: ExportOptions
) -> tuple[datetime | None, datetime | None]:
    def read(name: str) -> datetime | None:
        try:
            return parse_date(values[name], options.date_order)
        except ValueError as error:
            raise ValueError(f"{name} {brief(values[name], 40)!r} {error}") from None

    start, end = (day, day) if (day := read("date")) else (read("period_start"), read("period_end"))
    if start and start == end:  # A day alone is that whole day.
        end = start + (timedelta(days=1) if start.time() == time() else timedelta(seconds=1))
    return (None, end or start) if options.running_totals else (start, end)


def _name_arms(rows: list[_Row]) -> None:
    """Where the file has no ids. Rows with one headline and image are still different arms."""
    alike = defaultdict[object, list[_Row]](list)
    for row in rows:
        outcome = row.event.ab_outcome
        if outcome.headline and not outcome.arm_id:
            outcome.arm_id = sha256(f"{outcome.headline}\n{row.image}".encode()).hexdigest()[:8]
            alike[row.slot, row.segment].append(row)
    for twins in alike.values():  # By size, since the next export may list them in another order.
        for rank, row in enumerate(sorted(twins, key=lambda each: each.counts)[-2::-1], 2):
            row.event.ab_outcome.arm_id += f"-{rank}"


def _merged(name: str, rows: list[_Row], warn: Callable[[str], None]) -> list[_Row]:
    """One row for each arm and period: segments add up, and of repeats the greatest counts."""
    slots = defaultdict[object, dict[str, _Row]](dict)
    repeats = []
    for row in rows:
        segments = slots[row.slot if all(row.slot[:2]) else row.number]
        kept = segments.setdefault(row.segment, row)
        if kept.counts != row.counts:
            repeats.append((row.number, kept.number))
            segments[row.segment] = max(kept, row, key=lambda each: each.counts)
    if repeats:
        warn(
            f"{name}:{repeats[0][0]}: has the arm and period of row {repeats[0][1]}. "
            f"In {len(repeats):,} "
            "such cases only the greater counts. To add them up, name the column that tells them "
            "apart: --column segment=NAME"
        )
    merged = []
    for segments in slots.values():
        first, *others = segments.values()
        for other in others:
            if 0 <= first.counts[1] <= first.counts[0] and 0 <= other.counts[1] <= other.counts[0]:
                first.event.ab_outcome.impressions += other.counts[0]
                first.event.ab_outcome.clicks += other.counts[1]
            else:  # A sum would hide the fault.
                merged.append(other)
        merged.append(first)
    return merged


def _only_rise(rows: list[_Row]) -> bool:
    steps = [
        new.counts[0] > old.counts[0] and new.counts[1] >= old.counts[1]
        for old, new in pairwise(sorted(rows, key=lambda row: row.slot))
        if old.slot[:2] == new.slot[:2]
    ]
    return len(steps) >= 4 and all(steps)
