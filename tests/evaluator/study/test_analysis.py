import io

import numpy as np
import openpyxl
import pytest
from statsmodels.stats.inter_rater import fleiss_kappa

from headsmith_evaluator.reports.page import write_report
from headsmith_evaluator.study.analysis import Analysis
from headsmith_evaluator.study.files import Rating, Ratings
from headsmith_evaluator.study.report import results_workbook, study_report
from tests.support.newsroom import articles

# How many criteria each of three synthetic raters finds a headline to meet. A real one meets all.
LEVELS = {
    "=1+1": (3, 3, 2),
    "-5C tonight": (2, 1, 2),
    "Ferry to run": (1, 1, 0),
    "Cables rust": (0, 0, 1),
}


def synthetic(key, raters=3):
    def rating(row, rater):
        level = LEVELS.get(row.shown, (3, 3, 3))[rater]
        return Rating(language=int(level > 0), usable=int(level > 1), good=int(level > 2))

    names = list(key.raters)[:raters]
    return Ratings(
        raters={
            name: {row.id: rating(row, at) for row in key.rows.values()}
            for at, name in enumerate(names)
        }
    )


def values(by_criterion):
    return [each.value for each in by_criterion.values()]


def test_every_table_against_figures_worked_out_by_hand(key):
    real, generated = Analysis(key, synthetic(key)).findings.values()
    assert values(generated.majority) == [0.75, 0.5, 0.25]
    assert values(generated.given_previous) == pytest.approx([0.75, 2 / 3, 0.5])
    assert values(generated.any_in_set) == values(real.majority) == [1, 1, 1]
    assert values(generated.raters["synthetic-3"]) == [0.75, 0.5, 0]
    assert {name: values(each) for name, each in generated.brands.items()} == dict.fromkeys(
        ["Harbour Post", "Valley Courier"], values(generated.majority)
    )
    assert generated.kappa["usable"].value == pytest.approx(
        fleiss_kappa([[3, 0], [2, 1], [0, 3], [0, 3]])
    )
    assert generated.correlations["score"]["good"].value == pytest.approx(
        np.corrcoef([-1, -2, -3, -4], [1, 0, 0, 0])[0, 1]
    )
    assert real.majority["good"].low < 0.6


def test_what_is_undefined_says_so_everywhere(key, tmp_path):
    analysis = Analysis(key, synthetic(key))
    kappa = analysis.as_json()["real"]["kappa"]["good"]
    assert (kappa["value"], kappa["undefined"]) == (None, "every rating is the same")
    page = write_report(tmp_path, study_report(analysis), analysis.as_json()).read_text()
    assert "Undefined: every rating is the same." in page


def test_a_skipped_row_leaves_the_votes_but_not_the_other_raters_rates(key):
    ratings = synthetic(key)
    for row in key.rows.values():
        if row.shown == "Cables rust":
            del ratings.raters["synthetic-1"][row.id]
    generated = Analysis(key, ratings).findings["generated"]
    assert (generated.rated_by_all, generated.majority["language"].value) == (12, 1)
    assert generated.raters["synthetic-2"]["language"].value == 0.75


def test_two_raters_can_tie_and_one_cannot_agree(key):
    two = Analysis(key, synthetic(key, raters=2))
    assert (two.findings["generated"].ties, two.awaited) == (4, ["synthetic-3"])
    assert two.findings["generated"].majority["usable"].value == pytest.approx(1 / 3)
    assert values(Analysis(key, synthetic(key, 1)).findings["generated"].kappa) == [None] * 3


def test_in_a_sheet_headlines_are_text_and_figures_are_numbers(key):
    content = results_workbook(Analysis(key, synthetic(key)))
    rows = openpyxl.load_workbook(io.BytesIO(content))["Results"].iter_rows(min_row=2)
    cells = {row[4].value: (row[4].data_type, row[5].value, row[5].data_type) for row in rows}
    assert (cells["=1+1"], cells["-5C tonight"]) == (("s", -0.12, "n"), ("s", -0.24, "n"))


def test_two_systems_are_compared_on_the_same_articles_and_raters(draw):
    old, new = ("Ferry to run", "-5C tonight"), ("=1+1", "Ferry to run")
    key = draw(articles(4), old, versus=new)
    assert len(key.rows) == 4 * 4  # What both wrote is rated once.
    analysis = Analysis(key, synthetic(key))
    assert values(analysis.difference["first"]) == pytest.approx([1 / 3, 1, 2 / 3])
    assert values(analysis.difference["all"]) == pytest.approx([0, 1 / 6, 1 / 3])
    assert "rated higher on Language, Usable and Good" in study_report(analysis).summary[-1]
    assert analysis.as_json()["difference"]["first"]["usable"]["value"] == 1
