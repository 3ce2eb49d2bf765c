from dataclasses import replace

import pytest

from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.external_predictions import read_predictions
from headsmith_evaluator.scoring.predictions import prediction_log
from headsmith_shared.errors import HeadsmithError
from tests.support.newsroom import articles

ITEMS = articles(2)


def read(tmp_path, name, content, encoding="utf-8", items=ITEMS):
    (tmp_path / name).write_text(content, encoding=encoding)
    return read_predictions(tmp_path / name, items, items)


@pytest.mark.parametrize(
    ("name", "content", "encoding"),
    [
        (
            "p.jsonl",
            '{"id":"a-1","headlines":["C"]}\n\n{"id":"a-0","headlines":["Ä","B"]}',
            "utf-8",
        ),
        (
            "p",
            '{"article_id":"a-0","suggestions":[{"id":"x","text":"Ä"},{"text":"B"}]}\n{"article_id":"a-1","suggestions":[{"text":"C"}]}',
            "utf-16",
        ),
        ("p.csv", "doc_id,title,generated_headline\na-1,real,C\na-0,real,\"['Ä', 'B']\"", "utf-8"),
        ("p.json", '[["Ä", "B"], "C"]', "utf-8-sig"),
        ("p.csv", "Our run\nID;Title;Prediction\na-0;real;Ä\na-1;real;C\na-0;real;B\n", "utf-8"),
        ("p.csv", "Headline 1,Headline 2\nÄ,B\nC\n", "utf-16"),
    ],
)
def test_usual_layouts(tmp_path, name, content, encoding):
    found = read(tmp_path, name, content, encoding).predictions
    assert [found[key_of(each)].texts for each in ITEMS] == [["Ä", "B"], ["C"]]


def test_a_headline_a_line_where_a_blank_line_is_no_suggestion(tmp_path):
    found = read(tmp_path, "p.txt", "\r\n=1+1\r\n").predictions
    assert [found[key_of(each)].texts for each in ITEMS] == [[], ["=1+1"]]


def test_an_article_without_a_prediction_is_a_failure_and_no_zero(tmp_path):
    system = read(tmp_path, "p.csv", "id,headline\na-1,C\nother,D\n")
    assert list(system.failures) == [key_of(ITEMS[0])]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("p.txt", "one\ntwo\nthree", "3 predictions for 2 articles"),
        ("p.txt", "", "has no predictions"),
        ("p.jsonl", '{"id":"a-0","headline":"A"}\n{broken', "p.jsonl:2: not valid JSON"),
        ("p.jsonl", '{"id":"a-0","headline":"A"}\n{"headline":"B"}', "p.jsonl:2: has no id"),
        ("p.jsonl", '{"id":"a-0","headline":5}', "p.jsonl:1: a headline is text"),
        ("p.csv", "id,headline\na-0,Look, a comma", "p.csv:2: has more cells"),
        ("p.csv", 'id,headline\na-0,"Open\na-1,B', "p.csv:2: has a headline of several lines"),
        ("p.csv", "id,headline\n0,A", "none of the articles; 1 ids are no article's, such as '0'"),
        ("p.csv", "id,words\na-0,A", "needs a suggestion"),
    ],
)
def test_what_cannot_be_matched_is_refused(tmp_path, name, content, cause):
    with pytest.raises(HeadsmithError, match=cause):
        read(tmp_path, name, content)


def test_scoring_the_published_headlines_is_pointed_out(tmp_path):
    notes = read(tmp_path, "p.csv", f"id,title,mine\na-0,{ITEMS[0].title},Ours").notes
    assert ("read 'title'" in notes[0], "published headlines themselves" in notes[1]) == (
        True,
        True,
    )


def test_an_id_that_two_articles_share_is_refused(tmp_path):
    with pytest.raises(HeadsmithError, match="2 articles have the id"):
        read(tmp_path, "p.csv", "id,headline\n1,A", items=[replace(a, id="1") for a in ITEMS])


def test_the_log_drops_a_torn_line_and_has_one_writer(tmp_path):
    path, whole = tmp_path / "log.jsonl", b'{"article_key": "k", "suggestions": []}\n'
    path.write_bytes(whole + b'{"article_key": "tor')
    with prediction_log(path) as (saved, _):
        assert (list(saved), path.read_bytes()) == (["k"], whole)
        with pytest.raises(HeadsmithError, match="another run"), prediction_log(path):
            pass
