"""Lifts, which are relative changes in click rate. They are computed as log ratios."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from headsmith_evaluator.stats.estimate import Estimate, Floats, Z

# The prior for how much arms differ comes from the Upworthy Research Archive. It weighs as much as
# about eight of that archive's tests, so a newsroom's own tests soon outweigh it.
_PRIOR_VARIANCE, _PRIOR_WEIGHT = 0.22**2, 1500
_MIN_EXPECTED_CLICKS = 2  # With fewer, an arm's log ratio is too noisy to use.


@dataclass(frozen=True)
class Heterogeneity:
    """How much estimates differ beyond chance (DerSimonian and Laird, 1986).

    `excess` is Cochran's Q minus its degrees of freedom, and `excess / weight` estimates the
    variance between them, tau squared. Both fields can be summed over tests.
    """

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
    """The heterogeneity of one test's log click rates.

    Its weight is capped, because even a very large test is only one sample of headlines.
    """
    shown = impressions > 0
    heterogeneity = Heterogeneity.of(*log_rates(impressions[shown], clicks[shown]))
    scale = min(1, _PRIOR_WEIGHT / heterogeneity.weight) if heterogeneity.weight else 0
    return Heterogeneity(heterogeneity.excess * scale, heterogeneity.weight * scale)


def usual_variance(all_tests: Heterogeneity) -> float:
    """That between the log rates of one test's arms."""
    excess = max(0, all_tests.excess) + _PRIOR_VARIANCE * _PRIOR_WEIGHT
    return excess / (all_tests.weight + _PRIOR_WEIGHT)


def shrunk_lifts(impressions: Floats, clicks: Floats, all_tests: Heterogeneity) -> list[Estimate]:
    """Each arm's lift over the mean of the others, shrunk by empirical Bayes.

    Every arm must have had impressions.
    """
    between = usual_variance(all_tests)
    rates, variances = log_rates(impressions, clicks)
    reliability = between / (between + variances)
    shrunk = reliability * (rates - np.average(rates, weights=reliability))
    posterior, others = reliability * variances, len(rates) - 1  # The posterior variances.
    lifts = shrunk - (shrunk.sum() - shrunk) / others
    margins = Z * np.sqrt(posterior + (posterior.sum() - posterior) / others**2)
    return [as_lift(lift, margin) for lift, margin in zip(lifts, margins, strict=True)]


def gap_between(impressions: Floats, clicks: Floats) -> tuple[float, float, float]:
    """The size of two arms' log ratio, its standard error, and that size shrunk by the prior."""
    rates, variances = log_rates(impressions, clicks)
    gap, variance = abs(float(rates[1] - rates[0])), float(variances.sum())
    return gap, math.sqrt(variance), gap / (1 + variance / (2 * _PRIOR_VARIANCE))


def observed_and_expected(impressions: Floats, clicks: Floats, sides: Floats) -> Floats:
    """Each arm's clicks, and those that it would have had at its periods' pooled rates.

    `impressions` and `clicks` are [periods, arms], and `sides` is 1, -1 or 0 for each arm. Only the
    periods that have both side 1 and side -1 count.
    """
    shown = impressions * (sides != 0)
    both = shown[:, sides > 0].any(axis=1) & shown[:, sides < 0].any(axis=1)
    shown, clicked = shown[both], (clicks * (sides != 0))[both]
    return np.stack([clicked.sum(axis=0), (clicked.sum(axis=1) / shown.sum(axis=1)) @ shown])


def log_ratio(observed: Floats, expected: Floats, sides: Floats) -> tuple[float, float] | None:
    """The log ratio of the click rates of side 1 to those of side -1, and its variance.

    Returns None if a side has too little data. The arms' logarithms are averaged, because adding up
    a side's clicks would favour the side with more arms.
    """
    ratio = variance = 0.0
    for side in (1, -1):
        if not (arms := (sides == side) & (expected >= _MIN_EXPECTED_CLICKS)).any():
            return None
        ratio += side * np.log((observed[arms] + 0.5) / expected[arms]).mean()
        variance += (1 / expected[arms]).mean() / arms.sum()
    return float(ratio), float(variance)


def pooled_lift(log_ratios: Floats, variances: Floats) -> Estimate:
    """Pool tests' log ratios by random-effects meta-analysis (DerSimonian and Laird, 1986).

    The interval is Hartung and Knapp's, which keeps its coverage when there are few tests.
    """
    tests = len(log_ratios)
    if tests < 2:  # One test cannot show how much the lift varies between tests.
        return Estimate(undefined="it takes two tests")
    weights = 1 / (variances + Heterogeneity.of(log_ratios, variances).variance)
    mean = float(np.average(log_ratios, weights=weights))
    inflation = max(1, weights @ (log_ratios - mean) ** 2 / (tests - 1))
    return as_lift(mean, stdtrit(tests - 1, 0.975) * math.sqrt(inflation / weights.sum()))


def log_rates(impressions: Floats, clicks: Floats) -> tuple[Floats, Floats]:
    """Each arm's log click rate, and its variance.

    Variances use the pooled rate. With its own rate, a lucky arm would also seem more certain.
    """
    pooled = (clicks.sum() + 0.5) / (impressions.sum() + 1)
    variances = (1 - pooled) / (pooled * impressions)
    return np.log((clicks + 0.5) / (impressions + 0.5 / pooled)), variances


def as_lift(log_ratio: float, margin: float) -> Estimate:
    ends = np.expm1(np.minimum([log_ratio, log_ratio - margin, log_ratio + margin], 50))
    return Estimate(*ends.tolist())
