"""Traffic that is in no arm, and arms that have had no traffic."""

import pytest

from headsmith.v1.events_pb2 import METRIC_ENGAGED_CLICKS
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.ab.figures import weights_of
from tests.support.ab_streams import hourly
from tests.support.events import outcome, registration

CLEAR = [[(9000, 90), (9000, 200)]]


def report_of(events):
    return analyse(events).report


@pytest.mark.parametrize(
    "stray",
    [
        outcome("$multiple", 40, 30),
        outcome("(Not Set)", 4000, 3),
        outcome("__multiple__", 40, 3),
        # As an export without arm ids names it.
        outcome("ad882617", 40, 3, headline="(not set)"),
    ],
)
def test_stored_traffic_that_is_in_no_arm_changes_nothing(stray):
    assert report_of([*hourly(CLEAR), stray]) == report_of(hourly(CLEAR))
    assert not report_of([stray]).arms


@pytest.mark.parametrize("name", ["none", "other", "control", "multiple"])
def test_an_arm_with_a_plain_name_is_an_arm(name):
    events = [outcome("a", 9000, 90), outcome("b", 9000, 200), outcome(name, 40, 3)]
    assert report_of(events).sample_ratio_alarm


def test_an_arm_whose_headline_is_missing_keeps_its_counts():
    events = [
        outcome("a", 100, 1, headline="Weir"),
        outcome("a", 5, 1, time=1, headline="(not set)"),
    ]
    assert [(arm.headline, arm.impressions) for arm in report_of(events).arms] == [("Weir", 105)]


@pytest.mark.parametrize("unshown", [registration({"c": None}), outcome("c", 0, 0)])
def test_an_arm_that_was_never_shown_has_no_chance_and_still_gets_traffic(unshown):
    events = hourly([[(9000, 180), (9000, 200)]], adaptive=True)
    without, report = report_of(events), report_of([*events, unshown])
    chances = [arm.probability_best for arm in without.arms]
    assert [arm.probability_best for arm in report.arms] == [*chances, 0]
    for exploration in (0, 0.05):
        weights = weights_of(report, exploration)
        assert (weights["c"], sum(weights.values())) == pytest.approx((1 / 3, 1))
        assert weights["b"] > 4 * weights["a"]


def test_an_arm_that_cannot_be_compared_has_no_chance_either():
    events = [outcome(arm, 9000, 200, engaged_clicks=90) for arm in "ab"]
    report = report_of([*events, outcome("c", 9000, 200, metric=METRIC_ENGAGED_CLICKS)])
    assert [arm.probability_best for arm in report.arms] == pytest.approx([0.5, 0.5, 0])


def test_a_second_arm_gets_half_the_traffic_of_one_that_ran_alone():
    report = report_of([outcome("a", 9000, 200), registration({"b": None})])
    assert weights_of(report, 0) == {"a": 0.5, "b": 0.5}
