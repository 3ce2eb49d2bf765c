"""What one more A/B report costs, what a large analysis costs others, and the pages' speed.

The pages are loaded in Chromium, with an export such as the Upworthy archive in the database.
"""

import argparse
import json
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import mean, median
from urllib.request import Request, urlopen

import numpy as np

from headsmith.v1 import evaluator_pb2 as pb
from headsmith.v1.events_pb2 import Event
from headsmith_evaluator.evaluator import Evaluator
from headsmith_evaluator.options import EvaluatorOptions
from headsmith_shared.rpc.wire import to_json
from tests.support.ab_streams import reported
from tests.support.browser import browser_page
from tests.support.events import HOUR, outcome, record
from tests.support.processes import evaluator_process, headsmith

TIMED = 200
PAGES = ("/", "/tests", "/tests?q=women", "/tests?sort=rate&page=150", "/lessons", "/set-aside")


def report_costs(folder: Path, style: str, earlier: int) -> float:
    """The mean milliseconds to store and summarise a report, and then to get the weights."""
    rng = np.random.default_rng(0)
    impressions = rng.poisson(500, ((earlier + TIMED) // 2, 2))
    rows = np.stack([impressions, rng.binomial(impressions, 0.02)], axis=-1)
    events, times = reported(rows, style, article="a1"), []
    with closing(Evaluator(EvaluatorOptions(str(folder / f"{style}{earlier}")))) as evaluator:
        record(evaluator, *events[:earlier])
        evaluator.catch_up()
        for event in events[earlier:]:
            began = time.perf_counter()
            record(evaluator, event)
            evaluator.catch_up()
            evaluator.call(pb.GetWeightsRequest(test_id="t1"))
            times.append(1000 * (time.perf_counter() - began))
    return round(mean(times), 1)


def waits_beside_a_large_test(folder: Path) -> dict[str, float]:
    """The seconds that unrelated posts take while a test of 200 arms and 200 looks is analysed."""
    large = [
        outcome(f"arm {arm}", 1000, 20, hour * HOUR, (hour + 1) * HOUR, test="large")
        for hour, arm in np.ndindex(200, 200)
    ]
    with evaluator_process("--database", folder / "large") as server:

        def post(*events: Event) -> float:
            body, began = "\n".join(map(to_json, events)).encode(), time.perf_counter()
            urlopen(Request(f"http://{server.http}/v1/events", body)).close()
            return time.perf_counter() - began

        for start in range(0, len(large), 10_000):
            post(*large[start : start + 10_000])
        waits, began = list[float](), time.monotonic()
        while time.monotonic() - began < 15:
            waits.append(post(outcome("a", 1, 0, test=f"other {len(waits)}")))
            time.sleep(0.02)
        with urlopen(f"http://{server.http}/tests?q=large") as page:
            assert b"200 arms" in page.read(), "the analysis did not end while posts were timed"
    return {"posts": len(waits), "median": round(median(waits), 3), "slowest": round(max(waits), 3)}


def page_loads(folder: Path, export: Path) -> dict[str, int]:
    """The slowest load of each page in milliseconds, at a desktop's width and a phone's."""
    database = ("--database", folder / "pages")
    for command in (("events", "send", export), ("report", "tests", "--summary")):
        headsmith(*command, *database).check_returncode()
    slowest = dict[str, int]()
    with evaluator_process(*database) as server, browser_page(server.http) as page:
        page.goto("/tests")
        first_test = page.locator("a.headline").first.get_attribute("href")
        for width, path in ((w, p) for w in (1280, 375) for p in (*PAGES, first_test) * 5):
            page.set_viewport_size({"width": width, "height": 800})
            page.goto(path)
            took = page.evaluate("performance.getEntriesByType('navigation')[0].duration")
            slowest[path] = max(round(took), slowest.get(path, 0))
    return slowest


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("export", type=Path)
    export = parser.parse_args().export
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for style in ("periods", "increments", "totals"):
            costs = {earlier: report_costs(folder, style, earlier) for earlier in (100, 10_000)}
            print(json.dumps({"style": style, "ms_after": costs}), flush=True)
        print(json.dumps({"post_seconds": waits_beside_a_large_test(folder)}), flush=True)
        print(json.dumps({"page_ms": page_loads(folder, export)}))


if __name__ == "__main__":
    main()
