"""Seeded simulations of what the statistics promise."""

from collections import Counter
from functools import partial

import numpy as np
import pytest

from headsmith.v1.events_pb2 import ASSIGNMENT_IMPRESSION
from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.stats import lifts, sequential
from headsmith_evaluator.stats.posteriors import probability_best
from tests.support.ab_streams import (
    geometric_views,
    lognormal_views,
    of_readers,
    reported,
    returning_readers,
    winner_and_alarm,
)
from tests.support.events import HOUR, outcome


def run(rng, rates, looks, batch):
    """Impressions are divided at random, and there is a look after every batch."""
    impressions = rng.multinomial(batch * len(rates), [1 / len(rates)] * len(rates), looks)
    return impressions, rng.binomial(impressions, rates)


def ever(impressions, clicks):
    """Whether any look has a winner, and whether any has an alarm, among arms with equal shares."""
    arms, effects = impressions.shape[1], np.ones(len(impressions))
    pairs = (
        sequential.rate_log_ratios(impressions[:, [arm]], clicks[:, [arm]], impressions, clicks)
        for arm in range(arms)
    )
    beaten = np.array([sequential.beats(each, arms, effects).sum(axis=1) for each in pairs])
    split = sequential.split_log_ratios(impressions, np.full(impressions.shape, 1 / arms))
    return np.array([(beaten == arms - 1).any(), sequential.alarms(split).any()])


@pytest.mark.parametrize("arms", [2, 4, 8])
@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_equal_arms_have_at_most_five_percent_false_winners(arms, rate):
    rng = np.random.default_rng(arms)
    winners, alarms = sum(ever(*run(rng, [rate] * arms, looks=200, batch=500)) for _ in range(400))
    assert winners / 400 <= 0.05
    assert alarms / 400 <= 0.01


