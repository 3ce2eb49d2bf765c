import csv

import numpy as np
import pytest
import scipy.stats
from statsmodels.stats import inter_rater, proportion

from headsmith_evaluator.stats.agreement import correlation, fleiss_kappa
from headsmith_evaluator.stats.bootstrap import means, paired_p_values
from headsmith_evaluator.stats.rates import clustered_rate, wilson
from tests.support.places import real_data


def one_article_each(rows):
    return np.arange(len(rows), dtype=float)


def test_kappa_of_fleiss_own_table():
    with real_data("ratings/fleiss1971-diagnoses.csv").open() as file:
        rows = [row[1:] for row in list(csv.reader(file))[1:]]
    names = sorted({name for row in rows for name in row})
    kappa = fleiss_kappa(
        np.array([[row.count(n) for n in names] for row in rows], float), one_article_each(rows)
    )
    assert round(kappa.value, 3) == 0.430
    assert 0.25 < kappa.low < kappa.value < kappa.high < 0.6


@pytest.mark.parametrize("seed", range(20))
def test_kappa_matches_statsmodels(seed):
    random = np.random.default_rng(seed)
    chances = random.dirichlet(np.ones(random.integers(2, 6)), random.integers(5, 60))
    table = random.multinomial(random.integers(2, 8), chances).astype(float)
    assert fleiss_kappa(table, one_article_each(table)).value == pytest.approx(
        inter_rater.fleiss_kappa(table)
    )


@pytest.mark.parametrize(
    ("table", "reason"),
    [([[3, 0]] * 4, "the same"), ([[1, 0], [0, 1]], "two raters"), ([], "nothing")],
)
def test_an_undefined_kappa_says_why(table, reason):
    kappa = fleiss_kappa(np.array(table, float), one_article_each(table))
    assert (kappa.value, kappa.text()) == (None, "undefined")
    assert reason in kappa.undefined


def test_correlation_matches_scipy_and_is_undefined_without_variation():
    random = np.random.default_rng(0)
    x = random.normal(-9, 2, 200)
    y = (x + random.normal(0, 3, 200) > -9).astype(float)
    ours, theirs = correlation(x, y, one_article_each(x)), scipy.stats.pearsonr(x, y)
    assert ours.value == pytest.approx(theirs.statistic)
    assert (ours.low, ours.high) == pytest.approx(theirs.confidence_interval(), abs=0.03)
    assert correlation(x, np.ones(200), one_article_each(x)).value is None
    assert correlation(np.full(200, 0.1), y, one_article_each(x)).value is None
    assert correlation(x * np.nan, y, one_article_each(x)).value is None


def test_intervals_of_means_match_scipy_and_skip_what_is_missing():
    values = np.random.default_rng(0).exponential(10, 300)
    whole, half, none = means(
        np.column_stack([values, [*values[:150], *[np.nan] * 150], values * np.nan]), "none"
    )
    theirs = scipy.stats.bootstrap(
        [values], np.mean, method="percentile", rng=1
    ).confidence_interval
    assert (whole.low, whole.high) == pytest.approx(theirs, abs=0.1)
    assert half.value == pytest.approx(values[:150].mean())
    assert (none.value, none.undefined) == (None, "none")
    assert means(np.array([[5.0]]), "")[0].text() == "5.0"


def test_the_paired_test_matches_the_exact_one_and_keeps_its_level():
    random = np.random.default_rng(0)
    gaps = random.normal(0.5, 1, 12)
    exact = scipy.stats.permutation_test([gaps], np.mean, permutation_type="samples").pvalue
    assert paired_p_values(gaps[:, None]) == [pytest.approx(exact, abs=0.01)]
    assert 0.02 < np.mean(np.array(paired_p_values(random.normal(size=(40, 400)))) < 0.05) < 0.08
    assert paired_p_values(np.array([[0, np.nan], [0, 1.0]])) == [1, None]


@pytest.mark.parametrize("yes", [0, 7, 20])
def test_wilson_matches_statsmodels(yes):
    ours = wilson(yes / 20, 20)
    assert (ours.low, ours.high) == pytest.approx(
        proportion.proportion_confint(yes, 20, method="wilson"), abs=1e-6
    )


def test_answers_that_repeat_within_an_article_add_no_certainty():
    answers = np.array([1.0] * 10 + [0.0] * 30)
    repeated = clustered_rate(answers.repeat(4), one_article_each(answers).repeat(4), "")
    assert repeated == clustered_rate(answers, one_article_each(answers), "")
    independent = clustered_rate(answers.repeat(4), one_article_each(answers.repeat(4)), "")
    assert repeated.high - repeated.low > 1.8 * (independent.high - independent.low)
