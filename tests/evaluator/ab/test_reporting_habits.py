"""Repeats, reversals, late plans and engaged clicks."""

import uuid

import numpy as np
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_READER, METRIC_ENGAGED_CLICKS, Event
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.ab.figures import weights_of
from headsmith_evaluator.picks.feedback import from_test
from tests.support.ab_streams import STYLES, hourly, random_rows, reported
from tests.support.events import DAY, HOUR, outcome, registration

UNEVEN = {"a": (90_000, 900), "b": (10_000, 180)}


def report_of(events):
    return analyse(events).report


def finding(events):
    report = report_of(events)
    counts = [(arm.impressions, arm.clicks, arm.checked_impressions) for arm in report.arms]
    return report.verdict, report.winner_arm_id, report.decide_time, report.update_time, counts


def uneven(day, **fields):
    return [outcome(arm, *n, end=day * DAY, total=True, **fields) for arm, n in UNEVEN.items()]


def resent(event, seconds=0):
    copy = Event.FromString(event.SerializeToString())
    copy.id = uuid.uuid4().hex
    copy.time.seconds += seconds
    if copy.ab_outcome.HasField("period_end") and not copy.ab_outcome.HasField("period_start"):
        copy.ab_outcome.period_end.seconds += seconds
    return copy


@pytest.mark.parametrize(
    "later",
    [
        uneven(11),
        uneven(11)[:1],
        [outcome(arm, 0, 0, 10 * DAY, 11 * DAY) for arm in "ab"],
        [outcome(arm, 0, 0, end=11 * DAY, total=True) for arm in "ab"],
        [outcome(arm, 0, 0, time=11 * DAY, adaptive=True) for arm in "abc"],
        [outcome("a", 90_005, 900, end=11 * DAY, total=True)],
        [outcome("b", 10_005, 180, end=11 * DAY, total=True)],
    ],
)
def test_a_report_of_little_or_no_traffic_leaves_the_alarm(later):
    assert report_of(uneven(10) + later).verdict == pb.VERDICT_SAMPLE_RATIO_ALARM


@pytest.mark.parametrize("style", STYLES)
def test_resending_reordering_and_reports_without_traffic_change_nothing(style):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(60):
        hours = rng.integers(1, 9)
        events = reported(random_rows(rng, hours), style)
        totals = [each for each in events if each.ab_outcome.counting]
        extra = [
            resent(each, rng.choice([0, 600, 99 * DAY])) for each in totals if rng.random() < 0.4
        ]
        for arm in {each.ab_outcome.arm_id for each in events}:
            hour = rng.integers(hours + 3)
            extra += [outcome(arm, 0, 0, hour * HOUR, (hour + 1) * HOUR, time=hour * HOUR)]
            extra += [outcome(arm, 0, 0, time=rng.integers((hours + 3) * HOUR))]
            extra += [outcome(arm, 0, 0, time=(hours + 1) * HOUR, total=True)]
        found = finding(events)
        assert finding(list(rng.permutation(events + extra))) == found
        verdicts.add(found[0])
    assert len(verdicts) >= 3


def test_an_arm_that_stopped_midway_is_not_compared_on_that_period():
    """Arm b ran only in the morning of the second period, when click rates were higher."""
    rows = [[(5000, 50), (5000, 50)], [(90_000, 900), (10_000, 180)], [(5, 0), None]]
    assert report_of(hourly(rows)).verdict == pb.VERDICT_UNDECIDED


@pytest.mark.parametrize(
    "rows",
    [
        [[(10_000, 300), (10_000, 150)], [(200_000, 2000), (200_000, 4000)]],
        # The later data is too little to move the totals.
        [[(200_000, 4000), (200_000, 2000)], [(10_000, 150), (10_000, 300)]],
    ],
)
def test_a_winner_that_later_data_contradicts_is_named_nowhere(rows):
    assert report_of(hourly(rows[:1])).winner_arm_id == "a"
    report = report_of(hourly(rows, article="a1"))
    assert (report.verdict, report.overturned_arm_id) == (pb.VERDICT_OVERTURNED, "a")
    assert not any(map(report.HasField, ("winner", "winner_arm_id")))
    assert weights_of(report, 0)["b"] > 0.99
    assert from_test(report, []) is None


def test_a_lead_that_melts_away_is_no_longer_a_win():
    rows = [[(10_000, 300), (10_000, 150)], [(2_000_000, 40_000), (2_000_000, 40_000)]]
    assert report_of(hourly(rows)).verdict == pb.VERDICT_OVERTURNED


