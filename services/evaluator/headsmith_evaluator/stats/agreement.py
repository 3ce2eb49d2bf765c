"""How far raters agree with each other, and their verdicts with a model's scores."""

import numpy as np

from headsmith_evaluator.stats.bootstrap import bootstrap, sum_by
from headsmith_evaluator.stats.estimate import Estimate, Floats


def fleiss_kappa(counts: Floats, articles: Floats) -> Estimate:
    """Fleiss' kappa (1971), with a bootstrap interval that resamples whole articles.

    `counts` is [items, categories], and holds how many raters chose each category. Every item must
    have the same number of raters. `articles` holds each item's article number.
    """
    if not len(counts):
        return Estimate(undefined="nothing was rated by every rater")
    if (raters := counts[0].sum()) < 2:
        return Estimate(undefined="agreement needs two raters or more")
    agreeing = (counts * (counts - 1)).sum(1) / (raters * (raters - 1))

    def kappa(totals: Floats) -> Floats:
        items, agreed, chosen = np.hsplit(totals, [1, 2])
        by_chance = ((chosen / (items * raters)) ** 2).sum(1, keepdims=True)
        value: Floats = (agreed / items - by_chance) / (1 - by_chance)
        return value

    rows = np.column_stack([np.ones(len(counts)), agreeing, counts])
    return bootstrap(sum_by(articles, rows), kappa, "every rating is the same")[0]


def correlation(x: Floats, y: Floats, articles: Floats) -> Estimate:
    """Pearson's r over the rows that have both values, with a bootstrap interval by article."""
    known = ~np.isnan(x + y)
    if known.sum() < 3:
        return Estimate(undefined="fewer than three headlines have both a verdict and that score")
    x, y = x[known] - x[known].mean(), y[known] - y[known].mean()

    def pearson(totals: Floats) -> Floats:
        _, x, y, xx, yy, xy = np.hsplit(totals / totals[:, :1], 6)
        variances = np.stack([xx - x * x, yy - y * y])
        varies = variances.min(0) > 1e-12
        return np.where(varies, (xy - x * y) / np.sqrt(variances.prod(0)), np.nan)

    rows = np.column_stack([np.ones(len(x)), x, y, x * x, y * y, x * y])
    return bootstrap(
        sum_by(articles[known], rows), pearson, "the verdict or the score never varies"
    )[0]
