"""A test's counts, lined up into looks: a row for each round of reports, and a column an arm."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headsmith_evaluator.ab.counting import ADAPTIVE, UNSTATED, Count
from headsmith_evaluator.stats.estimate import Floats

_START_TOLERANCE = 0.005  # Of the period's length, for arms that are timed a moment apart.


class Timeline:
    def __init__(self, arms: Sequence[Sequence[Count]]) -> None:
        look_at = _looks(arms)
        self.ends = np.array(list({look: end for end, look in look_at.items()}.values()))
        shape = (len(self.ends), len(arms))
        self.impressions, self.clicks = np.zeros(shape), np.zeros(shape)
        self._starts = np.full(shape, np.nan)
        self._reported = np.zeros(shape, bool)
        self._plans = np.full(shape, UNSTATED)
        for arm, counts in enumerate(arms):
            for count in sorted(counts, key=lambda each: (each.end, each.plan)):
                cell = look_at[count.end], arm
                self.impressions[cell] += count.impressions
                self.clicks[cell] += count.clicks
                self._reported[cell] = True
                self._plans[cell] = count.plan
                if count.start in look_at and count.start < count.end:
                    self._starts[cell] = self.ends[look_at[count.start]]
                elif count.start != UNSTATED:
                    self._starts[cell] = count.start
            # An arm that only ever says "add these" had nothing to add when it was silent.
            if all(each.start == UNSTATED and not each.is_total for each in counts):
                first, last = np.flatnonzero(self._reported[:, arm])[[0, -1]]
                self._reported[first:last, arm] = True
        stated_at = np.where(self._plans != UNSTATED, np.arange(shape[0])[:, None], 0)
        self._plans = np.take_along_axis(self._plans, np.maximum.accumulate(stated_at), axis=0)

    @property
    def is_adaptive(self) -> bool:
        return bool((self._plans == ADAPTIVE).any())

    def planned_split(self) -> tuple[Floats, Floats]:
        """The impressions that a plan governed, and the share of them that each arm was due."""
        shown = self.impressions > 0
        begun, unfinished = shown.cumsum(axis=0) > 0, shown[::-1].cumsum(axis=0)[::-1] > 0
        # One that was never shown at all is not late, but missing.
        running = (begun & unfinished | ~shown.any(axis=0)) & self._reported

        # An arm may have joined or left midway through its first or last period.
        whole = running.copy()
        whole[1:] &= begun[:-1] | ~begun[1:]
        whole[:-1] &= unfinished[1:] | ~unfinished[:-1]
        earliest = np.fmin.reduce(np.where(whole, self._starts, np.nan), axis=1, keepdims=True)
        whole &= ~(self._starts - earliest > _START_TOLERANCE * (self.ends[:, None] - earliest))
        whole &= ~(running & (self._plans == ADAPTIVE)).any(axis=1, keepdims=True)

        is_stated = self._plans >= 0
        stated = np.where(is_stated & running, self._plans, 0)
        left_over = 1 - stated.sum(axis=1, keepdims=True)
        each_other = left_over / np.maximum((running & ~is_stated).sum(axis=1, keepdims=True), 1)
        whole &= is_stated | (left_over > 1e-9)
        shares = np.where(is_stated, stated, each_other) * whole
        total = shares.sum(axis=1, keepdims=True)
        return self.impressions * (whole & (total > 0)), shares / np.where(total > 0, total, 1)


def _looks(arms: Sequence[Sequence[Count]]) -> dict[float, int]:
    """The look of each time at which a count ends, in order.

    Arms are often reported a moment apart, so a look lasts until one of them is reported again. It
    then closes at the longest pause since that arm's last report.
    """
    reporting = defaultdict[float, set[int]](set)
    for arm, counts in enumerate(arms):
        for count in counts:
            reporting[count.end].add(arm)
    times = sorted(reporting)
    opens, last_seen, opened = [False] * len(times), [-1] * len(arms), 0
    for at, time in enumerate(times):
        if (previous := max(last_seen[arm] for arm in reporting[time])) >= opened:
            opened = max(range(at, previous, -1), key=lambda i: times[i] - times[i - 1])
            opens[opened] = True
        for arm in reporting[time]:
            last_seen[arm] = at
    return dict(zip(times, np.cumsum(opens).tolist(), strict=True))
