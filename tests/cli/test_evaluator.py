"""`up`, `serve evaluator`, `events` and `report`, as real processes and in a real browser."""

import json
import signal
import sys
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect

from headsmith_shared.rpc.wire import to_json
from tests.support.browser import browser_page
from tests.support.events import Newsroom, generation, outcome, pick
from tests.support.places import ARTICLE, EXAMPLE
from tests.support.processes import (
    evaluator_process,
    free_port,
    headsmith,
    metric,
    server_process,
    until,
)

TABLE = """test_id,headline,impressions,clicks
t1,Dull,9000,50
t1,=Sharp\x1b[2J,9000,190
t2,Alone,5,1
"""


def as_json(*arguments):
    done = headsmith(*arguments, "--json")
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_an_editor_picks_by_keyboard_on_a_phone_and_finds_it_on_the_dashboard(tmp_path):
    database = ("--database", tmp_path / "events.db")
    flags = ("--model", "google/flan-t5-small", "--token", "secret", *database)
    with server_process(*flags, serve=["up"], drain_log=True) as server:
        with browser_page(server.http, 360, 740) as page:
            faults = []
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security" in line.text and faults.append(line.text))
            page.goto("/desk")
            page.get_by_label("Token").fill("secret")
            page.keyboard.press("Enter")

            article = page.get_by_label("Article", exact=True)
            article.fill("12345")
            page.keyboard.press("Control+Enter")
            expect(page.locator("#suggesting")).to_have_text("The article has no words.")
            article.fill(ARTICLE)
            page.keyboard.press("Control+Enter")
            expect(page.get_by_role("radio").first).to_be_focused(timeout=60_000)
            second = page.locator("#suggestions .headline").nth(1).inner_text()
            expect(page.locator("#suggestions small").nth(1)).to_contain_text(
                f"{len(second)} characters"
            )

            expect(page.locator("#suggestions .evidence").first).to_contain_text("council")

            for key in ("ArrowDown", "Tab", "Tab", "End"):
                page.keyboard.press(key)
            page.keyboard.type(" 😊 77")
            expect(page.locator("#checked mark")).to_have_text("77")
            for _ in range(4):
                page.keyboard.press("Backspace")
            page.keyboard.type("<b>now</b>")
            expect(page.locator("#length")).to_contain_text(f"{len(second) + 11} characters")
            page.keyboard.press("Enter")
            expect(page.locator("#recording")).to_have_text(f"Recorded: {second} <b>now</b>")

            page.get_by_role("button", name="Show others").press("Enter")
            expect(page.get_by_role("radio").first).to_be_focused(timeout=60_000)
            assert second not in page.locator("#suggestions .headline").all_inner_texts()

            page.get_by_role("link", name="Dashboard").press("Enter")
            latest = page.get_by_role("region", name="Latest picks")
            expect(latest).to_contain_text(f"{second} <b>now</b>")
            expect(latest).to_contain_text("Suggestion 2 of 4")
            expect(page.locator(".tiles .edited")).to_contain_text("1 of 1 article")

            page.request.post("/v1/events", data="\n".join(map(to_json, Newsroom(5).events(45))))
            for path in ("/", "/tests", "/test?id=test-10", "/desk"):
                assert page.goto(path).ok
                assert page.evaluate("document.documentElement.scrollWidth") <= 360
            assert not faults
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(30) == 0
    assert "council" not in "".join(server.log)
    assert as_json("report", "picks", *database)[0]["overall"]["edited"]["count"] >= 1


@pytest.mark.system
def test_two_servers_without_a_broker_count_editors_and_not_evaluations(tiny_models, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    token = ("--token", "secret")
    with (
        evaluator_process(
            "--database", tmp_path / "events.db", "--generator", address, *token
        ) as evaluator,
        server_process(
            *("--model", tiny_models["t5-1.1"], "--port", address.split(":")[1]),
            *("--evaluator", evaluator.grpc, *token),
            drain_log=True,
        ),
    ):
        desk = Request(
            f"http://{evaluator.http}/desk/generate",
            json.dumps({"article": {"body": ARTICLE}}).encode(),
            {"Authorization": "Bearer secret"},
        )
        assert json.load(urlopen(desk))["generation_id"]
        assert (
            headsmith(
                "suggest", EXAMPLE, "--server", address, "--purpose=evaluation", *token
            ).returncode
            == 0
        )
        until(lambda: metric(evaluator, "headsmith_events_total") == 2)
        [report] = as_json("report", "picks", "--evaluator", evaluator.grpc, *token)
        assert report["overall"]["articles"] == 1
        refused = headsmith("report", "picks", "--evaluator", evaluator.grpc)
        assert (refused.returncode, "Bearer" in refused.stderr) == (2, True)


def test_a_table_is_reported_on_directly(tmp_path):
    (tmp_path / "export.csv").write_text(TABLE)
    first, second = as_json("report", "tests", tmp_path / "export.csv", "--assignment=impression")
    assert (first["test_id"], first["winner"], first["sample_ratio_alarm"]) == (
        "t1",
        "=Sharp\x1b[2J",
        False,
    )
    assert second["winner"] is None
    wanted = {"headline": "Alone", "impressions": 5, "clicks": 1, "probability_best": 1}
    assert second["arms"][0].items() > wanted.items()
    text = headsmith("report", "tests", "-", "--assignment=impression", input=TABLE).stdout
    assert "t1: winner" in text
    assert "With a winner: 1" in text
    assert "\x1b" not in text


def test_events_are_sent_listed_replayed_and_deleted(tmp_path):
    database, path = ("--database", tmp_path / "events.db"), tmp_path / "events.jsonl"
    assert "no such database" in headsmith("report", "picks", *database).stderr
    path.write_text(
        "\n".join(map(to_json, [generation("g1"), outcome("a", 1, 2), pick("g1", "g1.1")]))
    )
    done = headsmith("events", "send", path, *database)
    assert (done.returncode, done.stdout) == (
        2,
        "Events: 3 sent, 2 stored, 1 set aside, 1 faults\n",
    )
    assert done.stderr == f"headsmith: {path}:2: it has more clicks (2) than impressions (1)\n"
    assert "more clicks" in headsmith("events", "list", *database).stdout
    assert as_json("events", "replay", *database) == [{"cleared": 0, "failed": 1}]
    assert "100.0" in headsmith("report", "picks", *database).stdout
    assert as_json("events", "delete", "a1", *database) == [{"events": 2, "set_aside": 0}]


def test_the_evaluator_starts_without_torch(tmp_path):
    program = "import sys; sys.modules['torch'] = None; from headsmith_cli.main import main; main()"
    flags = ("--database", tmp_path / "events.db")
    command = [sys.executable, "-c", program]
    with server_process(*flags, command=command, serve=("serve", "evaluator")) as server:
        assert urlopen(f"http://{server.http}/healthz").read() == b"SERVING\n"
