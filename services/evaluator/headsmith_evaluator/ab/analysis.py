"""The analysis of one A/B test. The result never depends on the order in which events arrived."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.ab.counts import counts_of, seconds
from headsmith_evaluator.ab.timeline import Timeline
from headsmith_evaluator.stats import lifts, sequential
from headsmith_evaluator.stats.estimate import Floats
from headsmith_evaluator.stats.posteriors import probability_best
from headsmith_evaluator.stats.rates import wilson
from headsmith_shared.text.words import fold


@dataclass(frozen=True)
class Analysis:
    """One A/B test's report, with the figures that it contributes to estimates across tests."""

    report: pb.TestReport  # Without the shrunk lifts, which depend on the other tests.
    heterogeneity: lifts.Heterogeneity
    # For each model version, the log ratio of its click rate to that of people's headlines, and the
    # variance of that ratio.
    against_people: dict[str, tuple[float, float]]


def analyse(outcomes: Sequence[Event], generations: Sequence[Event] = ()) -> Analysis:
    """Analyse the outcomes of one test.

    `generations` are those of the test's article and those that produced its arms' suggestions.
    """
    outcomes, generations = sorted(outcomes, key=_time_order), sorted(generations, key=_time_order)
    by_arm = defaultdict[str, list[Event]](list)
    for event in outcomes:
        by_arm[event.ab_outcome.arm_id].append(event)
    report = pb.TestReport(test_id=outcomes[0].ab_outcome.test_id)
    for event in generations + outcomes:
        report.article_id = event.article_id or report.article_id
        report.brand = event.brand.casefold() or report.brand

    counts = []
    for arm_id, events in sorted(by_arm.items()):
        of_arm, overlapping = counts_of(events)
        counts.append(of_arm)
        report.overlapping_totals += overlapping
        arm = report.arms.add(
            arm_id=arm_id,
            impressions=sum(each.impressions for each in of_arm),
            clicks=sum(each.clicks for each in of_arm),
        )
        _attribute_headline(arm, events, generations)
    timeline = Timeline(counts)
    report.adaptive = timeline.is_adaptive
    report.update_time.FromMilliseconds(round(timeline.ends[-1] * 1000))
    _decide(report, timeline)
    impressions, clicks = _totals(report.arms)
    _add_rates(report.arms, impressions, clicks)
    if report.sample_ratio_alarm:
        return Analysis(report, lifts.Heterogeneity(0, 0), {})
    heterogeneity = lifts.heterogeneity_of_arms(impressions, clicks)
    return Analysis(report, heterogeneity, _against_people(report.arms, timeline))


def add_shrunk_lifts(report: pb.TestReport, all_tests: lifts.Heterogeneity) -> None:
    shown = [arm for arm in report.arms if arm.impressions]
    if len(shown) > 1:
        for arm, lift in zip(shown, lifts.shrunk_lifts(*_totals(shown), all_tests), strict=True):
            arm.shrunk_lift.CopyFrom(lift.message())


def _time_order(event: Event) -> tuple[float, str]:
    return seconds(event.time), event.id


def _totals(arms: Sequence[pb.ArmReport]) -> tuple[Floats, Floats]:
    impressions, clicks = np.array([(arm.impressions, arm.clicks) for arm in arms], float).T
    return impressions, clicks


def _attribute_headline(arm: pb.ArmReport, outcomes: list[Event], generations: list[Event]) -> None:
    """Set the arm's headline, whether it was a suggestion, and which model wrote it."""
    suggestion_id = ""
    for event in outcomes:
        arm.headline = event.ab_outcome.headline or arm.headline
        suggestion_id = event.ab_outcome.suggestion_id or suggestion_id
    arm.suggested, words = bool(suggestion_id), fold(arm.headline)
    for event in reversed(generations):  # The first model to have written it gets the credit.
        for each in event.generation.suggestions:
            if each.id == suggestion_id if suggestion_id else words and fold(each.text) == words:
                arm.suggested, arm.model_version = True, event.generation.model_version
                arm.headline = arm.headline or each.text


def _decide(report: pb.TestReport, timeline: Timeline) -> None:
    """Set the verdict from the first look that has a winner and no sample ratio alarm.

    Later looks cannot change it, so traffic is free to move to the winner.
    """
    checked, shares = timeline.planned_split()
    alarms = sequential.split_alarms(checked, shares)
    if alarms.any():  # If the overall totals fit the plan, some counts only had wrong times.
        alarms &= sequential.split_alarms(*timeline.overall_split())
    if alarms.any() and not timeline.reported_yet.all():
        # An arm that is added later reopens the test. Traffic that moved to an earlier winner
        # before then must not raise the alarm.
        early = sequential.leaders(*timeline.comparable, timeline.reported_yet)
        for settled in np.flatnonzero((early >= 0) & ~alarms)[:1]:
            alarms[settled:], checked[settled + 1 :] = False, 0
    leaders = sequential.leaders(*timeline.comparable)
    decisions = np.flatnonzero((leaders >= 0) & ~alarms)
    look = decisions[0] if len(decisions) else len(alarms) - 1
    if len(decisions):
        winner = report.arms[leaders[look]]
        report.verdict = pb.VERDICT_WINNER
        report.winner, report.winner_arm_id = winner.headline, winner.arm_id
        report.decide_time.FromMilliseconds(round(timeline.ends[look] * 1000))
    else:
        report.sample_ratio_alarm = bool(alarms[look])
        report.verdict = pb.VERDICT_SAMPLE_RATIO_ALARM if alarms[look] else pb.VERDICT_UNDECIDED
    checked, shares = checked[: look + 1], shares[: look + 1]
    planned = checked.sum(axis=1) @ shares
    for arm, actual, expected in zip(report.arms, checked.sum(axis=0), planned, strict=True):
        arm.checked_impressions, arm.expected_impressions = actual, expected


def _add_rates(arms: Sequence[pb.ArmReport], impressions: Floats, clicks: Floats) -> None:
    all_impressions, all_clicks = float(impressions.sum()), float(clicks.sum())
    for arm, chance in zip(arms, probability_best(impressions, clicks), strict=True):
        arm.probability_best = chance
        if arm.impressions:
            rate = arm.clicks / arm.impressions
            arm.click_rate.CopyFrom(wilson(rate, arm.impressions).message())
            if other_clicks := all_clicks - arm.clicks:
                arm.lift = rate * (all_impressions - arm.impressions) / other_clicks - 1


def _against_people(
    arms: Sequence[pb.ArmReport], timeline: Timeline
) -> dict[str, tuple[float, float]]:
    """Compare each model version's arms with the arms that people wrote."""
    # An arm whose headline was never reported could be anyone's, so it is left out.
    people = np.array([not arm.suggested and arm.headline != "" for arm in arms], float)
    ratios = {}
    for version in {arm.model_version for arm in arms if arm.suggested}:
        sides = np.array([arm.suggested and arm.model_version == version for arm in arms]) - people
        if ratio := lifts.log_ratio(*timeline.comparable, sides):
            ratios[version] = ratio
    return ratios
