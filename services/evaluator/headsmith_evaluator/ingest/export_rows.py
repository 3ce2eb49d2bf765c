"""The rows of an A/B export once they are events, and what they show when taken together."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.arm_names import arm_id_of
from headsmith_evaluator.ingest.export_cells import SUMS
from headsmith_shared.text.words import fold

_DAY = 86_400
_ALL_BRANDS = (*SUMS, "allsites", "allbrands", "allpublications")


class Series(NamedTuple):
    """What a row counts, apart from when."""

    brand: str
    test_id: str
    arm_id: str
    segment: str


@dataclass
class Row:
    """One row of an export, with the event that it becomes."""

    number: int
    event: Event
    image: str
    placeholder: str  # What the row has in place of an arm or a test, such as "(not set)".
    test_start: datetime | None

    @property
    def counts(self) -> tuple[int, int]:
        return self.event.ab_outcome.impressions, self.event.ab_outcome.clicks

    @property
    def series(self) -> Series:
        outcome = self.event.ab_outcome
        return Series(self.event.brand.casefold(), outcome.test_id, outcome.arm_id, outcome.segment)

    @property
    def key(self) -> tuple[Series, int, int]:
        """The row's series, and the start and end of its period."""
        outcome = self.event.ab_outcome
        return self.series, outcome.period_start.seconds, outcome.period_end.seconds


def without_sums_of_brands(rows: list[Row]) -> list[Row]:
    """Without the rows for "All sites", unless the table has no others."""
    return [row for row in rows if fold(row.event.brand) not in _ALL_BRANDS] or rows


def name_arms(rows: list[Row]) -> None:
    """Give arms ids from their headline and image, where the file has none.

    Rows that have the same headline and image are still different arms, and are numbered.
    """
    alike = defaultdict[object, list[Row]](list)
    for row in rows:
        outcome = row.event.ab_outcome
        if outcome.headline and not outcome.arm_id:
            outcome.arm_id = arm_id_of(outcome.headline, row.image)
            alike[row.key].append(row)
    for identical in alike.values():
        # They are numbered by size, since the next export may list them in another order.
        for rank, row in enumerate(sorted(identical, key=lambda each: each.counts)[-2::-1], 2):
            row.event.ab_outcome.arm_id += f"-{rank}"


def most_arms_of_a_brand(rows: list[Row]) -> int:
    by_brand = defaultdict[str, set[str]](set)
    for row in rows:
        by_brand[row.series.brand].add(row.series.arm_id)
    return max(map(len, by_brand.values()), default=0)


def repeats(rows: list[Row]) -> list[tuple[int, int]]:
    """Pairs of row numbers, for rows that repeat an earlier row's key with different counts."""
    first, found = dict[object, Row](), []
    for row in rows:
        if row.series.test_id and row.series.arm_id:
            earlier = first.setdefault(row.key, row)
            if earlier.counts != row.counts:
                found.append((row.number, earlier.number))
    return found


def whole_days(rows: list[Row]) -> None:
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


def as_running_totals(rows: list[Row]) -> None:
    """Make each row count everything up to the end of its period."""
    for row in rows:
        outcome = row.event.ab_outcome
        if outcome.HasField("period_start") and not outcome.HasField("period_end"):
            outcome.period_end.CopyFrom(outcome.period_start)
        outcome.ClearField("period_start")


def only_rise(rows: list[Row]) -> bool:
    """Whether every arm's counts rise from date to date, as running totals would."""
    steps = [
        new.counts[0] > old.counts[0] and new.counts[1] >= old.counts[1]
        for old, new in pairwise(sorted(rows, key=lambda row: row.key))
        if old.series == new.series
    ]
    return len(steps) >= 4 and all(steps)
