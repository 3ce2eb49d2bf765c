"""A test's counts, lined up by look and arm for the sequential tests."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from headsmith.v1.events_pb2 import METRIC_ENGAGED_CLICKS, Metric
from headsmith_evaluator.ab.counts import ADAPTIVE, UNSTATED, Amounts, ArmCounts
from headsmith_evaluator.ab.looks import MOMENT, START_TOLERANCE, Arms, looks_of
from headsmith_evaluator.stats.estimate import Floats

Flags = NDArray[np.bool_]
(
    IMPRESSIONS,
    CLICKS,
    ENGAGED_CLICKS,
    READERS,
    ENGAGED_OF,
    READERS_OF,
    HEADCOUNTS,
    IN_HEADCOUNTS,
) = range(len(Amounts._fields))

# If an arm was due this many impressions and has none, it was paused or its report was lost.
_NEVER_ZERO = 10
_FAR_SHORT = 4  # In standard deviations.
ASSUMED_VIEWS = 5  # For each reader, where readers are assigned and not counted.


@dataclass(frozen=True)
class Timeline:
    """A test's looks in order of time. Arrays are [looks, arms] unless they say otherwise."""

    ends: Floats  # [looks]
    amounts: Floats  # [looks, arms, amounts]
    begun: Flags  # Whether the arm has joined the test.
    adaptive: Flags
    impressions: Floats  # Those that can be compared with the other arms'.
    hits: Floats  # Their clicks or engaged clicks, whichever the test is decided on.
    # [looks, 2, arms]: the impressions or readers to check for a sample ratio mismatch, and the
    # planned shares. Second come the same as if every arm had run from the first look to the last.
    checked: Floats
    shares: Floats
    worth: Floats  # [looks]: what each of those is worth, if no reader is in two headcounts.

    def __getitem__(self, looks: slice) -> "Timeline":
        return Timeline(*(each[looks] for each in vars(self).values()))

    def __len__(self) -> int:
        return len(self.ends)


def metric_column(metric: Metric.ValueType) -> int:
    return ENGAGED_CLICKS if metric == METRIC_ENGAGED_CLICKS else CLICKS


def design_effect(views: Floats | float) -> Floats:
    """The factor by which readers with this mean number of views raise the variance.

    It is Kish's design effect at its worst, where each reader always or never clicks. That is the
    size-weighted mean of readers' views, or 2m - 1 if they are geometric with the mean m.
    """
    return np.asarray(np.maximum(2 * views - 1, 1))


def timeline_of(arms: Sequence[ArmCounts], metric: int, assigns_readers: bool) -> Timeline:
    """Line up the counts. `metric` is the amount to compare."""
    ends, amounts, starts, comparable = _cells([each.counts for each in arms])
    if metric == ENGAGED_CLICKS:
        comparable &= amounts[..., ENGAGED_OF] == amounts[..., IMPRESSIONS]
    plans = np.reshape([_plans_at(ends, each.plans) for each in arms], starts.T.shape).T
    shown = amounts[..., IMPRESSIONS] > 0
    begun, unfinished = shown.cumsum(axis=0) > 0, shown[::-1].cumsum(axis=0)[::-1] > 0
    # An arm that is reported but never shown counts as running, so that it raises the alarm.
    reported = ends[:, None] + MOMENT >= [each.first_reported for each in arms]
    never_shown = reported & ~shown.any(axis=0) & (plans != 0)
    due = _due(amounts[..., IMPRESSIONS], plans, begun & unfinished)
    running = shown | begun & unfinished & (due < _NEVER_ZERO) | never_shown

    # An arm may have joined or left midway through its first or last period, which is therefore not
    # checked. If it is far short there, it is not compared either. The only period of an arm that
    # was there from the start is checked, since nothing else can vouch for that arm.
    partial = np.zeros_like(shown)
    partial[1:] = begun[1:] & ~begun[:-1]
    partial[1:-1] |= unfinished[1:-1] & ~unfinished[2:]
    has_readers = assigns_readers & (amounts[..., READERS_OF] == amounts[..., IMPRESSIONS]).all(
        axis=1
    )
    assignments = np.where(has_readers[:, None], amounts[..., READERS], amounts[..., IMPRESSIONS])
    are_distinct = (amounts[..., IN_HEADCOUNTS] == amounts[..., IMPRESSIONS]).all(axis=1)
    has_repeats = assigns_readers & ~has_readers & ~are_distinct
    worth = 1 / design_effect(np.where(has_repeats, ASSUMED_VIEWS, 1.0))
    due = _due(assignments, plans, running)
    comparable &= ~(partial & (assignments < due - _FAR_SHORT * np.sqrt(due / worth[:, None])))
    comparable &= _aligned(ends, starts, running)

    begun |= never_shown
    throughout = np.broadcast_to(begun.any(axis=0), begun.shape)
    planned = _shares(plans, running, _aligned(ends, starts, running & ~partial))
    overall = _shares(plans, throughout, throughout)
    return Timeline(
        ends,
        amounts,
        begun,
        plans == ADAPTIVE,
        amounts[..., IMPRESSIONS] * comparable,
        amounts[..., metric] * comparable,
        np.stack([assignments * checked for _, checked in (planned, overall)], axis=1),
        np.stack([shares for shares, _ in (planned, overall)], axis=1),
        worth,
    )


