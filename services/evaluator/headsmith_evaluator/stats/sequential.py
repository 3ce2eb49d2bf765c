"""Sequential tests, which stay valid when checked after every period.

Each is a mixture of likelihood ratios, which under the null hypothesis is a supermartingale with a
mean of at most 1. By Ville's inequality, the chance that it ever reaches 1/α is at most α (Robbins,
1970). Each period is judged against its own traffic, so that rates may drift and shares may change.

Counts are [looks, arms]. Log likelihood ratios add an axis for the mixture's alternatives, and are
summed over the looks so far.
"""

import math

import numpy as np
from numpy.typing import NDArray

from headsmith_evaluator.stats.estimate import Floats

FALSE_WINNERS = 0.05
FALSE_ALARMS = 0.01
MAX_ARMS = 200  # A test with more arms gets no verdict, since the cost grows with their square.

RATE_RATIOS = np.array([1.03, 1.07, 1.15, 1.3, 1.5, 2, 3])
_MORE_TRAFFIC = np.array([1.01, 1.025, 1.05, 1.08, 1.12, 1.2, 1.5, 4])
TRAFFIC_RATIOS = np.concatenate([_MORE_TRAFFIC, 1 / _MORE_TRAFFIC])


def rate_log_ratios(shown: Floats, hits: Floats, rival_shown: Floats, rival_hits: Floats) -> Floats:
    """The log likelihood ratios for an arm having a higher rate than its rival.

    If two arms are equally good, a period's clicks are divided between them as its impressions are.
    The clicks are then hypergeometric, for which the binomial likelihood ratio is conservative
    (Hoeffding, 1963, theorem 4).
    """
    share = shown / np.maximum(shown + rival_shown, 1)
    return _log_ratios(hits, hits + rival_hits, share, RATE_RATIOS)


def beats(log_ratios: Floats, arms: Floats | int, design_effects: Floats) -> NDArray[np.bool_]:
    """Whether the evidence is enough at each look, in a test of this many arms.

    A false winner must have beaten the best arm, so the Bonferroni divisor is the number of arms.
    """
    needed = np.log(np.maximum(arms, 1) / FALSE_WINNERS)
    return np.asarray(_log_mean_exp(log_ratios / design_effects[:, None, None]) >= needed)


def split_log_ratios(traffic: Floats, shares: Floats) -> Floats:
    """The log likelihood ratios for each arm's traffic departing from its planned share."""
    return _log_ratios(traffic, traffic.sum(axis=-1, keepdims=True), shares, TRAFFIC_RATIOS)


def alarms(log_ratios: Floats) -> NDArray[np.bool_]:
    """Whether there is a sample ratio mismatch at each look."""
    return np.asarray(_log_mean_exp(_log_mean_exp(log_ratios)) >= -math.log(FALSE_ALARMS))


def hits_needed(log_ratio: float, share: float, arms: int) -> float:
    """About how many clicks two arms need together for the better one to win.

    Each click adds its Kullback-Leibler divergence, and a mixture costs the log of its size.
    """
    threshold = math.log(arms / FALSE_WINNERS * len(RATE_RATIOS))
    return threshold / (share * (1 - share) * log_ratio**2 / 2)


def _log_ratios(hits: Floats, trials: Floats, chance: Floats, odds_ratios: Floats) -> Floats:
    """Against a hit having the probability `chance`, for its odds being each ratio times that."""
    log_ratios = hits[..., None] * np.log(odds_ratios) - trials[..., None] * np.log1p(
        chance[..., None] * (odds_ratios - 1)
    )
    return np.asarray(log_ratios.cumsum(axis=0))


def _log_mean_exp(values: Floats) -> Floats:
    top = values.max(axis=-1)
    mean: Floats = top + np.log(np.exp(values - top[..., None]).mean(axis=-1))
    return mean
