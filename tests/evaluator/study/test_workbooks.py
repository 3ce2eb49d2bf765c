import io
import zipfile
from collections import Counter
from dataclasses import replace

import openpyxl
import pytest

from headsmith_evaluator.study.blinder import Blinder
from headsmith_evaluator.study.returns import MarkConventions, read_return
from headsmith_evaluator.study.workbook import workbook_for
from headsmith_shared.text.article import Article
from tests.support.newsroom import articles, fill_in, through_libreoffice
from tests.support.places import ARTICLE

STORY = Article(
    brand="The Harbour Post",
    url="https://www.hpost.example/a",
    body="ASHBY, Kent (Harbour Post) - The mayor told HarbourPost.com and hpost.example that NATO "
    "may close a guard post, in a warning to iPhone users.\n\n"
    "The Court of Justice (ECJ) — it agreed.",
)


def real_positions(key):
    return [[row.origins[0].source for row in each.rows].index("real") for each in key.articles]


def test_the_seed_puts_the_real_headline_in_any_position(draw):
    positions = Counter(
        at for seed in range(25) for at in real_positions(draw(articles(12), seed=seed))
    )
    assert all(40 < positions[at] < 80 for at in range(5))
    assert draw(articles(12)) == draw(articles(12)) != draw(articles(12), seed=1)


@pytest.mark.parametrize(
    "written",
    [
        "U.S. Mayor’s “Warning” To NATO — A 5th iPhone",
        'EXCLUSIVE: US mayor\'s "warning" to NATO -- a 5th iPhone.',
        "US mayor's 'WARNING' to NATO - a 5th iPhone | Kent news",
        "UPDATE 2-US mayor's «warning» to NATO – a 5th iPhone - The Harbour Post",
        "Harbour Post exclusive: US mayor's 'warning' to NATO—a 5th iPhone (VIDEO)",
    ],
)
def test_formatting_habits_leave_no_trace(written):
    shown = Blinder(STORY, []).headline(written, title_case=True)
    assert shown == "US Mayor's 'Warning' to NATO – A 5th iPhone"


@pytest.mark.parametrize(
    "written",
    ["Apple unveils new iPad, Watch", "Update 5-year plan, mayor says", "The memos, explained"],
)
def test_words_that_only_look_like_labels_stay(written):
    assert Blinder(STORY, []).headline(f"{written} - NYTimes.com", title_case=False) == written


def test_an_article_loses_its_dateline_and_its_publisher_and_nothing_else():
    assert Blinder(STORY, ["Mayor"]).text == (
        "The mayor told [publisher] and [publisher] that NATO may close a guard post, in a warning "
        "to iPhone users.\n\nThe Court of Justice (ECJ) — it agreed."
    )


def test_one_brands_title_case_puts_all_headlines_in_it(draw):
    items = articles(2)
    assert "Ferry to run" in [row.shown for row in draw(items).rows.values()]
    items[0] = replace(items[0], title="Ashby Council To Close Bridge")
    shown = {row.shown for row in draw(items).rows.values()}
    assert {
        "Ferry to Run",
        "Ashby Council to Close Bridge",
        "Brent Council Closes Old Bridge",
    } < shown


def test_a_suggestion_that_equals_the_real_headline_is_shown_once(draw):
    key = draw(articles(1), ["Ashby council closes old bridge.", "Ferry to run"])
    sources = sorted(sorted(each.source for each in row.origins) for row in key.rows.values())
    assert sources == [["generated"], ["generated", "real"]]


def test_no_part_of_a_workbook_names_a_source_or_a_brand(key, workbook):
    with zipfile.ZipFile(workbook) as packed:
        everything = b"".join(map(packed.read, packed.namelist())).decode().lower()
    assert "ferry" in everything
    for secret in ("harbour", "courier", "generated", ">real", "a-0", "-0.12"):
        assert secret not in everything
    rows = openpyxl.load_workbook(workbook)["Ratings"].iter_rows(min_row=2)
    assert len({(row[2].font.b, row[2].font.sz, row[2].fill.fgColor.rgb) for row in rows}) == 1


def test_a_long_article_is_whole_and_in_short_cells(draw):
    key = draw([replace(articles()[0], body=ARTICLE * 30 + " " + "大" * 2000 + "\x0b.")])
    sheet = openpyxl.load_workbook(io.BytesIO(workbook_for(key, "synthetic-1")))["Ratings"]
    passages = [cell.value for cell in sheet["B"][1:]]
    assert "".join("".join(passages).split()) == "".join(key.articles[0].shown.split())
    assert max(map(len, passages)) < 1500
    assert all(sheet.row_dimensions[n].height > len(text) / 7 for n, text in enumerate(passages, 2))


def test_a_workbook_survives_libreoffice(key, workbook, tmp_path):
    fill_in(workbook, lambda n, _: [1, n % 2, 0, "hyvä, “ok”"])
    expected = read_return(workbook, key, MarkConventions())
    assert len(expected.ratings) == 20
    for folder, kind in (("csv", "csv"), ("xlsx", "xlsx")):
        saved = through_libreoffice(workbook, kind, tmp_path / folder)
        returned = read_return(saved, key, MarkConventions())
        assert (returned.rater, returned.problems) == ("synthetic-2", [])
        assert [each.marks for each in returned.ratings.values()] == [
            each.marks for each in expected.ratings.values()
        ]

    assert returned.ratings == expected.ratings
    sheet = openpyxl.load_workbook(saved)["Ratings"]
    headlines = {cell.value: cell.data_type for cell in sheet["C"][1:]}
    assert (headlines["=1+1"], headlines["-5C tonight"]) == ("s", "s")
    assert sheet["B2"].alignment.wrap_text
    # Without a window, LibreOffice saves no workbook's frozen rows, so look at the original's.
    assert openpyxl.load_workbook(workbook)["Ratings"].freeze_panes == "A2"
    assert any(
        "E21" in rule.sqref and rule.formula1 == '"1,0"'
        for rule in sheet.data_validations.dataValidation
    )