def _cells(arms: Arms) -> tuple[Floats, Floats, Floats, Flags]:
    """The looks' ends, and each cell's amounts, its start, and whether it can be compared."""
    arms, look_at = looks_of(arms)
    ends = list({look: end for end, look in look_at.items()}.values())
    shape = (len(ends), len(arms))
    amounts, starts = np.zeros((*shape, len(Amounts._fields))), np.full(shape, np.nan)
    comparable = np.ones(shape, bool)
    for arm, counts in enumerate(arms):
        looks = np.array([look_at[each.end] for each in counts], int)
        if counts:
            np.add.at(amounts[:, arm], looks, [each.amounts for each in counts])
        for look, count in zip(looks.tolist(), counts, strict=True):
            if count.start != UNSTATED:
                previous = look_at.get(count.start, look)
                start = ends[previous] if previous < look else count.start
                starts[look, arm] = np.fmin(starts[look, arm], start)
            # A total that comes late and has no start may or may not include the earlier looks.
            if look and count.is_total and count.start == UNSTATED:
                comparable[look, arm] = False
    return np.array(ends), amounts, starts, comparable


def _plans_at(ends: Floats, plans: list[tuple[float, float]]) -> Floats:
    times, values = np.array(plans).T
    return np.asarray(values[np.searchsorted(times, ends, side="right") - 1])


def _aligned(ends: Floats, starts: Floats, cells: Flags) -> Flags:
    """These cells, without those whose period starts apart from their look's."""
    earliest = np.fmin.reduce(starts, axis=1, keepdims=True, where=cells, initial=np.nan)
    return np.asarray(cells & ~(starts - earliest > START_TOLERANCE * (ends[:, None] - earliest)))


def _due(traffic: Floats, plans: Floats, running: Flags) -> Floats:
    return np.asarray(_shares(plans, running, running)[0] * traffic.sum(axis=1, keepdims=True))


def _shares(plans: Floats, running: Flags, checked: Flags) -> tuple[Floats, Flags]:
    """Each arm's planned share among the checked ones, and which of those have a plan at all."""
    is_stated = plans >= 0
    stated = np.where(is_stated & running, plans, 0)
    left_over = 1 - stated.sum(axis=1, keepdims=True)
    each_other = left_over / np.maximum((running & ~is_stated).sum(axis=1, keepdims=True), 1)
    is_adaptive = (running & (plans == ADAPTIVE)).any(axis=1, keepdims=True)
    checked = checked & ~is_adaptive & (is_stated | (left_over > 1e-9))
    shares = np.where(is_stated, stated, each_other) * checked
    total = shares.sum(axis=1, keepdims=True)
    return shares / np.where(total > 0, total, 1), checked & (total > 0)
