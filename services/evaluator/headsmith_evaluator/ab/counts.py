"""Reducing one arm's increments and running totals to counts that do not overlap."""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from itertools import accumulate, pairwise
from typing import NamedTuple

from google.protobuf.timestamp_pb2 import Timestamp

from headsmith.v1.events_pb2 import COUNTING_TOTAL, Event

UNSTATED = -math.inf
ADAPTIVE = -1.0
_INSTANT = 0.001  # In seconds.


class Amounts(NamedTuple):
    """The things that an outcome counts."""

    impressions: int = 0
    clicks: int = 0
    engaged_clicks: int = 0
    readers: int = 0
    # The impressions of the outcomes that count each of the last two.
    engaged_of: int = 0
    readers_of: int = 0
    # A headcount is an increment, or a series of totals, that has each reader at most once. These
    # are how many begin here, and the impressions that belong to one.
    headcounts: int = 0
    in_headcounts: int = 0

    def less(self, other: "Amounts") -> "Amounts":
        return Amounts(*(ours - theirs for ours, theirs in zip(self, other, strict=True)))


class Count(NamedTuple):
    """One arm's traffic in one period."""

    start: float  # In seconds since 1970, or UNSTATED.
    end: float
    amounts: Amounts
    plan: float  # The planned share of traffic, or ADAPTIVE, or UNSTATED.
    is_total: bool
    is_dated: bool  # Whether `end` was stated.
    is_distinct: bool  # Whether it has each reader at most once.
    idle_until: float = UNSTATED  # A repeat of the previous total showed no traffic until then.


class ArmCounts(NamedTuple):
    """All that one arm has reported."""

    counts: list[Count]  # They add up to the arm's totals, and each has traffic.
    plans: list[tuple[float, float]]  # Each plan, after the time from which it holds, in order.
    first_reported: float  # Infinite if the arm is only registered.
    overlapping: int  # How many totals were left out because they overlap others.


def counts_of(
    events: Sequence[Event], planned_at: float, plan: float, ending: float | None = None
) -> ArmCounts:
    """Reduce an arm's outcomes, which are in order of time.

    `plan` was registered at `planned_at`, and replaces those of earlier events. If the audience is
    segmented in several ways, such as by device and by country, only the way with the most
    impressions is used. From the test's `ending`, traffic follows the choice, whatever was planned.
    """
    if ending is not None:
        events = list(_divided_at(ending, events))
    by_segment, reported = defaultdict[str, list[Count]](list), []
    for event in events:
        reported.append(count := _count(event, has_plan=seconds(event.time) >= planned_at))
        by_segment[event.ab_outcome.segment.casefold() if count.is_total else ""].append(count)
    by_dimension, overlapping = defaultdict[str, list[Count]](list), 0
    for segment in sorted(by_segment):
        counts, left_out = _without_overlap(by_segment[segment])
        if counts:
            by_dimension["=" + segment.rpartition("=")[0] if segment else ""] += counts
        overlapping += left_out
    counts = max(by_dimension.values(), key=_impressions, default=[])
    # A report without traffic cannot change the plan of traffic that has been counted.
    first = min((each.end for each in counts), default=math.inf)
    idle = (each for each in reported if not each.amounts.impressions)
    stating = counts + [e._replace(end=e.end + (e.end >= first) / 1000) for e in idle]
    plans = sorted((each.end, each.plan) for each in stating if each.plan != UNSTATED)
    if ending is not None:
        plans = [*(each for each in plans if each[0] < ending), (ending, ADAPTIVE)]
    return ArmCounts(
        counts,
        [(UNSTATED, plan), *plans],
        min((each.end for each in reported), default=math.inf),
        overlapping + max(0, len(by_dimension) - 1),
    )


def _divided_at(ending: float, outcomes: Sequence[Event]) -> Iterator[Event]:
    """One arm's outcomes, with the period in which the test was ended divided at that moment.

    What was reported before then is still checked against the plan, whatever is reported later.
    """
    just_before = round((ending - _INSTANT) * 1e6)
    has_earlier_increment = False
    for event in outcomes:
        start, sent = seconds(event.ab_outcome.period_start), seconds(event.time)
        if start <= sent and start < ending <= end_of(event):
            event = deepcopy(event)
            outcome = event.ab_outcome
            is_increment = outcome.counting != COUNTING_TOTAL
            if sent < ending:
                outcome.period_end.FromMicroseconds(just_before)
                has_earlier_increment |= is_increment
            elif is_increment and has_earlier_increment:
                outcome.period_start.FromMicroseconds(just_before)
        yield event


def _without_overlap(reported: list[Count]) -> tuple[list[Count], int]:
    """The counts of one segment, and how many overlapping totals were left out."""
    increments = [each for each in reported if each.amounts.impressions and not each.is_total]
    by_start, ends = _distinct_totals(each for each in reported if each.is_total)
    covered_by, candidates = _covered_impressions(increments), []
    for start, following in pairwise([*sorted(by_start), math.inf]):
        # A total with a start but no end was sent after its period, which must have ended by the
        # time that the next period started.
        limit = math.inf if start == UNSTATED else following
        are_dated = all(each.is_dated for each in by_start[start])
        series = _rising_series(
            [e if e.is_dated else e._replace(end=min(e.end, limit)) for e in by_start[start]],
            are_dated,
        )
        # An undated total that is less than the increments it covers is probably an old export.
        if are_dated or series[-1].amounts.impressions >= covered_by(series[-1]):
            candidates.append(series)
    kept = _best_disjoint_series(candidates)
    totals = [series[-1] for series in kept]
    counts = [each for series in kept for each in _with_headcount(_differences(series, ends))]
    for increment in increments:
        if not _is_covered(increment, totals):
            counts += _with_headcount([increment])
    return counts, len(by_start) - len(kept)


