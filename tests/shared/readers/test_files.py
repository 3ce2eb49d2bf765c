"""Encodings, packing, folders and limits."""

import gzip
import json
import tracemalloc
import zipfile

import pytest

from headsmith_shared.readers.files import list_files
from tests.support.archives import story, zipped
from tests.support.places import ARTICLE

STORY = "The café’s owner said “business is up” – by €5 a day, and the terrace will stay open."
RUSSIAN = "Городской совет во вторник решил закрыть мост для автомобилей на два года."


@pytest.mark.parametrize(
    ("text", "encoding"),
    [(STORY, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252")]
    + [(RUSSIAN, "cp1251"), ("Plain words. " * 9000 + STORY, "cp1252")],
    ids=lambda value: value[:9],
)
def test_text_reads_the_same_however_it_was_saved(outline, text, encoding):
    saved = f"{text}\r\n\r\nMore.".encode(encoding)
    for content in (saved, gzip.compress(saved), zipped({"a": saved})):
        assert outline(content) == [f"{text}\n\nMore."]


def test_utf8_may_begin_late_or_have_stray_bytes_in_it(outline):
    late = "Plain words. " * 9000 + STORY
    assert outline(late) == [late]
    assert outline(STORY.encode() + " Café.".encode("cp1252")) == [f"{STORY} Café."]


@pytest.mark.parametrize("really", ["iso8859-2", "utf-8"])
def test_a_declared_encoding_counts_unless_the_bytes_are_utf8(outline, really):
    feed = '<?xml version="1.0" encoding="ISO-8859-2"?><rss><item><description>Łódź</description></item>'
    assert outline(feed.encode(really)) == ["Łódź"]


def test_a_zip_gives_its_members_and_a_bad_one_does_not_affect_the_rest(read):
    members = {
        "b/inner.zip": zipped({"c.jsonl.gz": gzip.compress(b'{"body": "Deep"}')}),
        "a.txt": "First.",
        "a.txt.gz": gzip.compress(ARTICLE.encode())[:-40],
        "__MACOSX/._a.txt": b"\0\5\26\7",
        "photo.JPG": b"\xff\xd8",
    }
    first, damaged, deep, photo = read(zipped(members))
    assert (first.article.body, deep.article.body) == ("First.", "Deep")
    assert deep.place.endswith("file/b/inner.zip/c.jsonl.gz")
    assert ("cut short" in damaged.cause, damaged.is_fault, photo.is_fault) == (True, True, False)


@pytest.mark.parametrize("layout", ["json lines", "json", "csv", "xml"])
def test_a_cut_gzip_gives_the_whole_records_before_the_cut(outline, layout):
    bodies = [story(n, 30) for n in range(300)]
    *found, fault = outline(gzip.compress(LAYOUTS[layout](bodies).encode())[:-200])
    assert len(found) > 290
    assert found == bodies[: len(found)]
    assert "cut short" in fault


def test_an_encoding_that_shows_only_late_is_warned_of_and_can_be_named(read):
    content = ("id,body\n" + "1,Plain words\n" * 6000 + f"2,{RUSSIAN}").encode("cp1251")
    assert "--encoding" in read(content)[-1].warning
    assert read(content, encoding="cp1251")[-1].article.body == RUSSIAN


def test_a_folder_is_walked_in_order_once_and_without_hidden_files(tmp_path):
    for name in ("b.txt", "a/z.txt", ".git/config", "~$book.xlsx"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("Text.")
    (tmp_path / "a/loop").symlink_to(tmp_path)
    (tmp_path / "empty").mkdir()
    assert list(list_files(str(tmp_path))) == [f"{tmp_path}/a/z.txt", f"{tmp_path}/b.txt"]
    assert "no files" in next(list_files(str(tmp_path / "empty"))).cause


def entity_file(declarations):
    return f"<!DOCTYPE rss [{declarations}]><rss><item><description>&x;</description></item></rss>"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b" \n", "is empty"),
        (bytes(range(256)) * 4, "binary data"),
        (b"%PDF-1.7", "it is a PDF"),
        (zipped({"[Content_Types].xml": "", "ppt/presentation.xml": ""}), "an office document"),
        (zipped({"word/document.xml": "<"}), "not valid XML"),
        (b'[{"title": "", "body": "<img src=a>"}]', "has no text"),
        (zipped({"xl/workbook.xml": "<"}), "workbook is damaged"),
        (zipped({"a.txt": ARTICLE})[:-30], "damaged or cut short"),
        (zipped({"a.txt": "Text"}, zipfile.ZIP_BZIP2), "other than Deflate"),
        (zipped({"é.txt": "Text"}).replace("é".encode(), b"\xff\xff"), "cannot be read"),
        (b"PAR1\x15 and no more", "Parquet file is damaged"),
        (b"<html><body></body></html>", "no article text"),
        (b"<rss><channel><title>Metro</title></channel></rss>", "has no articles"),
        (b"title,body\n", "has no articles"),
        (b'{"name": "package", "version": 1}', "only: name, version. Name it with --column"),
        (entity_file('<!ENTITY x SYSTEM "secret.txt">'), "entity that is external"),
        (entity_file('<!ENTITY % x SYSTEM "secret.dtd"> %x;'), "entity that is external"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_file_with_no_article_says_why(outline, content, cause):
    [only] = outline(content)
    assert cause in only


def test_no_dtd_is_read_but_plain_entities_of_the_file_itself_work(outline, tmp_path):
    (tmp_path / "names.dtd").write_text('<!ENTITY x "from the DTD">')
    external = f'<!DOCTYPE rss SYSTEM "{tmp_path}/names.dtd"><rss><item><description>&x;</description></item>'
    assert outline(external) == ["&x;"]
    assert outline(entity_file('<!ENTITY x "Caf&#233; Metro">')) == ["Café Metro"]


def layered(content, times):
    return layered(zipped({"inner.zip": content}), times - 1) if times else content


LAUGHS = '<!ENTITY a0 "ha">' + "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))
BOMBS = {
    "laughs": (lambda: entity_file(LAUGHS + '<!ENTITY x "&a12;">'), "nested or long"),
    "quadratic": (lambda: entity_file(f'<!ENTITY x "{"a" * 100_000}">'), "nested or long"),
    "zip": (lambda: zipped({"a.txt": b"a" * 100_000_000}), "as a bomb does"),
    "xlsx": (lambda: zipped({"xl/workbook.xml": b" " * 100_000_000}), "as a bomb does"),
    "docx": (lambda: zipped({"word/document.xml": b" " * 100_000_000}), "as a bomb does"),
    "long docx": (lambda: zipped({"word/document.xml": b"<p/>" * 300_000}), "over the limit of 1"),
    "gzip lines": (
        lambda: gzip.compress(b'{"body": "A"}\n' * 2 + b"a" * 200_000_000),
        "a bomb does",
    ),
    "gzip text": (lambda: gzip.compress(b"word " * 20_000_000), "over the limit of 1 MiB"),
    "layers": (lambda: layered(b"Text", 9), "as a bomb is"),
    "json": (lambda: '[{"a": ' + "[" * 900_000, "nested more than 200"),
    "xml": (lambda: "<rss><item>" + "<a>" * 300_000 + "</item></rss>", "nested more than 200"),
    "html": (lambda: "<html><body>" + "<div>" * 100_000 + ARTICLE, "nested more than 200"),
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_in_bounded_memory(outline, name):
    make, cause = BOMBS[name]
    content = make()
    outline(f"<html><p>{ARTICLE}")  # Warm up, so that lazy imports are not measured.
    tracemalloc.start()
    try:
        entries = outline(content, max_record_bytes=2**20)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert cause in entries[-1]
    assert peak < 20 * 2**20


LAYOUTS = {
    "json lines": lambda bodies: "".join(json.dumps({"body": body}) + "\n" for body in bodies),
    "json": lambda bodies: json.dumps({"data": {"posts": [{"body": body} for body in bodies]}}),
    "csv": lambda bodies: "id,body\n" + "".join(f'1,"{body}"\n' for body in bodies),
    "xml": lambda bodies: (
        "<rss>"
        + "".join(f"<item><description><![CDATA[{body}]]></description></item>" for body in bodies)
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_far_over_the_record_limit_streams_and_skips_an_oversized_record(outline, layout):
    bodies = [f"Story {n} {{[ \\ {'word ' * (n % 97)}ends" for n in range(4000)]
    found = outline(
        LAYOUTS[layout]([*bodies[:9], "x" * 600_000, *bodies[9:]]), max_record_bytes=9000
    )
    assert "over the limit" in found.pop(9)
    assert found == bodies
