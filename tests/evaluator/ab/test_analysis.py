import random

import numpy as np
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith_evaluator.ab.analysis import analyse
from tests.support.ab_streams import hourly
from tests.support.events import HOUR, START, generation, outcome


def report_of(events, generations=()):
    return analyse(events, generations).report


def totals(events):
    return [(arm.impressions, arm.clicks) for arm in report_of(events).arms]


def as_totals(rows):
    sums = np.cumsum(rows, axis=0).tolist()
    return [
        outcome("abcd"[arm], *counts, time=hour * HOUR + arm, total=True)
        for hour, row in enumerate(sums)
        for arm, counts in enumerate(row)
    ]


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([outcome("a", 10, 1), outcome("a", 10, 1)], (20, 2)),
        ([outcome("a", 10, 1, 0, 9), outcome("a", 5, 1, 0, 9)], (15, 2)),
        (
            [outcome("a", 10, 1, time=1, total=True), outcome("a", 30, 2, time=2, total=True)],
            (30, 2),
        ),
        # An old export that was sent last.
        (
            [outcome("a", 10, 1, time=3, total=True), outcome("a", 30, 2, time=2, total=True)],
            (30, 2),
        ),
        # A correction, as after removing bots.
        ([outcome("a", 50, 9, end=1, total=True), outcome("a", 30, 2, end=2, total=True)], (30, 2)),
        # Counters that start again each day.
        ([outcome("a", 9, 1, 0, 5, total=True), outcome("a", 4, 1, 5, 9, total=True)], (13, 2)),
        # A total covers the increments before it, and not those after.
        (
            [
                outcome("a", 8, 1, 0, 5),
                outcome("a", 20, 3, end=5, total=True),
                outcome("a", 7, 1, 5, 9),
            ],
            (27, 4),
        ),
        ([outcome("a", 8, 1, time=4), outcome("a", 20, 3, time=5, total=True)], (20, 3)),
        # A week, and two of its days.
        (
            [
                outcome("a", n, 1, *period, total=True)
                for n, period in [(70, (0, 7)), (9, (0, 1)), (9, (3, 4))]
            ],
            (70, 1),
        ),
    ],
)
def test_nothing_counts_twice_in_any_order(events, expected):
    assert totals(events) == totals(events[::-1]) == [expected]


def test_totals_that_overlap_are_not_added_and_the_report_says_so():
    report = report_of(
        [outcome("a", 70, 7, 0, 7, total=True), outcome("a", 80, 8, 4, 12, total=True)]
    )
    assert (report.arms[0].impressions, report.overlapping_totals) == (80, 1)


