"""Bootstrap intervals and permutation tests that resample whole articles.

A statistic is a function of sums over articles, so a resample is one weighted sum, and headlines of
the same article stay together. The seed is fixed: the same data always gives the same report.
"""

from collections.abc import Callable

import numpy as np

from headsmith_evaluator.stats.estimate import Estimate, Floats

RESAMPLES = 2000
_SIGN_FLIPS = 10_000
_BATCH = 100


def bootstrap(
    sums: Floats, statistics: Callable[[Floats], Floats], undefined: str
) -> list[Estimate]:
    """Percentile bootstrap intervals for statistics of `sums`, which is [articles, k].

    `statistics` maps totals [resamples, k] to values [resamples, statistics], NaN where undefined.
    `undefined` is the reason to report for such a value.
    """
    random, articles = np.random.default_rng(0), len(sums)
    with np.errstate(divide="ignore", invalid="ignore"):
        [values] = statistics(sums.sum(0, keepdims=True))
        if articles < 2:
            return [_estimate(value, np.empty(0), undefined) for value in values]
        chances = np.full(articles, 1 / articles)
        batches = (
            random.multinomial(articles, chances, _BATCH) for _ in range(RESAMPLES // _BATCH)
        )
        resampled = statistics(np.concatenate([weights @ sums for weights in batches]))
    return [_estimate(*each, undefined) for each in zip(values, resampled.T, strict=True)]


def _estimate(value: float, resampled: Floats, undefined: str) -> Estimate:
    if not np.isfinite(value):
        return Estimate(undefined=undefined)
    defined = resampled[np.isfinite(resampled)]
    if len(defined) < 0.8 * RESAMPLES:
        return Estimate(float(value), undefined="too little data")
    low, high = np.percentile(defined, [2.5, 97.5])
    return Estimate(float(value), float(low), float(high))


def means(values: Floats, undefined: str) -> list[Estimate]:
    """The mean and interval of each column of [articles, columns], ignoring NaNs."""
    sums = np.hstack([np.nan_to_num(values), ~np.isnan(values)])
    return bootstrap(sums, lambda totals: np.divide(*np.hsplit(totals, 2)), undefined)


def paired_p_values(differences: Floats) -> list[float | None]:
    """The two-sided p-value of each column of [articles, columns], by a paired permutation test.

    It is how often flipping the signs of the differences at random gives as large a sum.
    """
    random, known = np.random.default_rng(0), np.nan_to_num(differences)
    observed = np.abs(known.sum(0)) - 1e-9  # An equal gap counts, whatever the rounding.
    as_large = sum(
        (np.abs(random.choice([-1.0, 1.0], (_BATCH, len(known))) @ known) >= observed).sum(0)
        for _ in range(_SIGN_FLIPS // _BATCH)
    )
    pairs = (~np.isnan(differences)).sum(0)
    p_values = (np.asarray(as_large) + 1) / (_SIGN_FLIPS + 1)
    return [float(p) if count > 1 else None for p, count in zip(p_values, pairs, strict=True)]


def sum_by(articles: Floats, rows: Floats) -> Floats:
    """Sum the headlines' rows by article, to give one row for each article."""
    distinct, position = np.unique(articles, return_inverse=True)
    sums = np.zeros((len(distinct), rows.shape[1]))
    np.add.at(sums, position, rows)
    return sums