@pytest.mark.parametrize(
    "remedy",
    [
        [registration({"a": 0.9, "b": 0.1}, time=20 * DAY)],
        [registration({"b": 0.1}, time=20 * DAY)],
        [registration(adaptive=True, time=20 * DAY)],
        uneven(10, adaptive=True, time=20 * DAY),
    ],
)
@pytest.mark.parametrize("plan", [{}, {"planned_share": 0.5}])
def test_a_plan_that_is_given_afterwards_clears_the_alarm(plan, remedy):
    assert report_of(uneven(10, **plan) + remedy).winner_arm_id == "b"


def test_outcomes_that_come_after_a_registration_keep_their_own_plan():
    registered = registration({"a": 0.5, "b": 0.5}, time=20 * DAY)
    assert report_of([registered, *uneven(10, time=21 * DAY)]).sample_ratio_alarm
    assert not report_of([registered, *uneven(10, time=21 * DAY, adaptive=True)]).sample_ratio_alarm


def test_saying_that_readers_were_assigned_clears_only_a_small_gap():
    said = registration(assignment=ASSIGNMENT_READER, time=1)
    small = [outcome("a", 10_400, 90), outcome("b", 9600, 90)]
    assert report_of(small).sample_ratio_alarm
    assert not report_of([*small, said]).sample_ratio_alarm
    assert report_of([*uneven(1), said]).sample_ratio_alarm
    counted = [outcome("a", 10_000, 90, readers=4000), outcome("b", 10_000, 90, readers=3000)]
    assert report_of(counted).sample_ratio_alarm


def test_a_test_can_be_decided_on_engaged_clicks():
    events = [
        outcome("bait", 20_000, 1200, engaged_clicks=200, article="a1"),
        outcome("plain", 20_000, 800, engaged_clicks=600),
    ]
    assert report_of(events).winner_arm_id == "bait"
    events.append(registration(metric=METRIC_ENGAGED_CLICKS))
    report = report_of(events)
    assert (report.winner_arm_id, report.arms[1].engaged_rate.value) == ("plain", 0.03)
    assert weights_of(report, 0)["plain"] > 0.99
    assert from_test(report, []).feedback.passed_over == ["Headline bait"]
    events[0].ab_outcome.ClearField("engaged_clicks")
    assert report_of(events).verdict == pb.VERDICT_UNDECIDED


def test_only_arms_with_the_winners_image_teach_the_model():
    events = [
        outcome("a", 9000, 400, image="cat.jpg", article="a1"),
        outcome("b", 9000, 90, image="dog.jpg"),
    ]
    assert report_of(events).differs_in_image
    assert from_test(report_of(events), []) is None
    events.append(outcome("c", 9000, 90, image="cat.jpg"))
    assert from_test(report_of(events), []).feedback.passed_over == ["Headline c"]


def test_an_undecided_test_needs_more_traffic_or_is_too_close():
    young, old = (report_of(hourly([[(n, n // 50), (n, n // 50 + 9)]])) for n in (5000, 10**6))
    assert (young.too_close, young.more_impressions > 10_000) == (False, True)
    assert (old.too_close, old.HasField("more_impressions")) == (True, False)


@pytest.mark.parametrize("later", [[(300_000, 3000), None], [(390_000, 5850), (10_000, 75)]])
def test_weights_and_lifts_stay_with_a_winner_whose_story_ages(later):
    report = report_of(hourly([[(10_000, 600), (10_000, 300)], later], adaptive=True))
    assert (report.winner_arm_id, weights_of(report, 0)["a"] > 0.99) == ("a", True)
    assert report.arms[0].lift > 0.5


def test_starting_to_count_readers_or_engaged_clicks_spoils_nothing_earlier():
    fields = {"readers": 50, "engaged_clicks": 1, "start": 10 * HOUR, "end": 11 * HOUR}
    later = [outcome(arm, 100, 2, **fields) for arm in "ab"]
    report = report_of(hourly([[(10_000, 300), (10_000, 200)]] * 10) + later)
    assert (report.winner_arm_id, report.arms[0].engaged_rate.value) == ("a", 0.01)
    assert report_of(uneven(0) + later).sample_ratio_alarm


def test_a_report_without_traffic_cannot_replan_its_period():
    idle = [outcome(arm, 0, 0, end=10 * DAY, adaptive=True) for arm in "ab"]
    assert report_of(uneven(10) + idle).sample_ratio_alarm


def test_an_arm_that_is_planned_out_is_no_rival():
    events = hourly([[(10_000, 300), (10_000, 150), (0, 0)]])
    report = report_of([*events, registration({"c": 0}, time=DAY)])
    assert (report.winner_arm_id, weights_of(report, 0.05)["c"]) == ("a", 0)
