"""Relative changes in click rate. They are reckoned as logarithms of ratios."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from headsmith_evaluator.stats.estimate import Estimate, Floats, Z

# Until a newsroom has tests of its own, its arms are taken to differ as Upworthy's did. This weighs
# as much as about eight tests of that archive.
_PRIOR_VARIANCE, _PRIOR_WEIGHT = 0.22**2, 1500
_MIN_EXPECTED_CLICKS = 2  # An arm that is due fewer has no meaningful logarithm.


@dataclass(frozen=True)
class Heterogeneity:
    """How much estimates differ beyond chance (DerSimonian and Laird, 1986). It adds over tests."""

    excess: float
    weight: float

    @classmethod
    def of(cls, values: Floats, variances: Floats) -> "Heterogeneity":
        if len(values) < 2:
            return cls(0, 0)
        weights = 1 / variances
        squares = weights @ (values - np.average(values, weights=weights)) ** 2
        weight = weights.sum() - weights @ weights / weights.sum()
        return cls(float(squares - len(values) + 1), float(weight))

    @property
    def variance(self) -> float:
        return max(0, self.excess / self.weight) if self.weight else 0


def heterogeneity_of_arms(impressions: Floats, clicks: Floats) -> Heterogeneity:
    """Scaled down for a very large test, which is still only one sample of headlines."""
    shown = impressions > 0
    heterogeneity = Heterogeneity.of(*_log_rates(impressions[shown], clicks[shown]))
    scale = min(1, _PRIOR_WEIGHT / heterogeneity.weight) if heterogeneity.weight else 0
    return Heterogeneity(heterogeneity.excess * scale, heterogeneity.weight * scale)


def shrunk_lifts(impressions: Floats, clicks: Floats, all_tests: Heterogeneity) -> list[Estimate]:
    """Each arm over the mean of the others, by empirical Bayes. All must have been shown."""
    excess = max(0, all_tests.excess) + _PRIOR_VARIANCE * _PRIOR_WEIGHT
    between = excess / (all_tests.weight + _PRIOR_WEIGHT)
    rates, variances = _log_rates(impressions, clicks)
    reliability = between / (between + variances)
    shrunk = reliability * (rates - np.average(rates, weights=reliability))
    posterior_variances, others = reliability * variances, len(rates) - 1
    lifts = shrunk - (shrunk.sum() - shrunk) / others
    margins = Z * np.sqrt(
        posterior_variances + (posterior_variances.sum() - posterior_variances) / others**2
    )
    return [_as_lift(lift, margin) for lift, margin in zip(lifts, margins, strict=True)]


def log_ratio(impressions: Floats, clicks: Floats, sides: Floats) -> tuple[float, float] | None:
    """The arms of side 1 over those of side -1, and its variance. A row is a period.

    Each arm's clicks are set against those that it would have had at its periods' pooled rates. The
    logarithms are then averaged: adding up a side's clicks would favour the side with more arms.
    """
    shown = impressions * (sides != 0)
    both = shown[:, sides > 0].any(axis=1) & shown[:, sides < 0].any(axis=1)
    shown, clicked = shown[both], (clicks * (sides != 0))[both]
    expected = (clicked.sum(axis=1) / shown.sum(axis=1)) @ shown
    ratio = variance = 0.0
    for side in (1, -1):
        if not (arms := (sides == side) & (expected >= _MIN_EXPECTED_CLICKS)).any():
            return None
        ratio += side * np.log((clicked.sum(axis=0)[arms] + 0.5) / expected[arms]).mean()
        variance += (1 / expected[arms]).mean() / arms.sum()
    return float(ratio), float(variance)


def pooled_lift(log_ratios: Floats, variances: Floats) -> Estimate:
    """Random effects, with Hartung and Knapp's interval, which holds with few tests too."""
    tests = len(log_ratios)
    if tests < 2:  # One pair of headlines says nothing of how much pairs differ.
        return Estimate(undefined="it takes two tests")
    weights = 1 / (variances + Heterogeneity.of(log_ratios, variances).variance)
    mean = float(np.average(log_ratios, weights=weights))
    inflation = max(1, weights @ (log_ratios - mean) ** 2 / (tests - 1))
    return _as_lift(mean, stdtrit(tests - 1, 0.975) * math.sqrt(inflation / weights.sum()))


def _log_rates(impressions: Floats, clicks: Floats) -> tuple[Floats, Floats]:
    """Their variances are at the pooled rate. At its own, a lucky arm would seem surer too."""
    pooled = (clicks.sum() + 0.5) / (impressions.sum() + 1)
    variances = (1 - pooled) / (pooled * impressions)
    return np.log((clicks + 0.5) / (impressions + 0.5 / pooled)), variances


def _as_lift(log_ratio: float, margin: float) -> Estimate:
    ends = np.expm1(np.minimum([log_ratio, log_ratio - margin, log_ratio + margin], 50))
    return Estimate(*ends.tolist())
