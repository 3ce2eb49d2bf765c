"""What choosing each arm is expected to lose against the truly best one."""

from functools import lru_cache

import numpy as np

from headsmith_evaluator.stats.estimate import Floats
from headsmith_evaluator.stats.lifts import Heterogeneity, log_rates, usual_variance

# Some tests' arms are nearly alike, and a few differ greatly. These are the multiples of the usual
# spread, and how often each holds, in the earlier half of the Upworthy Research Archive.
_SPREADS, _SHARES = np.array([0.33, 1.17, 3]), np.array([0.39, 0.595, 0.015])
_DRAWS = 512


def expected_losses(impressions: Floats, clicks: Floats, all_tests: Heterogeneity) -> Floats:
    """For each arm, as a share of the best arm's clicks. One with no impressions has the prior."""
    between = usual_variance(all_tests) * _SPREADS[:, None] ** 2
    # [spreads, arms]: the posterior of each log rate, less the test's own.
    means, variances = np.zeros((len(_SPREADS), len(clicks))), between.repeat(len(clicks), axis=1)
    log_shares = np.log(_SHARES)
    if (shown := impressions > 0).any():
        rates, noise = log_rates(impressions[shown], clicks[shown])
        weights = 1 / (between + noise)
        gaps = rates - (weights @ rates / weights.sum(axis=1))[:, None]
        means[:, shown], variances[:, shown] = between * weights * gaps, between * weights * noise
        fit = (np.log(weights) - weights * gaps**2).sum(axis=1) - np.log(weights.sum(axis=1))
        log_shares = log_shares + fit / 2
    # [spreads, arms, draws]
    drawn = means[..., None] + np.sqrt(variances)[..., None] * _normal_draws(len(clicks))
    losses = -np.expm1(drawn - drawn.max(axis=1, keepdims=True)).mean(axis=2)
    return np.abs(np.average(losses, axis=0, weights=np.exp(log_shares - log_shares.max())))


@lru_cache(16)
def _normal_draws(arms: int) -> Floats:
    """[arms, draws]. They never change, so neither does a report."""
    half = np.random.default_rng(0).standard_normal((arms, _DRAWS // 2))
    return np.asarray(np.hstack([half, -half]) / np.sqrt((half**2).mean(axis=1, keepdims=True)))
