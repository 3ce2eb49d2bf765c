"""Reducing one arm's increments and running totals to counts that do not overlap."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1.events_pb2 import COUNTING_TOTAL, Event

UNSTATED = -math.inf
ADAPTIVE = -1.0


class Count(NamedTuple):
    """One arm's impressions and clicks in one period."""

    start: float  # In seconds since 1970, or UNSTATED.
    end: float
    impressions: int
    clicks: int
    plan: float  # The planned share of traffic, or ADAPTIVE, or UNSTATED.
    is_total: bool


def counts_of(events: Sequence[Event]) -> tuple[list[Count], int]:
    """The counts that add up to the arm's totals, and how many overlapping totals were left out.

    If the audience is segmented in several ways, such as by device and by country, only the way
    with the most impressions is used.
    """
    by_segment = defaultdict[str, list[Event]](list)
    for event in events:
        outcome = event.ab_outcome
        by_segment[outcome.segment if outcome.counting == COUNTING_TOTAL else ""].append(event)
    by_dimension, overlapping = defaultdict[str, list[Count]](list), 0
    for segment in sorted(by_segment):
        counts, left_out = _without_overlap(by_segment[segment])
        by_dimension["=" + segment.rpartition("=")[0] if segment else ""] += counts
        overlapping += left_out
    return max(by_dimension.values(), key=_impressions), overlapping + len(by_dimension) - 1


def _without_overlap(events: Sequence[Event]) -> tuple[list[Count], int]:
    """Do the work of `counts_of` for the events of one segment."""
    increments, by_start = [], defaultdict[float, list[tuple[bool, Count]]](list)
    for event in events:
        if (count := _count(event)).is_total:
            by_start[count.start].append((event.ab_outcome.HasField("period_end"), count))
        else:
            increments.append(count)

    candidates = []
    for start, following in pairwise([*sorted(by_start), math.inf]):
        # A total with a start but no end was sent after its period, which must have ended by the
        # time that the next period started.
        limit = math.inf if start == UNSTATED else following
        are_dated = all(is_dated for is_dated, _ in by_start[start])
        series = _rising_series(
            [
                each if is_dated else each._replace(end=min(each.end, limit))
                for is_dated, each in by_start[start]
            ],
            are_dated,
        )
        # An undated total that is less than the increments it covers is probably an old export.
        covered = (each for each in increments if _is_covered(each, series[-1:]))
        if are_dated or series[-1].impressions >= _impressions(covered):
            candidates.append(series)
    kept = _best_disjoint_series(candidates)
    totals = [series[-1] for series in kept]
    counts = [each for series in kept for each in _differences(series)]
    counts += [each for each in increments if not _is_covered(each, totals)]
    return counts, len(by_start) - len(kept)


def _best_disjoint_series(candidates: list[list[Count]]) -> list[list[Count]]:
    """The non-overlapping series with the most impressions, by weighted interval scheduling."""
    ordered = sorted(candidates, key=lambda series: (series[-1].end, series[-1].start))
    ends = [series[-1].end for series in ordered]
    before = [bisect_right(ends, series[-1].start, hi=at) for at, series in enumerate(ordered)]
    # best[n] is the greatest weight among the first n series. Each weighs 1 more than its
    # impressions, so that an empty one is kept too.
    best = [0]
    for at, series in enumerate(ordered):
        best.append(max(best[-1], best[before[at]] + series[-1].impressions + 1))
    kept, left = [], len(ordered)
    while left:
        if best[left] > best[left - 1]:
            kept.append(ordered[left - 1])
            left = before[left - 1]
        else:
            left -= 1
    return kept[::-1]


def _impressions(counts: Iterable[Count]) -> int:
    return sum(each.impressions for each in counts)


def seconds(time: Timestamp) -> float:
    return time.seconds + time.nanos / 1e9


def _count(event: Event) -> Count:
    outcome = event.ab_outcome
    plan = outcome.planned_share if outcome.HasField("planned_share") else UNSTATED
    return Count(
        seconds(outcome.period_start) if outcome.HasField("period_start") else UNSTATED,
        seconds(outcome.period_end if outcome.HasField("period_end") else event.time),
        outcome.impressions,
        outcome.clicks,
        ADAPTIVE if outcome.adaptive else plan,
        outcome.counting == COUNTING_TOTAL,
    )


def _rising_series(totals: list[Count], are_dated: bool) -> list[Count]:
    """From totals that share a start, select a rising series that ends with the final total.

    The final total is the one with the latest period, even if a correction has lowered it. Without
    periods it is the greatest, since an old export may be sent after a new one.
    """
    last, *earlier = sorted(
        totals,
        key=lambda each: (each.end * are_dated, each.impressions, each.clicks, each.end, each.plan),
        reverse=True,
    )
    series = [last]
    for total in earlier:
        later = series[-1]
        if total.end < later.end and 0 <= later.clicks - total.clicks <= (
            later.impressions - total.impressions
        ):
            series.append(total)
    return series[::-1]


def _differences(series: list[Count]) -> list[Count]:
    """Convert running totals into increments."""
    return series[:1] + [
        new._replace(
            start=old.end,
            impressions=new.impressions - old.impressions,
            clicks=new.clicks - old.clicks,
        )
        for old, new in pairwise(series)
    ]


def _is_covered(increment: Count, totals: list[Count]) -> bool:
    """Whether one of the totals already includes the increment.

    They must be sorted and disjoint.
    """
    at = bisect_right(totals, math.nextafter(increment.end, UNSTATED), key=lambda each: each.start)
    if not at:
        return False
    until = totals[at - 1].end
    return increment.end <= until or UNSTATED < increment.start < until
