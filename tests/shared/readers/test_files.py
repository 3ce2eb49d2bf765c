import gzip
import json

import pytest

from headsmith_shared.readers.entries import Found, Rejected
from headsmith_shared.readers.files import read_file
from tests.support.places import ARTICLE

STORY = "The café’s owner said “business is up” – by €5 a day, and the terrace will stay open.\n"
RUSSIAN = "Городской совет во вторник решил закрыть мост для автомобилей на два года.\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="file"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_file(str(tmp_path / name)))

    return read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(STORY, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")]
    + [(RUSSIAN, "cp1251"), ("Plain words. " * 9000 + STORY, "cp1252")],
    ids=lambda value: value[:9],
)
def test_text_reads_the_same_however_it_was_saved(read, text, encoding):
    saved = text.replace("\n", "\r\n").encode(encoding)
    for content in (saved, gzip.compress(saved)):
        assert [entry.article.body for entry in read(content)] == [text]


def test_json_lines_are_recognised_by_content_and_a_bad_line_costs_only_itself(read):
    lines = ['{"ID": 7, "Headline": "T", "Text": "Body", "standfirst": "L", "brand": null}', ""]
    lines += ["{oops", "[]", '{"title": "No story"}', '{"body": 5}', "[" * 99_999, '{"body": "B"}']
    first, *rejected, last = read("\n".join(lines))
    article = first.article
    assert (article.id, article.title, article.lead, article.body) == ("7", "T", "L", "Body")
    assert [(entry.place[-1], entry.cause[:17]) for entry in rejected] == [
        ("3", "not valid JSON: E"),
        ("4", "not a JSON object"),
        ("5", "no field named bo"),
        ("6", "its field 'body' "),
        ("7", "its JSON is neste"),
    ]
    assert last.article.body == "B"


def test_an_indented_json_array_reads_like_json_lines(read):
    entries = read(json.dumps([{"body": "One"}, {"body": "Two"}], indent=2))
    assert [entry.article.body for entry in entries] == ["One", "Two"]


def test_a_page_gives_its_story_without_the_site_or_the_headline(read):
    paragraphs = "".join(f"<p>{each}</p>" for each in ARTICLE.split("\n\n"))
    [entry] = read(
        "<!doctype html><html><head><title>Bridge to shut</title></head><body>"
        "<nav><a href='/'>Home</a> <a href='/sport'>Sport</a></nav>"
        f"<article><h1>Bridge to shut</h1>{paragraphs}</article>"
        "<footer>Cookies</footer></body></html>"
    )
    assert (entry.article.title, entry.article.body) == ("Bridge to shut", ARTICLE.strip())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "is empty"),
        (bytes(range(256)) * 4, "binary data"),
        (b"<html><body></body></html>", "no article text"),
        (gzip.compress(b"word " * 4_000_000), "over the limit of 16 MiB"),
        (gzip.compress(ARTICLE.encode())[:-40], "damaged or cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_with_no_article_says_why(read, content, cause):
    [entry] = read(content)
    assert cause in entry.cause


def test_an_oversized_line_is_skipped(read):
    entries = read(json.dumps({"body": "x" * 40_000_000}) + '\n{"body": "Next"}')
    assert [(type(each), each.place[-2:]) for each in entries] == [(Rejected, ":1"), (Found, ":2")]
