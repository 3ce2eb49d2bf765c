"""Converting another tool's table of A/B outcomes into events.

Each row becomes a total for its period, with an id made from its content. So a row that is exported
again is a duplicate, and a row whose counts have grown replaces the earlier one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from hashlib import sha256
from itertools import pairwise

from headsmith.v1.events_pb2 import COUNTING_TOTAL, AbOutcome, Event
from headsmith_evaluator.ingest import export_cells as cells
from headsmith_evaluator.times import now, timestamp
from headsmith_shared.errors import shorten, unreadable
from headsmith_shared.readers.dates import parse_date
from headsmith_shared.readers.grids import Grid, grids_in
from headsmith_shared.text.words import fold

_SUMS = ("total", "totals", "subtotal", "grandtotal", "sum", "all", "overall")
_DAY = 86_400


@dataclass(frozen=True)
class ExportOptions:
    """The user's instructions for reading another tool's table of A/B outcomes."""

    # Maps a field to its column's name in the file.
    columns: Mapping[str, str] = field(default_factory=dict)
    running_totals: bool = False  # Whether each dated row includes all the earlier ones.
    adaptive: bool = False
    brand: str = ""
    date_order: str | None = None


@dataclass
class _Row:
    """One row of an export, with the event that it becomes."""

    number: int
    event: Event
    image: str

    @property
    def counts(self) -> tuple[int, int]:
        return self.event.ab_outcome.impressions, self.event.ab_outcome.clicks

    @property
    def key(self) -> tuple[str, str, str, int, int]:
        """The row's test, arm, segment, and the start and end of its period."""
        outcome = self.event.ab_outcome
        start, end = outcome.period_start.seconds, outcome.period_end.seconds
        return outcome.test_id, outcome.arm_id, outcome.segment, start, end


def read_export(
    name: str, content: bytes, options: ExportOptions, warn: Callable[[str], None]
) -> Iterator[tuple[str, Event | str]]:
    """Yield each row's location, with its event or an error message."""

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
        _whole_days(rows)
        for row in rows if options.running_totals else ():
            outcome = row.event.ab_outcome
            if outcome.HasField("period_start") and not outcome.HasField("period_end"):
                outcome.period_end.CopyFrom(outcome.period_start)
            outcome.ClearField("period_start")
        _name_arms(rows)
        for warning in _warnings(rows, options):
            warn(f"{grid.name}: {warning}")
        read_at = timestamp(now())
        for row in rows:
            row.event.id = sha256(row.event.SerializeToString(deterministic=True)).hexdigest()[:32]
            # Undated rows all get one time, so that they fall into the same look.
            if not row.event.ab_outcome.HasField("period_end"):
                row.event.time.CopyFrom(read_at)
            yield f"{grid.name}:{row.number}", row.event


def _warnings(rows: list[_Row], options: ExportOptions) -> Iterator[str]:
    if repeats := _repeats(rows):
        yield (
            f"row {repeats[0][0]} has the arm and period of row {repeats[0][1]}. In "
            f"{len(repeats):,} such cases only the greater counts. To add them up, name the "
            "column that tells them apart: --column segment=NAME"
        )
    if not options.running_totals and _only_rise(rows):
        yield "every count rises with its date. Is --running-totals meant?"
    spellings: dict[str, str] = {}
    for test_id in dict.fromkeys(row.key[0] for row in rows):
        other = spellings.setdefault(fold(test_id), test_id)
        if other != test_id and not test_id[-1:].isdigit():
            yield f"{shorten(test_id, 40)!r} and {shorten(other, 40)!r} count as different tests"
            return


def _read_rows(grid: Grid, options: ExportOptions) -> tuple[list[_Row], list[tuple[str, str]]]:
    columns = cells.find_columns(grid.header, options.columns)
    rows, faults, seen = [], [], set()
    for number, row in grid.rows:
        values = defaultdict(str, {field: row[ats[0]] for field, ats in columns.items()})
        parts = {fold(grid.header[at]): row[at] for at in columns.get("segment", ())}
        values["segment"] = _segment(parts)
        is_footer = fold(values["arm_id"] or values["headline"]) in _SUMS or (
            fold(row[0]) in _SUMS
            and not (values["test_id"] and (values["headline"] or values["arm_id"]))
        )
        if is_footer or tuple(row) in seen:
            continue
        seen.add(tuple(row))
        try:
            if any(row[len(grid.header) :]):
                raise ValueError(f"has {len(row)} columns, where the header has {len(grid.header)}")
            rows.append(_Row(number, _event(values, options), values["image"]))
        except ValueError as error:
            faults.append((f"{grid.name}:{number}", str(error)))
    outcomes = [row.event.ab_outcome for row in rows]
    # The shares are percentages without a "%".
    if any(outcome.planned_share > 1 for outcome in outcomes):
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
        segment=values["segment"],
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
            raise ValueError(f"{name} {shorten(values[name], 40)!r} {error}") from None

    return (day, day) if (day := read("date")) else (read("period_start"), read("period_end"))


def _segment(parts: Mapping[str, str]) -> str:
    """The segment's name, such as "device=mobile". A value such as "All" is not a segment."""
    named = sorted((name, value) for name, value in parts.items() if fold(value) not in _SUMS)
    values = ",".join(value for _, value in named).replace("=", " ")
    return f"{','.join(name for name, _ in named)}={values}" if named else ""


def _name_arms(rows: list[_Row]) -> None:
    """Give arms ids from their headline and image, where the file has none.

    Rows that have the same headline and image are still different arms, and are numbered.
    """
    alike = defaultdict[object, list[_Row]](list)
    for row in rows:
        outcome = row.event.ab_outcome
        if outcome.headline and not outcome.arm_id:
            outcome.arm_id = sha256(f"{outcome.headline}\n{row.image}".encode()).hexdigest()[:8]
            alike[row.key].append(row)
    for identical in alike.values():
        # They are numbered by size, since the next export may list them in another order.
        for rank, row in enumerate(sorted(identical, key=lambda each: each.counts)[-2::-1], 2):
            row.event.ab_outcome.arm_id += f"-{rank}"


def _repeats(rows: list[_Row]) -> list[tuple[int, int]]:
    """Pairs of row numbers, for rows that repeat an earlier row's key with different counts."""
    first: dict[object, _Row] = {}
    return [
        (row.number, earlier.number)
        for row in rows
        if all(row.key[:2]) and (earlier := first.setdefault(row.key, row)).counts != row.counts
    ]


def _whole_days(rows: list[_Row]) -> None:
    """Turn each date into a period of a day, or of a second if any row has a time of day."""
    outcomes = (row.event.ab_outcome for row in rows)
    moments = [
        each
        for each in outcomes
        if each.HasField("period_start") and each.period_start == each.period_end
    ]
    are_days = not any(each.period_start.seconds % _DAY for each in moments)
    for each in moments:
        each.period_end.seconds += _DAY if are_days else 1


def _only_rise(rows: list[_Row]) -> bool:
    """Whether every arm's counts rise from date to date, as running totals would."""
    steps = [
        new.counts[0] > old.counts[0] and new.counts[1] >= old.counts[1]
        for old, new in pairwise(sorted(rows, key=lambda row: row.key))
        if old.key[:3] == new.key[:3]
    ]
    return len(steps) >= 4 and all(steps)