def test_any_mixture_gives_one_sound_report_in_any_order():
    rng = random.Random(1)
    for _ in range(300):
        events = []
        for _ in range(rng.randint(1, 9)):
            start, end = sorted(rng.choices(range(4), k=2))
            shown = rng.choice([0, 1, 40, 10**12])
            plan = rng.choice([{}, {"adaptive": True}, {"planned_share": rng.choice([0, 0.5, 1])}])
            events.append(
                outcome(
                    rng.choice("abc"),
                    shown,
                    rng.choice([0, shown // 2, shown]),
                    rng.choice([None, start]),
                    rng.choice([None, end]),
                    time=rng.randint(3, 5),
                    total=rng.random() < 0.5,
                    **plan,
                )
            )
        with np.errstate(invalid="raise", divide="raise", over="raise"):
            report = report_of(events)
        assert report == report_of(rng.sample(events, len(events)))
        assert sum(arm.probability_best for arm in report.arms) == pytest.approx(1)
        assert all(0 <= arm.clicks <= arm.impressions for arm in report.arms)


def test_increments_and_totals_reach_the_same_decision_at_the_same_look():
    rows = [[(2000, 20), (2000, 36)]] * 12
    reports = [report_of(each) for each in (hourly(rows), hourly(rows, False), as_totals(rows))]
    assert [each.winner for each in reports] == ["Headline b"] * 3
    hours = [(each.decide_time.seconds - START) // HOUR for each in reports]
    assert hours[0] == hours[1] == hours[2] + 1 < 12


def test_arms_that_share_a_headline_stay_apart():
    report = report_of(hourly([[(9000, 50), (9000, 190)]], headline="Same"))
    assert (report.winner, report.winner_arm_id, len(report.arms)) == ("Same", "b", 2)


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize(
    ("rows", "alarm"),
    [
        ([[(0, 0), (5000, 50), (5000, 50)]], True),
        ([[(1000, 9), (1150, 9)]] * 6, True),
        ([[(1000, 9), (1020, 9)], [(1010, 9), (985, 9)]], False),
        # A late arm, which joins partway through an hour.
        (
            [[(3000, 30), (3000, 30), None]] * 3
            + [[(2600, 26), (2600, 26), (800, 8)]]
            + [[(2000, 20)] * 3] * 2,
            False,
        ),
        ([[(3000, 30), (3000, 30), (0, 0)]] * 3 + [[(2000, 20)] * 3] * 2, False),
        ([[(3000, 30), (3000, 30), None]] + [[(2000, 20), (2000, 20), (900, 9)]] * 3, True),
        # An arm that is stopped partway through an hour.
        (
            [[(2000, 20)] * 3] * 2
            + [[(2600, 26), (2600, 26), (800, 8)], [(3000, 30), (3000, 30), None]],
            False,
        ),
        # One arm's latest report has not arrived.
        ([[(3000, 30), (3000, 30)], [(3000, 30), None]], False),
    ],
)
def test_the_sample_ratio_alarm(rows, alarm, stated):
    report = report_of(hourly(rows, stated))
    assert report.sample_ratio_alarm == alarm
    assert not report.HasField("winner")


def test_a_late_arm_in_a_table_of_totals_raises_no_alarm():
    periods = {"a": (0, 9000), "b": (0, 9000), "c": (5, 3000)}
    events = [outcome(arm, n, 30, start, 10, total=True) for arm, (start, n) in periods.items()]
    assert not report_of(events).sample_ratio_alarm


def test_an_uneven_split_shows_in_events_of_one_impression_each():
    rng = random.Random(0)
    for weights, alarm in (([1, 1], False), ([3, 2], True)):
        arms = rng.choices("ab", weights, k=2000)
        events = [outcome(arm, 1, 0, time=n) for n, arm in enumerate(arms)]
        assert report_of(events).sample_ratio_alarm == alarm


@pytest.mark.parametrize(
    ("first", "second", "alarm"),
    [
        ({}, {}, True),
        ({"planned_share": 0.9}, {"planned_share": 0.1}, False),
        ({"planned_share": 0.9}, {}, False),
        ({"planned_share": 0.8}, {"planned_share": 0.2}, True),
        ({"adaptive": True}, {"adaptive": True}, False),
    ],
)
def test_the_alarm_honours_the_plan(first, second, alarm):
    events = [outcome("a", 9000, 90, **first), outcome("b", 1000, 10, **second)]
    assert report_of(events).sample_ratio_alarm == alarm


def test_a_plan_holds_until_it_is_changed():
    events = hourly([[(1000, 9), (1000, 9)]] * 2 + [[(1800, 18), (200, 2)]] * 3)
    assert report_of(events).sample_ratio_alarm
    events[4].ab_outcome.planned_share = 0.9
    assert not report_of(events).sample_ratio_alarm


def test_an_alarm_withholds_the_winner():
    report = report_of(hourly([[(9000, 50), (6000, 190)]]))
    assert report.verdict == pb.VERDICT_SAMPLE_RATIO_ALARM
    assert not report.HasField("winner")


@pytest.mark.parametrize("build", [hourly, as_totals])
def test_traffic_may_move_to_the_winner(build):
    rows = [[(5000, 50), (5000, 100)]] * 4
    before, after = report_of(build(rows)), report_of(build(rows + [[(500, 4), (9500, 150)]] * 9))
    assert (after.winner, after.sample_ratio_alarm) == ("Headline b", False)
    assert after.decide_time == before.decide_time


def test_falling_click_rates_do_not_favour_the_arm_that_was_shown_early():
    rows = [[(9000, 450), (1000, 50)]] * 3 + [[(1000, 10), (9000, 90)]] * 3
    assert report_of(hourly(rows, adaptive=True)).verdict == pb.VERDICT_UNDECIDED


def test_an_arm_is_matched_by_its_suggestions_id_or_else_by_its_text():
    generations = [
        generation("g1"),
        generation("g2", time=9, model="m2", headlines=["Ferry is free"]),
    ]
    events = [
        outcome("a", 900, 9, headline="Our own"),
        outcome("b", 900, 9, headline="CARS banned from bridge."),
        outcome("c", 900, 9, headline="", suggestion_id="g2.1"),
        outcome("d", 900, 9, suggestion_id="lost"),
    ]
    analysis = analyse(events, generations)
    assert [(arm.suggested, arm.model_version) for arm in analysis.report.arms] == [
        (False, ""),
        (True, "m1"),
        (True, "m2"),
        (True, ""),
    ]
    assert analysis.report.arms[2].headline == "Ferry is free"
    assert analysis.against_people.keys() == {"m1", "m2", ""}


@pytest.mark.parametrize("lost", [0, 2])
def test_a_missing_total_does_not_set_two_hours_against_one(lost):
    rows = [[(20_000, round(1000 * 0.7**hour))] * 2 for hour in range(8)]
    events = as_totals(rows)
    del events[lost]
    assert report_of(events).verdict == pb.VERDICT_UNDECIDED


def test_arms_that_report_at_different_paces_are_still_compared():
    events = [outcome("a", 5000, 50, hour, hour + 1) for hour in range(6)]
    events += [outcome("b", 10_000, 200, hour, hour + 2) for hour in (0, 2, 4)]
    assert report_of(events).winner == "Headline b"


def test_a_new_arm_after_the_decision_raises_no_alarm():
    rows = [[(5000, 100), (5000, 50), None]] * 4 + [[(9500, 190), (500, 5), None]] * 4
    report = report_of(hourly([*rows, [(9000, 180), (500, 5), (500, 9)]]))
    assert report.verdict == pb.VERDICT_UNDECIDED


def test_a_batch_that_is_timed_late_raises_no_alarm():
    events = hourly([[(5000, 50), (5000, 50)]] * 10, stated=False)
    events[6].time.seconds += 99 * HOUR
    assert not report_of(events).sample_ratio_alarm


@pytest.mark.parametrize("total", [True, False])
def test_an_undated_export_does_not_hide_larger_dated_counts(total):
    days = [outcome("a", 2000, 1, day, day + 1, total=total) for day in range(5)]
    assert totals([outcome("a", 3000, 1, time=9, total=True), *days]) == [(10_000, 5)]


def test_daily_totals_that_are_sent_after_midnight_add_up():
    days = [outcome("a", 1000, 1, day * 24, time=day * 24 + 25, total=True) for day in range(3)]
    assert totals(days) == [(3000, 3)]
