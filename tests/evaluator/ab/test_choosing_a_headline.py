"""A test's leader, ending a test, and counts that come one by one."""

import numpy as np
import pytest

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import METRIC_ENGAGED_CLICKS
from headsmith_evaluator.ab import findings
from headsmith_evaluator.ab.analysis import analyse, resume
from headsmith_evaluator.ab.figures import add_leader
from headsmith_evaluator.access import call_as
from headsmith_evaluator.stats.lifts import Heterogeneity
from headsmith_evaluator.stats.rates import running_difference
from headsmith_evaluator.store.ab_summaries import search_words
from headsmith_shared.errors import HeadsmithError
from headsmith_shared.rpc.grants import Grant
from tests.support.events import DAY, HOUR, START, generation, outcome, pick, record, registration


def led(*events):
    report = analyse(events).report
    add_leader(report, Heterogeneity(0, 0))
    return report


def test_the_expected_loss_is_what_taking_the_leader_really_costs():
    dice, expected, realised = np.random.default_rng(0), 0, 0
    for _ in range(600):
        rates = 0.015 * np.exp(dice.normal(0, dice.choice([0.08, 0.27], p=[0.4, 0.6]), 3))
        clicks = dice.binomial(3000, rates)
        report = led(*(outcome(str(at), 3000, each) for at, each in enumerate(clicks)))
        expected += report.expected_loss
        realised += 1 - rates[int(report.leader_arm_id)] / rates.max()
    assert expected == pytest.approx(realised, rel=0.15)


def test_counts_that_may_repeat_readers_do_not_make_a_brands_choices_look_free():
    declared = [outcome("a", 3000, 60), outcome("b", 3000, 40)]
    assert analyse(declared).heterogeneity.weight > 0
    for each in declared:
        each.ab_outcome.ClearField("assignment")
    assert analyse(declared).heterogeneity == Heterogeneity(0, 0)


def test_a_few_lucky_clicks_make_no_leader_and_an_alarm_leaves_none():
    counts = {"a": (5000, 150), "b": (5000, 100), "c": (20, 1)}
    lucky = led(*(outcome(arm, *each, adaptive=True) for arm, each in counts.items()))
    assert (lucky.leader, lucky.HasField("winner")) == ("Headline a", False)
    assert not led(outcome("a", 9000, 90), outcome("b", 1000, 30)).HasField("leader")
    untried = led(registration({"a": None, "b": None}))
    assert untried.expected_loss == pytest.approx(0.1, abs=0.03)


def test_an_ended_test_gives_the_choice_all_traffic_and_that_raises_no_alarm(
    evaluator, monkeypatch
):
    record(evaluator, outcome("a", 3000, 50, 0, HOUR), outcome("b", 3000, 40, 0, HOUR))
    with pytest.raises(HeadsmithError, match="Its arms: a, b"):
        evaluator.call(pb.EndTestRequest(test_id="t1", arm_id="z"))
    with monkeypatch.context() as patched:
        patched.setattr("headsmith_evaluator.evaluator.now", lambda: (START + HOUR + 9) * 10**6)
        assert evaluator.call(pb.EndTestRequest(test_id="t1")).headline == "Headline a"
    for start in range(HOUR, 5 * HOUR, HOUR):
        record(evaluator, outcome("a", 6000, 99, start, start + HOUR))
        record(evaluator, outcome("b", 30, 0, start, start + HOUR))
    test = evaluator.call(pb.GetTestRequest(test_id="t1")).test
    assert (test.chosen_arm_id, test.verdict) == ("a", pb.VERDICT_UNDECIDED)
    evaluator.call(pb.EndTestRequest(test_id="t1", arm_id="b"))
    assert evaluator.call(pb.GetWeightsRequest(test_id="t1")).weights == {"a": 0, "b": 1}


@pytest.mark.parametrize("brands", [(), ("Courier",)])
def test_only_a_token_that_may_read_is_told_the_kept_headline(evaluator, brands):
    events = [outcome("a", 3000, 50), outcome("b", 3000, 40)]
    for each in events:
        each.brand = "Courier"
    record(evaluator, *events)

    def ended_with(*scopes):
        kept = call_as(Grant(scopes, brands), evaluator, pb.EndTestRequest(test_id="t1"))
        return kept.arm_id, kept.headline

    assert ended_with("record") == ("a", "")
    assert ended_with("record", "read") == ("a", "Headline a")


def ended_within_a_day(before, after, total):
    """Each arm reports on the whole day after one hour, and again after the test has been ended."""
    ending = registration({}, time=2 * HOUR, chosen_arm_id="a")
    reports = [outcome(arm, *each, 0, DAY, HOUR, total=total) for arm, each in before.items()]
    later = [outcome(arm, *each, 0, DAY, 3 * HOUR, total=total) for arm, each in after.items()]
    return analyse([*reports, ending, *later]).report.verdict


@pytest.mark.parametrize(
    ("after", "total"),
    [
        ({}, False),
        ({}, True),
        ({"a": (2000, 20), "b": (10, 0)}, False),
        ({"a": (12_000, 120), "b": (5010, 150)}, True),
        ({"a": (12_000, 120), "b": (5000, 150)}, True),
    ],
)
def test_ending_a_test_within_a_period_keeps_that_periods_alarm(after, total):
    uneven = {"a": (10_000, 100), "b": (5000, 150)}
    assert ended_within_a_day(uneven, after, total) == pb.VERDICT_SAMPLE_RATIO_ALARM


