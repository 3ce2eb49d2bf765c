"""The chance that each arm has the highest click rate."""

import numpy as np
from scipy.special import betainc

from headsmith_evaluator.stats.estimate import Floats

_DEVIATIONS = np.concatenate([np.linspace(-4, 4, 33), [5, 7, 10]])
_MAX_POINTS = 600


def probability_best(impressions: Floats, clicks: Floats) -> Floats:
    """Each arm's probability of being the best, by numerical integration of beta posteriors.

    Each prior is worth one click at the test's pooled rate. Under a flat prior, an arm that has
    barely been shown would almost surely beat any real headline, and Thompson sampling would give
    it nearly all the traffic.
    """
    pooled = (clicks.sum() + 1) / (impressions.sum() + 2)
    hits, misses = clicks + 1, impressions - clicks + max(1, 1 / pooled - 1)
    mean = hits / (hits + misses)
    deviation = np.sqrt(mean * (1 - mean) / (hits + misses + 1))
    points = np.unique((mean[:, None] + deviation[:, None] * _DEVIATIONS).clip(0, 1))
    points = np.concatenate([[0], points[:: 1 + len(points) // _MAX_POINTS], [1]])
    below = betainc(hits[:, None], misses[:, None], points)
    # At huge counts, rounding can make a cumulative distribution decrease.
    below = np.maximum.accumulate(below, axis=1)
    # The probability that the best rate lies between two points is divided among the arms in
    # proportion to their reversed hazards, the increases in their log CDFs.
    hazards = np.diff(np.log(np.maximum(below, 1e-300)), axis=1)
    best_here = np.diff(below.prod(axis=0))
    chances = (hazards / np.maximum(hazards.sum(axis=0), 1e-300)) @ best_here
    return np.asarray(chances / chances.sum()).clip(0, 1)