@pytest.mark.parametrize(
    ("views", "likeness", "rates", "looks"),
    [
        (partial(geometric_views, mean=4), 0.95, [0.05] * 2, 50),
        (partial(lognormal_views, centre=0.5, spread=1), 0.2, [0.05] * 2, 50),
        (partial(geometric_views, mean=5), 0.95, [0.3] * 4, 5),
    ],
)
def test_returning_readers_make_few_errors_with_nothing_declared(views, likeness, rates, looks):
    rng, undeclared, misdeclared = np.random.default_rng(0), [], []
    for run_number in range(400):
        rows = returning_readers(rng, rates, looks, 5000 // looks, views(rng), likeness)
        undeclared.append(winner_and_alarm(of_readers(rows)))
        if run_number < 100:  # Enough to show that these readers would mislead.
            misdeclared.append(winner_and_alarm(of_readers(rows, "views", ASSIGNMENT_IMPRESSION)))
    assert (np.mean(undeclared, axis=0) <= [0.05, 0.01]).all()
    assert np.mean(misdeclared, axis=0)[1] > 0.08


@pytest.mark.parametrize(
    ("counting", "views", "looks"),
    [("new readers", 4, 20), ("visitors", 4, 20), ("visitors", 20, 4)],
)
def test_readers_who_are_counted_make_few_errors(counting, views, looks):
    rng, errors = np.random.default_rng(0), []
    for _ in range(400):
        draw = geometric_views(rng, views)
        rows = returning_readers(rng, [0.05, 0.05], looks, 4000 // looks, draw, 0.95)
        errors.append(winner_and_alarm(of_readers(rows, counting)))
    assert (np.mean(errors, axis=0) <= [0.05, 0.01]).all()


def test_the_analysis_allows_for_readers_and_still_finds_a_winner():
    rng, verdicts = np.random.default_rng(0), Counter()
    for _ in range(30):
        rows = returning_readers(rng, [0.05, 0.08], 20, 1000, geometric_views(rng, 4), 0.2)
        report = analyse(of_readers(rows, "new readers")).report
        verdicts[report.winner_arm_id] += 1
        assert report.design_effect == pytest.approx(7, rel=0.05)
    assert verdicts["1"] >= 28


def test_the_traffic_that_a_test_is_said_to_need_is_about_what_it_takes():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(40):
        rows = np.stack(run(rng, [0.02, 0.023], looks=60, batch=5000), axis=-1)
        early, whole = (analyse(reported(each, "periods")).report for each in (rows[:6], rows))
        if early.HasField("more_impressions"):
            took = (whole.decide_time.seconds - early.update_time.seconds) / HOUR * 10_000
            ratios.append(early.more_impressions / took)
    assert len(ratios) > 20
    assert 0.5 < np.median(ratios) < 2


@pytest.mark.parametrize(
    ("impressions_an_arm", "fields"),
    [(20_000, {"assignment": ASSIGNMENT_IMPRESSION}), (180_000, {"assignment": None})],
)
def test_a_lift_of_half_is_nearly_always_found(impressions_an_arm, fields):
    rng, winners = np.random.default_rng(0), []
    for _ in range(400):
        impressions, clicks = run(rng, [0.01, 0.015], looks=40, batch=impressions_an_arm // 40)
        events = [
            outcome("ab"[arm], shown, clicks[look, arm], look, look + 1, **fields)
            for (look, arm), shown in np.ndenumerate(impressions)
        ]
        winners.append(analyse(events).report.winner_arm_id)
    assert winners.count("b") / 400 >= 0.93
    assert "a" not in winners


def test_thompson_sampling_on_falling_rates_makes_few_false_winners():
    rng, winners = np.random.default_rng(0), 0
    for _ in range(100):
        impressions, clicks = np.zeros((2, 25, 3))
        for look in range(25):
            weights = 0.05 / 3 + 0.95 * probability_best(impressions.sum(0), clicks.sum(0))
            shown = rng.multinomial(3000, weights / weights.sum())
            impressions[look], clicks[look] = shown, rng.binomial(shown, 0.05 * 0.9**look)
        winners += ever(impressions, clicks)[0]
    assert winners <= 5


@pytest.mark.parametrize(
    "counts",
    [
        [(2551, 39), (2629, 68), (2539, 49), (2661, 63)],
        [(10**7, 10**5), (300, 4)],
        [(50, 0), (50, 0), (0, 0)],
        [(5, 5), (5, 3)],
    ],
)
def test_the_chance_of_being_best_matches_sampling(counts):
    impressions, clicks = np.array(counts, float).T
    prior = max(1, (impressions.sum() + 2) / (clicks.sum() + 1) - 1)
    draws = np.random.default_rng(0).beta(
        clicks + 1, impressions - clicks + prior, (400_000, len(counts))
    )
    sampled = np.bincount(draws.argmax(axis=1), minlength=len(counts)) / len(draws)
    assert probability_best(impressions, clicks) == pytest.approx(sampled, abs=0.005)


def test_shrinking_removes_the_winners_curse():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(np.log(0.015), 0.15, (2000, 4))
    impressions = np.full(4, 2000.0)
    clicks = rng.binomial(2000, rates).astype(float)
    by_test = [lifts.heterogeneity_of_arms(impressions, each) for each in clicks]
    heterogeneity = lifts.Heterogeneity(
        sum(s.excess for s in by_test), sum(s.weight for s in by_test)
    )
    assert heterogeneity.variance**0.5 == pytest.approx(0.15, abs=0.015)

    raw, shrunk, covered = [], [], []
    for true, seen in zip(rates, clicks, strict=True):
        best = seen.argmax()
        truth = true[best] / np.exp(np.log(np.delete(true, best)).mean()) - 1
        estimate = lifts.shrunk_lifts(impressions, seen, heterogeneity)[best]
        raw.append(seen[best] / np.delete(seen, best).mean() - 1 - truth)
        shrunk.append(estimate.value - truth)
        covered.append(estimate.low <= truth <= estimate.high)
    assert np.mean(raw) > 0.15
    assert abs(np.mean(shrunk)) < 0.02
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize(("tests", "lift"), [(5, 0), (200, 0), (40, 0.1)])
def test_the_pooled_lift_covers_the_truth_with_unequal_sides(tests, lift):
    rng, covered = np.random.default_rng(0), 0
    impressions, sides = np.array([[2000, 2000, 2000, 6000]]), np.array([1, 1, 1, -1])
    for _ in range(200):
        rates = rng.lognormal(np.log(0.015), 0.3, (tests, 1, 4)) * (1 + lift * (sides > 0))
        ratios = [
            lifts.log_ratio(*lifts.observed_and_expected(impressions, each, sides), sides)
            for each in rng.binomial(impressions, rates)
        ]
        pooled = lifts.pooled_lift(*np.array(ratios).T)
        covered += pooled.low <= lift <= pooled.high
    assert 0.9 <= covered / 200 < 1