@pytest.mark.parametrize("total", [False, True])
def test_traffic_that_follows_the_choice_within_a_period_raises_no_alarm(total):
    even, after = {"a": (5000, 55), "b": (5000, 50)}, {"a": (20_000, 210), "b": (5010, 50)}
    assert ended_within_a_day(even, after, total) == pb.VERDICT_UNDECIDED


def test_a_period_with_no_single_engaged_click_had_none():
    events = []
    for period in range(8):
        for arm in "ab":
            events += [outcome(arm, 1, 0, time=600 * period + at) for at in range(20)]
            if arm == "a" or period == 0:
                events.append(outcome(arm, 0, 1, time=600 * period, engaged_clicks=1))
    for each in events:
        each.ab_outcome.metric = METRIC_ENGAGED_CLICKS
    rates = {arm.arm_id: arm.engaged_rate.value for arm in analyse(events).report.arms}
    assert rates == pytest.approx({"a": 8 / 160, "b": 1 / 160})


def test_a_winner_stands_for_its_test_whichever_arm_was_kept():
    report = led(outcome("a", 9000, 90), outcome("b", 9000, 300))
    report.chosen_arm_id = "a"
    assert findings.leading_arm(report).arm_id == "b"


def test_a_search_needs_no_accents():
    assert search_words("Łódź Tromsø café") == search_words("lodz tromso cafe")


def single_events(rates, views):
    """A click comes up to five minutes after its impression."""
    dice, events = np.random.default_rng(0), []
    for time in np.sort(dice.uniform(0, 4 * HOUR, views)):
        arm = dice.choice(list(rates))
        events.append(outcome(arm, 1, 0, time=time))
        if dice.random() < rates[arm]:
            events.append(outcome(arm, 0, 1, time=time + dice.uniform(0, 300)))
    return sorted(events, key=lambda each: each.time.ToMicroseconds())


def test_single_impressions_and_clicks_add_up_and_find_the_winner():
    events = single_events({"a": 0.2, "b": 0.1}, 2000)
    report = analyse(events).report
    assert sum(arm.impressions for arm in report.arms) == 2000
    assert sum(arm.clicks for arm in report.arms) == len(events) - 2000
    assert report.winner_arm_id == "a"

    checkpoint = analyse(events[:1500]).checkpoint
    kept = [each for each in events[:1500] if each.id in checkpoint.event_ids]
    resumed = resume(checkpoint, kept + events[1500:]).report
    assert len(kept) < 600
    assert [arm.clicks for arm in resumed.arms] == [arm.clicks for arm in report.arms]
    assert (resumed.winner_arm_id, resumed.decide_time) == ("a", report.decide_time)


def test_a_click_counts_once_its_impression_has_come_and_never_beyond_it(evaluator):
    assert not record(evaluator, outcome("a", 0, 1, time=HOUR), outcome("a", 0, 1)).set_aside

    def counts():
        [arm] = evaluator.call(pb.GetTestRequest(test_id="t1")).test.arms
        return arm.impressions, arm.clicks

    assert counts() == (0, 0)
    record(evaluator, outcome("a", 1, 0, time=1000))
    assert counts() == (1, 1)


def test_a_days_test_is_found_on_the_day_that_it_ran(evaluator):
    record(evaluator, outcome("a", 10, 1, 0, DAY, total=True))
    one_day = pb.Filter(since="2026-01-01", until="2026-01-01")
    assert len(evaluator.call(pb.ListTestsRequest(filter=one_day)).tests) == 1


def test_the_slot_web_has_what_has_no_slot_and_lifts_follow_the_filter(evaluator):
    for name, slots in (("none", []), ("web", ["web"]), ("push", ["push"])):
        about = {"article": name, "test": name}
        ours = outcome("a", 900, 40, suggestion_id=f"{name}.1", **about)
        made = generation(name, name, slots=slots)
        record(evaluator, made, pick(name, f"{name}.1", article=name), ours)
        record(evaluator, outcome("b", 900, 30, **about))
    for slot, count in (("web", 2), ("push", 1), ("", 3)):
        wanted = pb.Filter(slot=slot)
        assert evaluator.call(pb.GetPickReportRequest(filter=wanted)).overall.articles == count
        assert evaluator.call(pb.GetTestSummaryRequest(filter=wanted)).lifts[0].tests == count


@pytest.mark.parametrize(("uneven", "is_offered"), [((5300, 4700), True), ((9000, 1000), False)])
def test_readers_are_blamed_only_for_a_split_that_they_could_explain(uneven, is_offered):
    report = analyse(
        [outcome(arm, each, 50) for arm, each in zip("ab", uneven, strict=True)]
    ).report
    commands = " ".join(command for _, command in findings.remedies(report))
    assert (report.sample_ratio_alarm, "--assignment=reader" in commands) == (True, is_offered)


def test_a_canary_may_be_looked_at_after_every_few_articles():
    dice, false, found = np.random.default_rng(0), 0, 0
    for _ in range(200):
        same, other, better = (dice.random((3, 2000)) < [[0.5], [0.5], [0.6]]).cumsum(axis=1)
        looks = range(5, 2000, 10)
        gaps = [running_difference((same[n - 1] / n, n), (other[n - 1] / n, n)) for n in looks]
        false += any(each.low > 0 or each.high < 0 for each in gaps)
        found += running_difference((better[999] / 1000, 1000), (same[999] / 1000, 1000)).low > 0
    assert false <= 10
    assert found >= 160
