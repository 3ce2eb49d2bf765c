"""A small newsroom's A/B tests in a real browser: its own page, the leader, and the lessons."""

import os
import subprocess
import sys
from contextlib import closing
from types import SimpleNamespace
from urllib.request import urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.client import Client
from tests.evaluator.test_lessons import simulated
from tests.support.browser import browser_page
from tests.support.events import DAY, generation, outcome, pick, record
from tests.support.places import ROOT
from tests.support.processes import evaluator_process, headsmith, until


def newsroom():
    dice = np.random.default_rng(0)
    for number in range(60):
        yield from simulated(dice, [0, -0.3, 0], f"t{number}")
    for test in ("1280", "375"):
        yield outcome("a", 3000, 45, 0, DAY, test=test, headline="Café to close")
        yield outcome("b", 3000, 54, 0, DAY, test=test, headline="<b>Last orders</b>")
    yield from (generation("g", "story-9"), pick("g", "g.1", article="story-9"))
    yield (nameless := outcome("a", 1, 0))
    nameless.id = ""


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("deciding")
    with closing(Evaluator(EvaluatorOptions(str(folder / "db")))) as evaluator:
        record(evaluator, *list(newsroom()))
        evaluator.catch_up()
    (folder / "tokens").write_text("analyst-secret read,record\nviewer-secret read\n")
    flags = ("--database", folder / "db", "--token-file", folder / "tokens")
    with evaluator_process(*flags) as server, browser_page(server.http) as page:
        yield SimpleNamespace(page=page, grpc=server.grpc)


def signed_in(site, token="analyst-secret"):
    site.page.request.post("/sign-in", form={"token": token})
    return site.page


@pytest.mark.parametrize("width", [1280, 375])
def test_an_editor_finds_a_test_takes_its_leader_and_changes_their_mind(site, width):
    page = signed_in(site)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/tests?q=cafe&since=2026-01-01&until=2026-01-01")
    expect(page.get_by_text("1 to 2 of 2")).to_be_visible()
    page.goto(f"/test?id={width}")
    choice = page.get_by_role("region", name="If you stop now")
    expect(choice).to_contain_text("Use <b>Last orders</b>")
    expect(choice).to_contain_text("Expect that to lose about 1.")
    page.get_by_role("button", name="End the test").click()
    page.reload()
    expect(page.get_by_role("region", name="Ended at")).to_contain_text("to <b>Last orders</b>")
    page.get_by_label("Headline to keep").select_option("a")
    page.get_by_role("button", name="Change the choice").click()
    expect(page.get_by_role("region", name="Ended at")).to_contain_text("to Café to close")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    with Client(site.grpc, token="analyst-secret") as client:
        assert client.get_weights(str(width)).weights == {"a": 1, "b": 0}


def test_a_token_that_only_reads_cannot_end_a_test(site):
    page = signed_in(site, "viewer-secret")
    page.goto("/test?id=t1")
    expect(page.get_by_role("button", name="End the test")).to_have_count(0)
    assert page.request.post("/test?id=t1", form={"test_id": "t1"}).status == 403


def test_the_lessons_are_plotted_and_the_command_agrees(site):
    page = signed_in(site)
    page.goto("/")
    page.get_by_role("link", name="Lessons").click()
    expect(page.get_by_role("row", name="A question")).to_contain_text("Hurts")
    expect(page.get_by_role("row", name="A quote")).to_contain_text("Needs 10 tests")
    expect(page.locator("svg.whisker")).to_have_count(3)
    printed = headsmith("report", "lessons", "--evaluator", site.grpc, "--token=viewer-secret")
    assert page.get_by_text("A question: about").inner_text() in printed.stdout


def test_exports_have_a_header_and_article_ids_and_advice_fits_its_cause(site):
    page = signed_in(site)
    assert '"test_id"' in page.request.get("/tests?q=zebra&csv=tests").text()
    header, row = page.request.get("/?slot=web&csv=picks").text().splitlines()
    assert (header.split(",")[-1], row.split(",")[-1]) == ('"article_id"', '"story-9"')
    page.goto("/set-aside")
    expect(page.get_by_text("Give each event an id of its own")).to_be_visible()


def test_the_example_page_counts_its_readers_and_follows_the_choice(site):
    command = [
        sys.executable,
        ROOT / "examples/ab_page.py",
        "a-17",
        "Bridge <shuts>",
        "Cars banned",
    ]
    command += ["--evaluator", site.grpc, "--port=0", "--follow-seconds=0.05"]
    variables = os.environ | {"HEADSMITH_TOKEN": "analyst-secret"}
    page = signed_in(site)

    def counts():
        arms = page.request.get("/v1/test?test_id=front-a-17").json()["test"]["arms"]
        return [sum(int(each[name]) for each in arms) for name in ("impressions", "clicks")]

    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as example:
        try:
            front = example.stdout.readline().strip()
            shown = {urlopen(front).read().decode().partition('">')[2] for _ in range(29)}
            page.goto(front)
            assert "analyst-secret" not in page.content()
            page.get_by_role("link").click()
            page.reload()
            until(lambda: counts() == [30, 1])
            assert shown == {"Bridge &lt;shuts&gt;</a></h1>", "Cars banned</a></h1>"}
            at = ("--evaluator", site.grpc, "--token=analyst-secret")
            assert "Cars banned" in headsmith("events", "end", "front-a-17", "--arm=2", *at).stdout
            until(lambda: all(b"Cars banned" in urlopen(front).read() for _ in range(30)))
        finally:
            example.kill()
