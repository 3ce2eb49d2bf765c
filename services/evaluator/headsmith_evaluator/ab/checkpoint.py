"""Checkpoints, from which a test's analysis carries on without reading its whole history.

A checkpoint holds the evidence of all the looks up to a cut. It keeps the events after the cut, and
the few earlier ones that give those their meaning, such as each arm's previous total. A new event
may change what came before the cut, as a late report, a correction or a new arm does. The
checkpoint then no longer fits, and the test is analysed from the start.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np

from headsmith.v1.events_pb2 import COUNTING_TOTAL, Event
from headsmith_evaluator.ab.counts import UNSTATED, end_of
from headsmith_evaluator.ab.evidence import Evidence
from headsmith_evaluator.ab.prepared_test import PreparedTest
from headsmith_evaluator.ab.timeline import IMPRESSIONS, Timeline

_VERSION = 2  # Raise it when the evidence changes its meaning, so that no old checkpoint fits.
EVERY = 32  # A new checkpoint must save reading at least this many events.
_OPEN_LOOKS = 3  # Reports for the latest looks may still be on their way.
_QUIET_LOOKS = 50  # An arm that has had no traffic for this long has probably stopped.


@dataclass(frozen=True)
class Checkpoint:
    """The evidence up to a cut, and what is needed to carry on from it."""

    event_ids: frozenset[str]  # The events to keep.
    cut: float  # The end of the last look that the evidence includes.
    horizon: float  # A new event must end after this.
    fingerprint: str
    evidence: Evidence

    def looks_after(self, test: PreparedTest) -> Timeline | None:
        """The looks to add, for a test of the kept events and newer ones, or None if it must start
        again.
        """
        new = (each for each in test.events if each.id not in self.event_ids)
        if any(end_of(each) <= self.horizon for each in new):
            return None
        fits = _fingerprint(test, self.cut) == self.fingerprint
        return _after(test.timeline, self.cut) if fits else None


def next_checkpoint(
    test: PreparedTest, looks: Timeline, evidence: Evidence, cut: float
) -> Checkpoint | None:
    """A later checkpoint, if one is worth making. `looks` follow `cut`, and its `evidence`."""
    if len(test.events) < EVERY or test.report.overlapping_totals:
        return None
    closed = _closed_looks(looks)
    cut = float(looks.ends[closed - 1]) if closed else cut
    # The last closed look's events are kept too, since they show where the next round starts.
    ends = [UNSTATED, UNSTATED, *test.timeline.ends]
    since = ends[int(np.searchsorted(test.timeline.ends, cut, side="right"))]
    kept = {each.id for each in test.events if since < end_of(each) <= ends[-1]}
    kept.update(_anchors(test.events, since, ends[-1]))
    dropped = [end_of(each) for each in test.events if each.id not in kept]
    if len(dropped) < EVERY:
        return None

    rest = PreparedTest([each for each in test.events if each.id in kept], test.generations)
    ours, theirs = vars(looks[closed:]).values(), vars(_after(rest.timeline, cut)).values()
    if rest.report != test.report or not all(map(np.array_equal, ours, theirs)):
        return None
    horizon = max(dropped + looks.ends[closed:][: cut != UNSTATED].tolist())
    evidence = evidence.after(looks[:closed], test.rules)
    return Checkpoint(frozenset(kept), cut, horizon, _fingerprint(rest, cut), evidence)


def _closed_looks(looks: Timeline) -> int:
    """How many looks are unlikely to change. An arm's latest does, once the arm is shown again."""
    recent = looks.amounts[::-1][:_QUIET_LOOKS, :, IMPRESSIONS] > 0
    quiet = recent.argmax(axis=0).max(initial=0) if len(recent) else 0
    return max(0, len(looks) - max(_OPEN_LOOKS, int(quiet) + 2))


def _after(timeline: Timeline, cut: float) -> Timeline:
    return timeline[int(np.searchsorted(timeline.ends, cut, side="right")) :]


def _anchors(events: Sequence[Event], since: float, until: float) -> Iterator[str]:
    """The ids of the latest events to say each thing, before and after the kept looks."""
    latest: dict[Hashable, str] = {}
    for event in events:
        outcome = event.ab_outcome
        said = [field.name for field, _ in outcome.ListFields()]
        if event.brand:
            said.append("brand")
        latest |= {(outcome.arm_id, name): event.id for name in said}
        latest[event.article_id, outcome.suggestion_id, None] = event.id
        if event.HasField("ab_test"):
            yield event.id
    for event in sorted(events, key=end_of):
        outcome, end = event.ab_outcome, end_of(event)
        latest.setdefault(outcome.arm_id, event.id)  # When the arm was first reported.
        is_total = outcome.counting == COUNTING_TOTAL
        series = (
            outcome.arm_id,
            is_total and outcome.segment.casefold(),
            is_total,
            end > since,
            end > until,
        )
        dates = outcome.HasField("period_start"), outcome.HasField("period_end")
        latest[series, dates, outcome.impressions > 0] = event.id
        latest[series, outcome.WhichOneof("allocation")] = event.id
    yield from latest.values()


def _fingerprint(test: PreparedTest, cut: float) -> str:
    """A hash of everything that could change the evidence up to the cut without being in it."""
    timeline, report = test.timeline, test.report
    closed = timeline.ends <= cut
    facts = (
        _VERSION,
        [arm.arm_id for arm in report.arms],
        (report.metric, report.overlapping_totals, test.planned_at, test.versions),
        [np.asarray(each).tolist() for each in vars(test.rules).values()],
        [[count for count in arm.counts if count.end <= cut] for arm in test.arms],
        [[plan for plan in arm.plans if plan[0] <= cut] for arm in test.arms],
        timeline.ends[closed][-1:].tolist(),
        timeline.begun[closed][-1:].tolist(),
        timeline.amounts[~closed, :, IMPRESSIONS].any(axis=0).tolist(),
    )
    return sha256(repr(facts).encode()).hexdigest()
