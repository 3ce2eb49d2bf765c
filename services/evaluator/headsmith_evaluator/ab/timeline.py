"""A test's counts, lined up by look and arm for the sequential tests."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from headsmith_evaluator.ab.counts import ADAPTIVE, UNSTATED, Count
from headsmith_evaluator.ab.looks import START_TOLERANCE, looks_of
from headsmith_evaluator.stats.estimate import Floats


class Timeline:
    """A test's impressions, clicks and planned traffic shares, as arrays of [looks, arms]."""

    def __init__(self, arms: Sequence[Sequence[Count]]) -> None:
        look_at = looks_of(arms)
        self.ends = np.array(list({look: end for end, look in look_at.items()}.values()))
        shape = (len(self.ends), len(arms))
        self.impressions, self.clicks = np.zeros(shape), np.zeros(shape)
        self._starts = np.full(shape, np.nan)
        self._reported, self._of_unknown_age = np.zeros((2, *shape), bool)
        self._plans = np.full(shape, UNSTATED)
        for arm, counts in enumerate(arms):
            for count in sorted(counts, key=lambda each: (each.end, each.plan)):
                cell = look_at[count.end], arm
                self.impressions[cell] += count.impressions
                self.clicks[cell] += count.clicks
                self._reported[cell] = True
                self._plans[cell] = count.plan
                if count.start != UNSTATED:
                    is_earlier_end = look_at.get(count.start, cell[0]) < cell[0]
                    start = self.ends[look_at[count.start]] if is_earlier_end else count.start
                    self._starts[cell] = np.fmin(self._starts[cell], start)
            first, last = np.flatnonzero(self._reported[:, arm])[[0, -1]]
            # If an arm sends only increments without periods, a missing report means a count of
            # zero.
            if all(each.start == UNSTATED and not each.is_total for each in counts):
                self._reported[first:last, arm] = True
            # If an arm's first total comes late and has no start, it is unknown whether it includes
            # the earlier looks.
            if first and any(each.start == UNSTATED and each.is_total for each in counts):
                self._of_unknown_age[first, arm] = True
        stated_at = np.where(self._plans != UNSTATED, np.arange(shape[0])[:, None], 0)
        self._plans = np.take_along_axis(self._plans, np.maximum.accumulate(stated_at), axis=0)

    @property
    def is_adaptive(self) -> bool:
        return bool((self._plans == ADAPTIVE).any())

    @cached_property
    def reported_yet(self) -> NDArray[np.bool_]:
        """Whether each arm has been reported by each look."""
        return self._reported.cumsum(axis=0) > 0

    @cached_property
    def comparable(self) -> tuple[Floats, Floats]:
        """Impressions and clicks, without counts whose period starts apart from their look's."""
        aligned = self._aligned(self._reported) & ~self._of_unknown_age
        return self.impressions * aligned, self.clicks * aligned

    def planned_split(self) -> tuple[Floats, Floats]:
        """The impressions to check for a sample ratio mismatch, and each arm's planned share."""
        shown = self.impressions > 0
        begun, unfinished = shown.cumsum(axis=0) > 0, shown[::-1].cumsum(axis=0)[::-1] > 0
        # An arm that was never shown counts as running throughout, so that it raises the alarm.
        running = (begun & unfinished | ~shown.any(axis=0)) & self._reported
        # An arm may have joined or left midway through its first or last period.
        whole = running.copy()
        whole[1:] &= begun[:-1] | ~begun[1:]
        whole[:-1] &= unfinished[1:] | ~unfinished[:-1]
        return self._split(running, self._aligned(whole))

    def overall_split(self) -> tuple[Floats, Floats]:
        """Like `planned_split`, but as if every arm had run from the first look to the last."""
        everywhere = np.ones_like(self._reported)
        return self._split(everywhere, everywhere)

    def _aligned(self, cells: NDArray[np.bool_]) -> NDArray[np.bool_]:
        earliest = np.fmin.reduce(np.where(cells, self._starts, np.nan), axis=1, keepdims=True)
        is_later = self._starts - earliest > START_TOLERANCE * (self.ends[:, None] - earliest)
        return np.asarray(cells & ~is_later)

    def _split(
        self, running: NDArray[np.bool_], checked: NDArray[np.bool_]
    ) -> tuple[Floats, Floats]:
        is_stated = self._plans >= 0
        stated = np.where(is_stated & running, self._plans, 0)
        left_over = 1 - stated.sum(axis=1, keepdims=True)
        each_other = left_over / np.maximum((running & ~is_stated).sum(axis=1, keepdims=True), 1)
        is_adaptive = (running & (self._plans == ADAPTIVE)).any(axis=1, keepdims=True)
        checked = checked & ~is_adaptive & (is_stated | (left_over > 1e-9))
        shares = np.where(is_stated, stated, each_other) * checked
        total = shares.sum(axis=1, keepdims=True)
        return self.impressions * (checked & (total > 0)), shares / np.where(total > 0, total, 1)
