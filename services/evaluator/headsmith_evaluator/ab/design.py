"""What a test's events say about it besides their counts: its arms, its plan and its metric."""

from collections import defaultdict
from collections.abc import Sequence

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import (
    ASSIGNMENT_READER,
    COUNTING_TOTAL,
    METRIC_CLICKS,
    AbArm,
    AbOutcome,
    AbTest,
    Event,
)
from headsmith_evaluator.ab.arm_names import is_arm, is_placeholder
from headsmith_evaluator.ab.counts import ADAPTIVE, UNSTATED, seconds
from headsmith_shared.text.article import MAIN_SLOT, slot_key
from headsmith_shared.text.words import fold


def about_test(event: Event) -> AbOutcome | AbTest:
    return event.ab_test if event.HasField("ab_test") else event.ab_outcome


def arms_in(event: Event) -> Sequence[AbOutcome | AbArm]:
    return event.ab_test.arms if event.HasField("ab_test") else [event.ab_outcome]


def describe(events: Sequence[Event], generations: Sequence[Event]) -> pb.TestReport:
    """A report without figures. The events are in order of time, and the latest to say counts."""
    report = pb.TestReport(test_id=about_test(events[0]).test_id, metric=METRIC_CLICKS)
    for event in [*generations, *events]:
        report.article_id = event.article_id or report.article_id
        report.brand = event.brand.casefold() or report.brand
    by_arm = defaultdict[str, list[AbOutcome | AbArm]](list)
    for event in events:
        report.metric = about_test(event).metric or report.metric
        report.assignment = about_test(event).assignment or report.assignment
        if event.ab_test.chosen_arm_id:
            report.chosen_arm_id = event.ab_test.chosen_arm_id
            report.end_time.CopyFrom(event.time)
        for each in arms_in(event):
            if is_arm(each.arm_id, each.headline, each.image):
                by_arm[each.arm_id].append(each)
    for arm_id, mentions in sorted(by_arm.items()):
        _describe_arm(report.arms.add(arm_id=arm_id), mentions, generations)

    if not report.assignment:
        # Most tools assign readers, and counts alone cannot show that this one does not.
        report.assignment, report.assignment_assumed = ASSIGNMENT_READER, True
    outcomes = [each.ab_outcome for each in events if each.ab_outcome.impressions]
    report.undated = bool(outcomes) and all(map(_is_undated_total, outcomes))
    starts = [each.test_start for each in outcomes if each.HasField("test_start")]
    if report.undated and starts:
        report.start_time.CopyFrom(min(starts, key=seconds))
    return report


def registered_plan(events: Sequence[Event]) -> tuple[float, dict[str, float]]:
    """The time of the latest registration that has a plan, and each arm's plan under it."""
    for event in reversed(events):
        if event.ab_test.adaptive:
            return seconds(event.time), defaultdict(lambda: ADAPTIVE)
        stated = (each for each in event.ab_test.arms if each.HasField("planned_share"))
        if shares := {each.arm_id: each.planned_share for each in stated}:
            return seconds(event.time), defaultdict(lambda: UNSTATED, shares)
    return UNSTATED, defaultdict(lambda: UNSTATED)


def _is_undated_total(outcome: AbOutcome) -> bool:
    has_period = outcome.HasField("period_start") or outcome.HasField("period_end")
    return outcome.counting == COUNTING_TOTAL and not has_period


def _describe_arm(
    arm: pb.ArmReport, mentions: list[AbOutcome | AbArm], generations: Sequence[Event]
) -> None:
    """Set the arm's headline and image, whether it was a suggestion, and which model wrote it."""
    suggestion_id = ""
    for mention in mentions:
        if mention.headline and not is_placeholder(mention.headline):
            arm.headline = mention.headline
        arm.image = mention.image or arm.image
        suggestion_id = mention.suggestion_id or suggestion_id
    arm.suggested, words = bool(suggestion_id), fold(arm.headline)
    for event in reversed(generations):  # The first model to have written it gets the credit.
        for each in event.generation.suggestions:
            if each.id == suggestion_id if suggestion_id else words and fold(each.text) == words:
                arm.suggested, arm.model_version = True, event.generation.model_version
                arm.headline = arm.headline or each.text
                arm.angle, arm.slot = each.angle, slot_key(each.slot) or MAIN_SLOT
