"""Counts from a site that reports each impression and each click as it happens."""

from collections import defaultdict
from collections.abc import Sequence

from headsmith.v1.events_pb2 import COUNTING_TOTAL, Event

_PERIOD_SECONDS = 600
_COUNTS = ("impressions", "clicks", "engaged_clicks", "readers")
_OPTIONAL = ("engaged_clicks", "readers")


def are_single(events: Sequence[Event]) -> bool:
    """Whether a test's clicks come apart from their impressions, or those come one by one."""
    outcomes = [each.ab_outcome for each in events if _is_increment(each)]
    has_lone_clicks = any((e.clicks or e.engaged_clicks) and not e.impressions for e in outcomes)
    return has_lone_clicks or max((each.impressions for each in outcomes), default=0) == 1


def in_periods(events: Sequence[Event]) -> list[Event]:
    """The events, with the same ten minutes as the period of all the increments made in them."""
    dated = []
    for event in events:
        if _is_increment(event) and not event.ab_outcome.HasField("period_end"):
            start = event.time.seconds - event.time.seconds % _PERIOD_SECONDS
            dated.append(copy := Event())
            copy.CopyFrom(event)
            copy.ab_outcome.period_start.FromSeconds(start)
            copy.ab_outcome.period_end.FromSeconds(start + _PERIOD_SECONDS)
        else:
            dated.append(event)
    return dated


def added_up(events: Sequence[Event], counts_engaged: bool) -> list[Event]:
    """One arm's events, which are `in_periods`, with one increment for each period.

    If the test counts engaged clicks, a period that reports none had none.
    """
    by_end = defaultdict[int, list[Event]](list)
    for event in filter(_is_increment, events):
        by_end[event.ab_outcome.period_end.ToMicroseconds()].append(event)
    sums = [_sum_of(by_end[end]) for end in sorted(by_end)]
    if counts_engaged:
        for each in sums:
            each.ab_outcome.engaged_clicks = each.ab_outcome.engaged_clicks  # This marks it as set.
    _place(sums, "clicks", "impressions")
    _place(sums, "engaged_clicks", "clicks")
    return sums + [each for each in events if not _is_increment(each)]


def _is_increment(event: Event) -> bool:
    return event.HasField("ab_outcome") and event.ab_outcome.counting != COUNTING_TOTAL


def _sum_of(events: list[Event]) -> Event:
    total = Event()
    for each in events:
        total.MergeFrom(each)
    for name in _COUNTS:
        if name not in _OPTIONAL or total.ab_outcome.HasField(name):  # type: ignore[arg-type]
            setattr(total.ab_outcome, name, sum(getattr(e.ab_outcome, name) for e in events))
    return total


def _place(periods: list[Event], part: str, whole: str) -> None:
    """Move the clicks that a period has no impressions for to the latest earlier ones.

    Any that are left over came before their impressions, and go to later periods.
    """
    spare = 0
    for event in [*reversed(periods), *periods]:
        outcome = event.ab_outcome
        if wanted := getattr(outcome, part) + spare:
            setattr(outcome, part, min(wanted, getattr(outcome, whole)))
            spare = wanted - getattr(outcome, part)
