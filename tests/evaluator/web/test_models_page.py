import asyncio
import shutil

import aiohttp
import lxml.html
from playwright.sync_api import expect

from headsmith_evaluator.options import EvaluatorOptions
from headsmith_evaluator.retraining.gate import Check
from headsmith_evaluator.retraining.refusals import refusal_of
from headsmith_evaluator.retraining.runs import RunEnding, record_run
from headsmith_evaluator.retraining.verdicts import Example, Verdict, VerdictLog
from headsmith_evaluator.service import EvaluatorService
from headsmith_evaluator.stats.estimate import Estimate
from headsmith_shared.model_store.store import ModelStore
from headsmith_shared.model_store.version import Version
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server
from tests.support.browser import browser_page
from tests.support.processes import evaluator_process
from tests.support.serving import eventually

MARKUP = "<b>Post</b>"


def store_with_a_refusal(folder):
    store = ModelStore(str(folder))
    for name, base in (("base@1", None), ("post@2", "base@1")):
        source = {"scores": {"loss": 2.0}, "scores_before": {"loss": 2.5}} if base else {}
        version = Version(id=name, added=0, source=source, sha256={}, base=base)
        store.write(f"versions/{name}/version.json", version)
    now = store.change(lambda now: now.promoted("base@1")).time
    gain = Check(measure="rougeL", brand=None, articles=100, margin=2, finding="too few to tell")
    gain.difference = Estimate(0.5, -2.5, 3.5)
    verdict = Verdict(
        id="20260105T030000000000",
        brand=MARKUP,
        current="base@1",
        challenger="post@2",
        settings={},
        through=now,
        last_change=now,
        share=None,
        reasons=[],
        checks=[gain],
        passed=False,
        finding="too few to tell",
        articles_needed=144,
        counts={"new": 400, "older": 0, "train": 280, "pairs": 0, "test": 100},
        examples=[Example(published=MARKUP, current=["Bridge to close"], challenger=[])],
    )
    VerdictLog(store).write(verdict)
    its = store.for_brand(MARKUP)
    its.promote("post@2", lambda now: now.promoted("post@2"), "", refusal_of(its, "post@2"))
    record_run(store, RunEnding(error=f"{MARKUP} failed"))
    return store


def read_in_a_browser(address):
    with browser_page(address, width=390) as page:
        page.goto("/models")
        listed = page.inner_text("main")
        page.click("text=post@2")
        assert not page.query_selector("main b")
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        return listed, page.inner_text("main")


async def test_the_pages_and_metrics_show_versions_verdicts_and_a_failed_retrain(tmp_path):
    store = store_with_a_refusal(tmp_path / "store")
    service = EvaluatorService(EvaluatorOptions(str(tmp_path / "events.db"), store=str(store)))
    async with Server(ServerOptions(port=0, http_port=0), service) as server:
        await server.start()
        await eventually(lambda: server.registry.get_sample_value("headsmith_retrain_failed"))
        async with aiohttp.ClientSession(f"http://{server.http_address}") as http:
            unknown = lxml.html.fromstring(await (await http.get("/model?id=absent")).text())
            assert "no such version" in unknown.text_content()
        listed, shown = await asyncio.to_thread(read_in_a_browser, server.http_address)
    assert f"{MARKUP} failed" in listed
    assert f"Refused for {MARKUP} on 2026-01-05 (too few to tell). ROUGE-L, first: +0.5" in listed
    assert f"for {MARKUP}, at 2026-01-05 03:00 UTC" in shown
    assert "validation loss 2.00, from 2.50" in listed
    assert "About 580 new ones in all would settle it" in shown
    assert "Bridge to close" in shown
    assert "Promoted by hand, though refused" in listed
    assert (
        f"Against the gate's verdict: retrain 20260105T030000000000 refused it for {MARKUP}"
        in shown
    )


def test_a_pruned_versions_verdicts_stay_and_damaged_files_take_nothing_down(tmp_path):
    folder = tmp_path / "store"
    store_with_a_refusal(folder)
    shutil.rmtree(folder / "versions/post@2")
    for path in (
        *folder.glob("brands/*/*.json"),
        *folder.glob("runs/*"),
        folder / "retrains/9.json",
    ):
        path.write_text("{")
    flags = ("--store", folder, "--database", tmp_path / "events.db")
    with evaluator_process(*flags) as server, browser_page(server.http) as page:
        page.goto("/models")
        expect(page.get_by_text("A file of the model store is left out")).to_have_count(3)
        expect(page.get_by_role("link", name="base@1")).to_have_count(2)
        page.get_by_role("link", name="Refused for").click()
        expect(page.get_by_text("no longer in the store")).to_be_visible()
        _, row = page.request.get("/model?id=post@2&csv=checks").text().splitlines()
    assert row.endswith(",0.5,-2.5,3.5")
