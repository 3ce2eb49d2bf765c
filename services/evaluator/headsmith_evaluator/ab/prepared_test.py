"""A test's events, turned into its description, its timeline and the rules for judging it."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headsmith.v1.events_pb2 import ASSIGNMENT_READER, Event
from headsmith_evaluator.ab import single_events
from headsmith_evaluator.ab.counts import counts_of, seconds
from headsmith_evaluator.ab.design import describe, registered_plan
from headsmith_evaluator.ab.evidence import Rules
from headsmith_evaluator.ab.timeline import metric_column, timeline_of


class PreparedTest:
    """One test, ready for the sequential tests. Its events may be in any order."""

    def __init__(self, events: Sequence[Event], generations: Sequence[Event]) -> None:
        self.events = sorted(events, key=_time_order)
        if is_single := single_events.are_single(events):
            self.events = single_events.in_periods(self.events)
        self.generations = sorted(generations, key=_time_order)
        self.report = report = describe(self.events, self.generations)
        by_arm = defaultdict[str, list[Event]](list)
        for event in self.events:
            by_arm[event.ab_outcome.arm_id].append(event)
        self.planned_at, plans = registered_plan(self.events)
        counts_engaged = any(each.ab_outcome.HasField("engaged_clicks") for each in self.events)
        ending = next((seconds(e.time) for e in self.events if e.ab_test.chosen_arm_id), None)
        self.arms = []
        for arm in report.arms:
            plan, outcomes = plans[arm.arm_id], by_arm[arm.arm_id]
            if is_single:
                outcomes = single_events.added_up(outcomes, counts_engaged)
            counts = counts_of(outcomes, self.planned_at, plan, ending)
            self.arms.append(counts)
            report.overlapping_totals += counts.overlapping
            if plan >= 0:
                arm.planned_share = plan
            if any(each.ab_outcome.HasField("engaged_clicks") for each in outcomes):
                arm.engaged_clicks = 0

        shown = [arm for arm, e in zip(report.arms, self.arms, strict=True) if e.counts]
        report.differs_in_image = len({arm.image for arm in shown} - {""}) > 1
        assigns_readers = report.assignment == ASSIGNMENT_READER
        self.timeline = timeline_of(self.arms, metric_column(report.metric), assigns_readers)

        # An arm whose headline was never reported could be anyone's, so it is left out.
        people = np.array([not arm.suggested and arm.headline != "" for arm in report.arms], float)
        self.versions = sorted({arm.model_version for arm in report.arms if arm.suggested})
        sides = [
            np.array([arm.suggested and arm.model_version == each for arm in report.arms]) - people
            for each in self.versions
        ]
        rivals = self.timeline.begun.sum(axis=0) > 0
        self.rules = Rules(rivals, assigns_readers, np.array(sides))


def _time_order(event: Event) -> tuple[float, str]:
    return seconds(event.time), event.id
