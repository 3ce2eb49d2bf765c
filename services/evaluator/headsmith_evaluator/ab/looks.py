"""Grouping a test's counts into looks: the interim analyses at which its arms are compared."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headsmith_evaluator.ab.counts import UNSTATED, Count

# Periods count as starting together if their starts differ by less than this share of their length.
START_TOLERANCE = 0.005
# Reports this many seconds apart count as made at the same time.
MOMENT = 60

Arms = Sequence[Sequence[Count]]


def looks_of(arms: Arms) -> tuple[Arms, dict[float, int]]:
    """The counts without their idle rounds, and the look of each time at which one ends, in order.

    A look is normally one round of reports. Rounds are merged when one count spans them, as happens
    after a running total is lost.
    """
    round_at = _rounds(arms)
    ends = list({number: end for end, number in round_at.items()}.values())

    def without_idle_rounds(count: Count) -> Count:
        idle = min(bisect_right(ends, count.idle_until + MOMENT), round_at[count.end])
        return count._replace(start=max(count.start, ends[idle - 1])) if idle else count

    arms = [list(map(without_idle_rounds, counts)) for counts in arms]
    spanning = np.zeros(len(ends) + 1, int)
    for count in (each for counts in arms for each in counts if each.start != UNSTATED):
        if count.start in round_at:
            first = round_at[count.start] + 1
        else:
            first = bisect_right(ends, count.start + START_TOLERANCE * (count.end - count.start))
        if first < (last := round_at[count.end]):
            spanning[first + 1] += 1
            spanning[last + 1] -= 1
    looks = (np.cumsum(spanning.cumsum() == 0) - 1).tolist()
    return arms, {end: looks[number] for end, number in round_at.items()}


def _rounds(arms: Arms) -> dict[float, int]:
    """Map each time at which a count ends to the number of its round of reports, in order.

    Arms are often reported a moment apart, so a round lasts until one of them is reported again.
    The next round then starts at the longest pause since that arm's last report. Periods that start
    after all earlier ones have ended also start a round.
    """
    reporting, starts = defaultdict[float, set[int]](set), dict[float, float]()
    for arm, counts in enumerate(arms):
        for count in counts:
            reporting[count.end].add(arm)
            starts[count.end] = min(count.start, starts.get(count.end, count.start))
    times = sorted(reporting)
    opens, last_seen, opened = [False] * len(times), [-1] * len(arms), 0
    for at, time in enumerate(times):
        if at and starts[time] >= times[at - 1]:
            opens[opened := at] = True
        elif (previous := max(last_seen[arm] for arm in reporting[time])) >= opened:
            opened = max(range(at, previous, -1), key=lambda i: times[i] - times[i - 1])
            opens[opened] = True
        for arm in reporting[time]:
            last_seen[arm] = at
    return dict(zip(times, np.cumsum(opens).tolist(), strict=True))
