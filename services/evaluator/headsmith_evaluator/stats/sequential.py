"""Sequential tests, which stay valid when checked after every period.

Arrays are [looks, arms]. Each is a mixture of likelihood ratios, which under the null hypothesis is
a supermartingale with a mean of at most 1. By Ville's inequality, the chance that it ever reaches
1/α is at most α (Robbins, 1970). Each period is judged against its own traffic, so that rates may
drift and shares may change.
"""

import math

import numpy as np
from numpy.typing import NDArray

from headsmith_evaluator.stats.estimate import Floats

FALSE_WINNERS = 0.05
FALSE_ALARMS = 0.01
MAX_ARMS = 200  # A test with more arms gets no verdict, since the cost grows with their square.

_RATE_RATIOS = np.array([1.03, 1.07, 1.15, 1.3, 1.5, 2, 3])
_TRAFFIC_RATIOS = np.array([1.01, 1.025, 1.05, 1.08, 1.12, 1.2, 1.5, 4])
_TRAFFIC_RATIOS = np.concatenate([_TRAFFIC_RATIOS, 1 / _TRAFFIC_RATIOS])


def leaders(
    impressions: Floats, clicks: Floats, rivals: NDArray[np.bool_] | None = None
) -> NDArray[np.intp]:
    """At each look, the arm that has beaten all its `rivals`, or -1 if none has.

    By default, an arm's rivals are all the other arms.

    If two arms are equally good, a period's clicks are divided between them as its impressions are.
    The clicks are then hypergeometric, for which the binomial likelihood ratio is conservative
    (Hoeffding, 1963, theorem 4). A false winner must have beaten the best arm, so the Bonferroni
    divisor is the number of arms.
    """
    looks, arms = impressions.shape
    leader = np.full(looks, -1)
    rivals = np.ones((looks, arms), bool) if rivals is None else rivals
    needed = np.log(rivals.sum(axis=1, keepdims=True) / FALSE_WINNERS)
    for arm in range(arms if arms <= MAX_ARMS else 0):
        others = np.arange(arms) != arm
        shown, clicked = impressions[:, [arm]], clicks[:, [arm]]
        share = shown / np.maximum(shown + impressions[:, others], 1)
        evidence = _log_evidence(clicked, clicked + clicks[:, others], share, _RATE_RATIOS)
        beaten = evidence >= needed
        leader[beaten.any(axis=1) & (beaten | ~rivals[:, others]).all(axis=1)] = arm
    return leader


def split_alarms(impressions: Floats, shares: Floats) -> NDArray[np.bool_]:
    """At each look, whether there is a sample ratio mismatch against the planned `shares`."""
    everyone = impressions.sum(axis=1, keepdims=True)
    evidence = _log_evidence(impressions, everyone, shares, _TRAFFIC_RATIOS)
    return _log_mean_exp(evidence) >= -math.log(FALSE_ALARMS)


def _log_evidence(hits: Floats, trials: Floats, chance: Floats, odds_ratios: Floats) -> Floats:
    """The cumulative log likelihood ratio against a hit having the probability `chance`.

    The alternative is an equal mixture in which the odds are multiplied by each of `odds_ratios`.
    """
    log_ratios = hits[..., None] * np.log(odds_ratios) - trials[..., None] * np.log1p(
        chance[..., None] * (odds_ratios - 1)
    )
    return _log_mean_exp(log_ratios.cumsum(axis=0))


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=-1)
    mean: Floats = top + np.log(np.exp(values - top[..., None]).mean(axis=-1))
    return mean
