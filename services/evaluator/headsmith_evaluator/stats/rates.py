"""Confidence intervals for proportions."""

import math

import numpy as np

from headsmith_evaluator.stats.bootstrap import sum_by
from headsmith_evaluator.stats.estimate import Estimate, Floats, Z

_MIXTURE_TRIALS = 10  # The boundary is then tightest at about 150 trials on each side.


def wilson(share: float, trials: float, z: float = Z) -> Estimate:
    """Wilson's score interval. Unlike a bootstrap's, it has a width at shares of 0 and 1."""
    shrinkage = z**2 / trials
    centre = (share + shrinkage / 2) / (1 + shrinkage)
    margin = z * math.sqrt((share * (1 - share) + shrinkage / 4) / trials) / (1 + shrinkage)
    return Estimate(
        share, max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin))
    )


def running_difference(first: tuple[float, float], second: tuple[float, float]) -> Estimate:
    """The difference of two shares, each given with its trials, for any number of looks.

    It is Newcombe's interval (1998, method 10), widened to Robbins's normal mixture (1970).
    """
    information = 1 / (1 / first[1] + 1 / second[1]) / _MIXTURE_TRIALS
    z = math.sqrt((1 + 1 / information) * math.log((1 + information) / 0.05**2))
    one, other = wilson(*first, z).message(), wilson(*second, z).message()
    gap = first[0] - second[0]
    return Estimate(
        gap,
        gap - math.hypot(one.value - one.low, other.high - other.value),
        gap + math.hypot(one.high - one.value, other.value - other.low),
    )


def clustered_rate(answers: Floats, articles: Floats, undefined: str) -> Estimate:
    """The share of yes among `answers`, which are 1, 0 or NaN, clustered by article.

    Answers about one article tend to agree, so Wilson's interval uses the effective sample size.
    """
    known = ~np.isnan(answers)
    if not known.any():
        return Estimate(undefined=undefined)
    yes, asked = sum_by(articles[known], np.stack([answers, known], axis=1)[known]).T
    share, clusters = float(yes.sum() / asked.sum()), len(asked)
    if share in (0, 1) or clusters == 1:
        return wilson(share, clusters)
    # The number of independent answers that would vary as much as these do.
    variance = clusters / (clusters - 1) * ((yes - share * asked) ** 2).sum() / asked.sum() ** 2
    effective = share * (1 - share) / variance if variance else math.inf
    return wilson(share, float(np.clip(effective, clusters, asked.sum())))
