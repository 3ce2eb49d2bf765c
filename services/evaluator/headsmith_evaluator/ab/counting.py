"""One arm's outcomes, whatever their kind and order, as counts in which nothing stands twice."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1.events_pb2 import COUNTING_TOTAL, Event

UNSTATED = -math.inf
ADAPTIVE = -1.0


class Count(NamedTuple):
    start: float  # In seconds since 1970, or UNSTATED.
    end: float
    impressions: int
    clicks: int
    plan: float  # The share of traffic, ADAPTIVE or UNSTATED.
    is_total: bool


def counts_of(events: Sequence[Event]) -> tuple[list[Count], int]:
    """They add up to the arm's totals. Also, how many totals overlapped and were left out."""
    increments, by_start = [], defaultdict[float, list[tuple[float, Count]]](list)
    for event in events:
        count = _count(event)
        if count.is_total:
            stated_end = count.end if event.ab_outcome.HasField("period_end") else UNSTATED
            by_start[count.start].append((stated_end, count))
        else:
            increments.append(count)

    kept: list[list[Count]] = []
    for start in sorted(by_start):
        series = _running(by_start[start])
        if not kept or start >= kept[-1][-1].end:
            kept.append(series)
        elif series[-1].impressions > kept[-1][-1].impressions:
            kept[-1] = series
    totals = [series[-1] for series in kept]
    counts = [each for series in kept for each in _differences(series)]
    counts += [each for each in increments if not _is_covered(each, totals)]
    return counts, len(by_start) - len(kept)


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


def _running(totals: list[tuple[float, Count]]) -> list[Count]:
    """Totals with one start, rising to the one that counts.

    That is the one with the latest period, even if a correction has lowered it. Without periods it
    is the greatest, since an old export may be sent after a new one.
    """
    are_dated = all(stated_end != UNSTATED for stated_end, _ in totals)
    last, *earlier = sorted(
        (count for _, count in totals),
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
    return series[:1] + [
        new._replace(
            start=old.end,
            impressions=new.impressions - old.impressions,
            clicks=new.clicks - old.clicks,
        )
        for old, new in pairwise(series)
    ]


def _is_covered(increment: Count, totals: list[Count]) -> bool:
    """`totals` are in order and apart."""
    at = bisect_right(totals, math.nextafter(increment.end, UNSTATED), key=lambda each: each.start)
    if not at:
        return False
    until = totals[at - 1].end
    return increment.end <= until or UNSTATED < increment.start < until
