"""Declaring what a test assigns: in the terminal, on the test's page and from the Python client."""

import shlex

import pytest
from playwright.sync_api import expect

from headsmith_shared.client import Client, HeadsmithError
from tests.support.browser import browser_page
from tests.support.places import ROOT
from tests.support.processes import evaluator_process, headsmith

TABLE = "site,test,arm,impressions,clicks\nThe Post,t1,a,9000,90\nThe Post,t1,b,9000,170\n"


def test_the_example_has_a_winner():
    assert "bridge: winner" in headsmith("report", "tests", ROOT / "examples/outcomes.csv").stdout


def test_the_terminal_says_what_it_assumed_and_its_advice_decides_the_test(tmp_path):
    database = ("--database", tmp_path / "events.db")
    headsmith("events", "send", "-", *database, input=TABLE).check_returncode()
    text = headsmith("report", "tests", *database).stdout
    assert "t1 (the post): no winner yet" in text
    assert "No assignment is declared" in text
    [advice] = (line for line in text.splitlines() if line.strip().startswith("headsmith"))
    assert "t1 (the post): winner" in headsmith(*shlex.split(advice)[1:], *database).stdout


def test_the_page_says_what_it_assumed_until_the_client_declares_otherwise(tmp_path):
    with (
        evaluator_process("--database", tmp_path / "events.db") as server,
        Client(server.grpc) as client,
        browser_page(server.http) as page,
    ):
        client.record_outcome("t1", "a", impressions=9000, clicks=90)
        client.record_outcome("t1", "b", impressions=9000, clicks=170, headline="Weir")
        client.register_test("t1", {"c": "Never shown"})
        page.goto("/test?id=t1")
        expect(page.get_by_text("No assignment is declared").first).to_be_visible()
        expect(page.locator("pre")).to_contain_text("register --assignment=impression --brand= t1")
        expect(page.get_by_role("region", name="If you stop now")).to_contain_text("Weir")
        assert client.get_weights("t1").weights["c"] == pytest.approx(1 / 3)

        client.register_test("t1", {}, assignment="impression")
        page.reload()
        expect(page.get_by_role("heading", level=1)).to_have_text("Weir")
        client.record_outcome("t1", "a", impressions=0, clicks=0, assignment="ASSIGNMENT_READER")
        page.reload()
        expect(page.get_by_text("declared to assign readers")).to_be_visible()
        with pytest.raises(HeadsmithError, match="assignment is unknown or has a wrong value"):
            client.register_test("t1", {}, assignment="session")
