import csv
import random

import openpyxl
import pytest

from headsmith_evaluator.study.returns import MarkConventions, merge_ratings, read_return
from headsmith_shared.errors import HeadsmithError
from tests.support.newsroom import articles, fill_in


def read(workbook, key, typed, **conventions):
    fill_in(workbook, lambda n, _: typed[n] if n < len(typed) else [None] * 3)
    returned = read_return(workbook, key, MarkConventions(**conventions))
    marks = [returned.ratings[row].marks if row in returned.ratings else None for row in key.rows]
    return marks[: len(typed)], {
        location.partition("xlsx:")[2]: cause for location, cause in returned.problems
    }


def test_what_is_clear_is_read_and_the_rest_is_named_by_its_cell(workbook, key):
    typed_and_meant = [
        (["x", " Yes ", "NO"], [1, 1, 0]),
        ([True, 1.0, "0"], [1, 1, 0]),
        ([None, None, 1], [1, 1, 1]),
        ([0, None, None], [0, 0, 0]),
        ([1, None, None], [1, None, None]),
        ([None, None, None], None),
        ([1, 0, 1], [1, None, None]),
        ([1, "maybe", 0], [1, None, 0]),
        ([1, 1, 2], [1, 1, None]),
    ]
    marks, problems = read(workbook, key, [typed for typed, _ in typed_and_meant])
    assert marks == [meant for _, meant in typed_and_meant]
    assert problems == {
        "Ratings!F8": "Good is 1 but Usable is 0, so neither counts",
        "Ratings!E9": "'maybe' is not clearly 1 or 0",
        "Ratings!F10": "'2' is not clearly 1 or 0",
    }


def test_an_x_that_could_be_a_cross_is_not_guessed(workbook, key):
    marks, problems = read(workbook, key, [["✓", "✓", "x"]])
    assert (marks, "--x-means" in problems["Ratings!F2"]) == ([[1, 1, None]], True)
    assert read(workbook, key, [["✓", "✓", "x"]], x_means=0) == ([[1, 1, 0]], {})
    marks, _ = read(workbook, key, [[1, "x", "x"], ["x", "x", "x"], [1, 1, 0]])
    assert marks == [[1, None, None], None, [1, 1, 0]]


def test_a_rater_who_only_ticks_needs_blank_is_no(workbook, key):
    typed = [["x", None, None], [None] * 3]
    marks, problems = read(workbook, key, typed)
    assert (marks, "--blank-is-no" in problems["Ratings"]) == ([[1, None, None], None], True)
    assert read(workbook, key, typed, blank_is_no=True) == ([[1, 0, 0], [0, 0, 0]], {})


@pytest.mark.parametrize(
    ("delimiter", "encoding"), [(";", "cp1252"), ("\t", "utf-16"), (",", "utf-8-sig")]
)
def test_sorted_rearranged_and_saved_as_text(workbook, key, tmp_path, delimiter, encoding):
    fill_in(workbook, lambda n, _: [1, n % 2, 0, f'née; {n},\n"so"'])
    header, *rows = openpyxl.load_workbook(workbook)["Ratings"].values
    random.Random(0).shuffle(rows)
    with (tmp_path / "x.csv").open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows(
            [["My marks"], ["Good example?", *header[::-1]], *(["", *row[::-1]] for row in rows)]
        )
    returned = read_return(tmp_path / "x.csv", key, MarkConventions())
    assert (returned.ratings, returned.problems) == (
        read_return(workbook, key, MarkConventions()).ratings,
        [],
    )


def test_rows_that_lost_their_ids_or_their_headlines_or_are_doubled(workbook, key):
    fill_in(workbook, lambda *_: [1, 1, 0])
    book = openpyxl.load_workbook(workbook)
    sheet = book["Ratings"]
    sheet["A2"], sheet["A3"], sheet["A4"] = sheet["A3"].value, sheet["A2"].value, None
    sheet["C5"] = "The rater's own improvement"
    sheet.append([sheet["A6"].value, None, None, 0, 0, 0])
    book.save(workbook)
    returned = read_return(workbook, key, MarkConventions())
    assert [location.rpartition("!")[2] for location, _ in returned.problems] == [
        "A2",
        "A3",
        "A4",
        "A22",
    ]
    assert sum(each.marks == [1, 1, 0] for each in returned.ratings.values()) == 16


def test_files_that_are_not_this_studys(workbook, key, draw, tmp_path):
    with pytest.raises(HeadsmithError, match="no id in its Row column is from this study"):
        read_return(workbook, draw(articles(4), seed=1), MarkConventions())
    for content, cause in ((workbook.read_bytes()[:900], "damaged"), (b"a,b\n", "has no sheet")):
        (tmp_path / "bad").write_bytes(content)
        with pytest.raises(HeadsmithError, match=cause):
            read_return(tmp_path / "bad", key, MarkConventions())


def test_a_second_file_adds_marks_but_changes_none_unasked(workbook, key):
    def returned(typed):
        fill_in(workbook, lambda n, _: typed.get(n, [None] * 3))
        return read_return(workbook, key, MarkConventions())

    first = returned({0: [1, 1, 0]}).ratings
    assert len(merge_ratings(first, returned({1: [0, 0, 0]}))) == 2
    with pytest.raises(HeadsmithError, match="would change 1 ratings"):
        merge_ratings(first, returned({0: [1, 0, 0]}))