def _with_headcount(parts: list[Count]) -> list[Count]:
    """The parts of one count, marked as one headcount if its last report is of distinct readers."""
    if not parts[-1].is_distinct:
        return parts
    marked = []
    for at, part in enumerate(parts):
        begun, impressions = int(at == 0), part.amounts.impressions
        amounts = part.amounts._replace(headcounts=begun, in_headcounts=impressions)
        marked.append(part._replace(amounts=amounts))
    return marked


Ends = dict[tuple[float, Amounts], list[float]]  # When a total was reported, by start and amounts.


def _distinct_totals(totals: Iterable[Count]) -> tuple[dict[float, list[Count]], Ends]:
    """The totals that have traffic, by their start, each as it was first reported.

    A repeat adds nothing, except that it may correct the plan, and whether readers are distinct.
    """
    alike = defaultdict[tuple[float, Amounts], list[Count]](list)
    for total in totals:
        alike[total.start, total.amounts].append(total)
    by_start = defaultdict[float, list[Count]](list)
    for (start, amounts), repeats in alike.items():
        if amounts.impressions:
            plan = next((e.plan for e in reversed(repeats) if e.plan != UNSTATED), UNSTATED)
            first = min(repeats, key=lambda each: each.end)
            by_start[start].append(first._replace(plan=plan, is_distinct=repeats[-1].is_distinct))
    return by_start, {key: sorted(each.end for each in same) for key, same in alike.items()}


def _covered_impressions(increments: list[Count]) -> Callable[[Count], int]:
    """A function that sums the increments which one total covers, in logarithmic time."""

    def sum_up_to(key: Callable[[Count], float]) -> Callable[[float], int]:
        ordered = sorted(increments, key=key)
        sums = [0, *accumulate(each.amounts.impressions for each in ordered)]
        return lambda time: sums[bisect_right(ordered, time, key=key)]

    begun, ended = sum_up_to(_covered_from), sum_up_to(lambda each: each.end)
    return lambda total: begun(total.end) - ended(total.start)


def _covered_from(increment: Count) -> float:
    """The earliest end of a total that covers any of the increment."""
    is_open = increment.start == UNSTATED
    return min(increment.end, math.inf if is_open else math.nextafter(increment.start, math.inf))


def _best_disjoint_series(candidates: list[list[Count]]) -> list[list[Count]]:
    """The non-overlapping series with the most impressions, by weighted interval scheduling."""
    ordered = sorted(candidates, key=lambda series: (series[-1].end, series[-1].start))
    ends = [series[-1].end for series in ordered]
    before = [bisect_right(ends, series[-1].start, hi=at) for at, series in enumerate(ordered)]
    best = [0]  # best[n] is the most impressions that the first n series can give.
    for at, series in enumerate(ordered):
        best.append(max(best[-1], best[before[at]] + series[-1].amounts.impressions))
    kept, left = [], len(ordered)
    while left:
        if best[left] > best[left - 1]:
            kept.append(ordered[left - 1])
            left = before[left - 1]
        else:
            left -= 1
    return kept[::-1]


def _impressions(counts: Iterable[Count]) -> int:
    return sum(each.amounts.impressions for each in counts)


def seconds(time: Timestamp) -> float:
    return time.seconds + time.nanos / 1e9


def _count(event: Event, has_plan: bool) -> Count:
    outcome = event.ab_outcome
    plan = outcome.planned_share if outcome.HasField("planned_share") else UNSTATED
    bases = [
        outcome.impressions if outcome.HasField(name) else 0
        for name in ("engaged_clicks", "readers")
    ]
    return Count(
        seconds(outcome.period_start) if outcome.HasField("period_start") else UNSTATED,
        end_of(event),
        Amounts(
            outcome.impressions, outcome.clicks, outcome.engaged_clicks, outcome.readers, *bases
        ),
        (ADAPTIVE if outcome.adaptive else plan) if has_plan else UNSTATED,
        outcome.counting == COUNTING_TOTAL,
        outcome.HasField("period_end"),
        outcome.distinct_readers and not outcome.readers,
    )


def end_of(event: Event) -> float:
    outcome = event.ab_outcome
    return seconds(outcome.period_end if outcome.HasField("period_end") else event.time)


def _rising_series(totals: list[Count], are_dated: bool) -> list[Count]:
    """From totals that share a start, select a rising series that ends with the final total.

    The final total is the one with the latest period, even if a correction has lowered it. Without
    periods it is the greatest, since an old export may be sent after a new one.
    """
    last, *earlier = sorted(
        totals, key=lambda each: (each.end * are_dated, each.amounts), reverse=True
    )
    series = [last]
    for total in earlier:
        added = series[-1].amounts.less(total.amounts)
        if total.end < series[-1].end and min(added) >= 0 and max(added) == added.impressions:
            series.append(total)
    return series[::-1]


def _differences(series: list[Count], ends: Ends) -> list[Count]:
    """Convert running totals into increments."""
    nothing = series[0]._replace(end=series[0].start, amounts=Amounts())
    counts = []
    for old, new in pairwise([nothing, *series]):
        repeats = ends.get((old.start, old.amounts), [])
        before = bisect_left(repeats, new.end)
        counts.append(
            new._replace(
                start=old.end,
                amounts=new.amounts.less(old.amounts),
                idle_until=repeats[before - 1] if before > (old is not nothing) else UNSTATED,
            )
        )
    return counts


def _is_covered(increment: Count, totals: list[Count]) -> bool:
    """Whether one of the totals already includes the increment.

    They must be sorted and disjoint.
    """
    at = bisect_right(totals, math.nextafter(increment.end, UNSTATED), key=lambda each: each.start)
    return at > 0 and _covered_from(increment) <= totals[at - 1].end
