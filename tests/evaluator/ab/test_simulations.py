"""Seeded simulations of what the statistics promise."""

import numpy as np
import pytest

from headsmith_evaluator.ab.analysis import analyse
from headsmith_evaluator.stats import lifts, sequential
from headsmith_evaluator.stats.posteriors import probability_best
from tests.support.events import outcome


def run(rng, rates, looks, batch):
    """Readers are divided at random, and there is a look after every batch."""
    impressions = rng.multinomial(batch * len(rates), [1 / len(rates)] * len(rates), looks)
    return impressions, rng.binomial(impressions, rates)


@pytest.mark.parametrize("arms", [2, 4, 8])
@pytest.mark.parametrize("rate", [0.01, 0.3])
def test_equal_arms_have_at_most_five_percent_false_winners(arms, rate):
    rng, winners, alarms = np.random.default_rng(arms), 0, 0
    for _ in range(400):
        impressions, clicks = run(rng, [rate] * arms, looks=200, batch=500)
        winners += (sequential.leaders(impressions, clicks) >= 0).any()
        alarms += sequential.split_alarms(impressions, np.full(impressions.shape, 1 / arms)).any()
    assert winners / 400 <= 0.05
    assert alarms / 400 <= 0.02  # 1% is promised, but 400 runs cannot measure it more finely.


def test_a_lift_of_half_is_found_in_four_of_five_runs_by_20000_impressions():
    rng, winners = np.random.default_rng(0), []
    for _ in range(400):
        impressions, clicks = run(rng, [0.01, 0.015], looks=40, batch=500)
        events = [
            outcome("ab"[arm], shown, clicks[look, arm], look, look + 1)
            for (look, arm), shown in np.ndenumerate(impressions)
        ]
        winners.append(analyse(events).report.winner_arm_id)
    assert winners.count("b") / 400 >= 0.8
    assert "a" not in winners


def test_thompson_sampling_on_falling_rates_makes_few_false_winners():
    rng, winners = np.random.default_rng(0), 0
    for _ in range(100):
        impressions, clicks = np.zeros((2, 25, 3))
        for look in range(25):
            weights = 0.05 / 3 + 0.95 * probability_best(impressions.sum(0), clicks.sum(0))
            shown = rng.multinomial(3000, weights / weights.sum())
            impressions[look], clicks[look] = shown, rng.binomial(shown, 0.05 * 0.9**look)
        winners += (sequential.leaders(impressions, clicks) >= 0).any()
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
