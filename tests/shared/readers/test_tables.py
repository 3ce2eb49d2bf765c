import csv
import gzip
import io
from datetime import date, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from headsmith_shared.readers.dates import parse_date

ROWS = [
    ["ID", "Headline ", "Body_Text", "Published At"],
    [1, "Café; shut", 'It shut, he said.\n\n"Rents" rose.', date(2024, 3, 2)],
    [2, 2024, "Fares fall\tin May.", None],
]
EXPECTED = [
    ("1", "Café; shut", 'It shut, he said.\n\n"Rents" rose.', "2024-03-02"),
    ("2", "2024", "Fares fall in May.", "None"),
]
MESSY = [['Export of "March'], [], ROWS[0], ROWS[1], [None] * 4, ROWS[0], ROWS[2]]


def summaries(entries):
    articles = [entry.article for entry in entries if getattr(entry, "is_fault", True)]
    return [(each.id, each.title, each.body, str(each.date)[:10]) for each in articles]


@pytest.mark.parametrize("rows", [ROWS, MESSY], ids=["clean", "messy"])
@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_delimited_text(read, rows, delimiter, encoding):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    assert summaries(read(text.getvalue().encode(encoding))) == EXPECTED


def test_every_sheet_of_a_workbook_that_has_articles(read):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    workbook.active.append(["Read me first"])
    for rows in (MESSY, ROWS):
        sheet = workbook.create_sheet()
        for row in rows:
            sheet.append(row)
    workbook.save(content)
    assert summaries(entries := read(content.getvalue())) == EXPECTED * 2
    assert entries[1].place.endswith(":Sheet1!4")


def test_parquet(read):
    columns = {name: values for name, *values in zip(*ROWS, strict=True)}
    content = io.BytesIO()
    pq.write_table(pa.table(columns | {"Headline ": ["Café; shut", "2024"]}), content)
    for saved in (content.getvalue(), gzip.compress(content.getvalue())):
        assert summaries(read(saved)) == EXPECTED


def test_unusual_columns_are_listed_and_can_be_named(read, outline):
    text = "otsikko;teksti;content\nSilta;Silta suljetaan.;news\n"
    assert "only: otsikko, teksti, muu" in outline(text.replace("content", "muu"), "a.csv")[0]
    [entry] = read(text, columns={"title": "Otsikko", "body": "teksti"})
    assert (entry.article.title, entry.article.body) == ("Silta", "Silta suljetaan.")


def test_a_broken_row_does_not_affect_the_rest(outline):
    text = (
        'id,title,body\n1,A,"Never closed\n\nstill open\n2,B,"Two"\n3,C,Oh, a comma\n4\n5,E,Five\n'
    )
    assert outline(text) == [
        "2: has a stray or missing quote",
        "Two",
        "6: has 4 columns, where the header has 3",
        "7: has 1 columns, where the header has 3",
        "Five",
    ]


@pytest.mark.parametrize("delimiter", ",;|")
def test_a_quote_that_a_later_row_closes_does_not_join_the_rows(outline, delimiter):
    text = 'id,title,body\n1,A,"Never closed\n2,B,Two\n\n3,C,A pipe of 12"\n4,D,Four\n'
    assert outline(text.replace(",", delimiter)) == [
        "2: has a stray or missing quote that joins lines 2 to 5, which look like separate rows",
        "Four",
    ]


@pytest.mark.parametrize("paragraph", ["It is shut, he said.", "It has 1,200 rivets.", "No comma."])
def test_a_paragraph_with_as_many_commas_as_a_row_is_no_row(outline, paragraph):
    body = f"One.\n{paragraph}"
    assert outline(f'title,body\nA,"{body}"\n') == [body]
    assert outline(f'body,title\n"{body}",A\n') == [body]


def test_a_stray_comma_is_not_forgiven_for_an_empty_last_cell(outline):
    assert outline("title,body,url\nA,One,\nOh, a comma,Two,\nC,Three,u\n") == [
        "One",
        "3: has 4 columns, where the header has 3",
        "Three",
    ]


def test_quotes_are_text_in_a_tsv_that_does_no_quoting(outline):
    assert outline('title\tbody\nA\t"No," he said.\nB\t"Open\nC\tThree"\n') == [
        '"No," he said.',
        '"Open',
        'Three"',
    ]


@pytest.mark.parametrize(
    ("value", "order"),
    [
        ("2024-03-01T23:30:00-02:00", None),
        ("20240302T100000Z", None),
        ("Sat, 02 Mar 2024 10:00:00 EST", None),
        ("Seg, 02 Mar 2024 10:00:00 -0300", None),
        ("Sat Mar 02 10:00:00 +0000 2024", None),
        ("20240302100000", None),
        ("March 2, 2024 3:04 PM", None),
        ("2. maaliskuuta 2024", None),
        ("2 марта 2024", None),
        ("2.3.2024 10:00", None),
        ("10:30 2.3.2024", None),
        ("Saturday, 02/03/2024", "dmy"),
        ("2024/03/02", "dmy"),
        ("02/03/24", "dmy"),
        ("3/2/2024", "mdy"),
        (1709373600, None),
        (45353, None),
        (datetime(2024, 3, 2, 10), None),
    ],
)
def test_dates(value, order):
    assert parse_date(value, order).date() == date(2024, 3, 2)


@pytest.mark.parametrize(
    ("value", "why"),
    [
        ("02/03/2024", "--date-order"),
        ("24-03-05", "year first"),
        ("9024030112", "future"),
        ("March", "lacks"),
        ("soon", "not a date"),
    ],
)
def test_a_doubtful_date_is_left_out_with_a_warning(read, value, why):
    [entry] = read(f"body,date\nStory,{value}\n")
    assert (entry.article.body, entry.article.date) == ("Story", None)
    assert value in entry.warning
    assert why in entry.warning
