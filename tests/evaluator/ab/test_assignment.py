"""What a test is taken to assign, what that costs, and how a report says so."""

import shlex

import numpy as np
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION, ASSIGNMENT_READER
from headsmith_evaluator.ab import findings
from headsmith_evaluator.ab.analysis import analyse
from tests.support.ab_streams import hourly, random_rows, reported
from tests.support.events import outcome, registration

AHEAD = [[(9000, 90), (9000, 170)]]  # Enough for a win only if no reader came back.


def report_of(events):
    return analyse(events).report


def test_a_test_that_declares_nothing_is_taken_to_assign_readers():
    report = report_of(hourly(AHEAD, assignment=None))
    assert (report.verdict, report.design_effect) == (pb.VERDICT_UNDECIDED, 9)
    assert (report.assignment, report.assignment_assumed) == (ASSIGNMENT_READER, True)
    assert "No assignment is declared" in findings.assumption(report)
    assert "9 impressions count as one" in findings.assumption(report)


def test_a_declaration_is_offered_where_it_decides_the_test():
    events = hourly(AHEAD, assignment=None)
    _, command = findings.declaration(report_of(events))
    assert command == "headsmith events register --assignment=impression --brand= t1"
    declared = report_of([*events, registration(assignment=ASSIGNMENT_IMPRESSION)])
    assert (declared.winner_arm_id, declared.assignment_assumed) == ("b", False)


@pytest.mark.parametrize(
    ("rows", "assignment"),
    [
        (AHEAD, ASSIGNMENT_READER),
        ([[(9000, 90), (9000, 100)]], None),
        ([[(9000, 90), (9000, 170), (9000, 165)]], None),
        ([[(9000, 90), (9000, 900)]], None),
        ([[(9000, 90)]], None),
    ],
)
def test_no_declaration_is_offered_where_one_was_made_or_would_change_nothing(rows, assignment):
    assert findings.declaration(report_of(hourly(rows, assignment=assignment))) is None


@pytest.mark.parametrize("style", ["totals", "dated totals"])
def test_running_totals_of_distinct_readers_lose_no_power(style):
    rng, verdicts = np.random.default_rng(0), set()
    for _ in range(40):
        rows = random_rows(rng, 8)
        distinct = report_of(reported(rows, style, distinct_readers=True))
        declared = report_of(reported(rows, style, assignment=ASSIGNMENT_IMPRESSION))
        assert (distinct.verdict, distinct.decide_time) == (declared.verdict, declared.decide_time)
        assert distinct.arms == declared.arms
        verdicts.add(distinct.verdict)
    assert len(verdicts) >= 3


def test_as_many_readers_as_impressions_lose_no_power():
    report = report_of(hourly(AHEAD, readers=9000))
    assert (report.winner_arm_id, report.design_effect) == ("b", 1)


@pytest.mark.parametrize(
    ("style", "hours", "effect"),
    [("periods", 1, 1), ("daily totals", 3, 3), ("increments", 30, 9), ("segments", 30, 2)],
)
def test_distinct_readers_may_be_counted_again_in_each_period_or_segment(style, hours, effect):
    rows = np.tile([[1000, 10], [1000, 10]], (hours, 1, 1))
    report = report_of(reported(rows, style, distinct_readers=True))
    assert (report.design_effect, report.distinct_readers) == (effect, True)


@pytest.mark.parametrize(
    ("day", "verdict"),
    [
        ([(1040, 20), (960, 20)], pb.VERDICT_SAMPLE_RATIO_ALARM),
        ([(1000, 20), (1000, 30)], pb.VERDICT_WINNER),
    ],
)
def test_a_gap_that_the_same_visitors_make_every_day_is_no_surer_for_it(day, verdict):
    assert report_of(hourly([day] * 9, distinct_readers=True)).verdict == pb.VERDICT_UNDECIDED
    all_different = np.multiply([day], 9).tolist()
    assert report_of(hourly(all_different, distinct_readers=True)).verdict == verdict


def test_one_count_of_views_ends_the_credit_for_distinct_readers():
    views = outcome("a", 9000, 90, start=-9, end=0, assignment=None)
    report = report_of([views, *hourly(AHEAD, distinct_readers=True)])
    assert (report.design_effect, report.distinct_readers) == (9, False)


def test_every_command_names_the_tests_brand():
    held_back = hourly(AHEAD, assignment=None, test="-1")
    uneven = hourly([[(5300, 53), (4700, 47)]], test="-1")
    for event in held_back + uneven:
        event.brand = "The Post"
    advice = [findings.declaration(report_of(held_back)), *findings.remedies(report_of(uneven))]
    endings = [shlex.split(command)[-3:] for _, command in advice]
    assert endings == [["--brand=the post", "--", "-1"]] * 4
