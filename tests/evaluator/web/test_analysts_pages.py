"""The dashboard as an analyst uses it, in a real browser."""

import csv
import io
import shlex
from pathlib import Path
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from tests.support.ab_streams import hourly
from tests.support.browser import browser_page
from tests.support.events import DAY, generation, outcome, pick, record
from tests.support.processes import evaluator_process, headsmith

FORMULA = '=HYPERLINK("x";"Ferry")'


def newsroom():
    for n in range(70):
        yield generation(f"g{n}", f"a{n}", n * DAY, "NZ Herald", model=f"model-{n % 14}")
        yield pick(f"g{n}", f"g{n}.1", article=f"a{n}", time=n * DAY)
        headline = f"{'Ferry' if n % 2 else 'Bridge'} story {n}"
        about = {"test": f"t{n}", "article": f"a{n}", "time": n * DAY}
        yield outcome("a", 5000 + n, 200, headline=headline, suggestion_id=f"g{n}.1", **about)
        yield outcome("b", 5000, 50, headline="Ours", **about)
    yield outcome("a", 10, 1, test="formula", headline=FORMULA)
    yield from hourly([[(90_000, 900), (10_000, 180)]], test="-it's uneven")
    yield from hourly([[(9000, 300), (9000, 150)], [(10**5, 1000), (10**5, 2000)]], test="reversed")
    yield outcome("a", 9000, 300, test="images", image="cat.jpg", total=True)
    yield outcome("b", 9000, 90, test="images", image="dog.jpg", total=True)
    yield from hourly([[(5000, 100), (5000, 115)]], test="young")
    yield from (outcome("a", n, n + 1, test="bad") for n in range(1, 4))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    database = tmp_path_factory.mktemp("pages") / "db"
    evaluator = Evaluator(EvaluatorOptions(str(database)))
    record(evaluator, *newsroom())
    evaluator.catch_up()
    evaluator.close()
    with evaluator_process("--database", database) as server, browser_page(server.http) as page:
        yield SimpleNamespace(page=page, grpc=server.grpc)


def exported(page, link):
    with page.expect_download() as download:
        link.click()
    text = Path(download.value.path()).read_text(encoding="utf-8-sig")
    return list(csv.DictReader(io.StringIO(text)))


def link(page, name):
    return page.get_by_role("link", name=name, exact=True)


@pytest.mark.parametrize("width", [1280, 375])
def test_finding_a_test_going_back_and_exporting_the_list(site, width):
    page = site.page
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/tests")
    page.get_by_label("Sort by").select_option("impressions")
    page.get_by_label("Words in a headline").fill("FERRY")
    page.keyboard.press("Enter")
    expect(page.get_by_text("1 to 25 of 36")).to_be_visible()
    link(page, "Ferry story 69").click()
    expect(page.get_by_text("NZ Herald")).to_be_visible()
    page.go_back()
    expect(page.get_by_label("Words in a headline")).to_have_value("FERRY")
    for name in ("Dashboard", "Set aside", "Tests", "Next"):
        link(page, name).click()
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    expect(page.get_by_text("26 to 36 of 36")).to_be_visible()
    rows = exported(page, link(page, "Export these tests as CSV"))
    assert [row["test_id"] for row in rows[:2]] == ["t69", "t67"]
    assert (len(rows), rows[0]["brand"]) == (36, "NZ Herald")
    assert rows[-1]["leading_headline"] == "'" + FORMULA


def test_no_list_is_cut_silently_and_every_table_exports(site):
    page = site.page
    page.goto("/")
    expect(page.get_by_text("of the latest 60 days")).to_be_visible()
    expect(page.get_by_role("rowheader", name="model-")).to_have_count(2 * 14)
    links = page.get_by_role("link", name="as CSV").all()
    assert [len(exported(page, each)) for each in links] == [70, 14, 1, 4, 14, 70]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/test?id=reversed", "later data contradicts"),
        ("/test?id=images", "the win may be the image’s"),
        ("/tests?verdict=image", "no date given"),
        ("/test?id=young", "more impressions"),
        ("/tests?article=a7", "1 to 1 of 1"),
        ("/tests?q=zebra", "No test matches"),
        ("/set-aside", "at most one click for each impression"),
        ("/nowhere", "search the tests"),
    ],
)
def test_what_pages_say(site, path, words):
    assert site.page.goto(path).status == (404 if path == "/nowhere" else 200)
    expect(site.page.get_by_text(words)).to_have_count(1)


def test_an_alarms_advice_clears_it(site):
    page = site.page
    page.goto("/tests?verdict=alarm")
    link(page, "Headline a").click()
    _, group, command, *rest = shlex.split(page.locator("pre").first.inner_text())
    assert headsmith(group, command, f"--evaluator={site.grpc}", *rest).returncode == 0
    page.reload()
    expect(page.get_by_role("heading", level=1)).to_have_text("Headline b")
