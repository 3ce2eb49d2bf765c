"""Events a second from Kafka into SQLite, and the pages' speed once they are stored."""

import argparse
import json
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from headsmith_shared.events.kafka import KafkaOptions
from headsmith_shared.events.sinks import KafkaSink, batches
from tests.support.events import Newsroom, serialised
from tests.support.kafka_broker import broker
from tests.support.processes import evaluator_process, metric

PAGES = (
    "/",
    "/?brand=metro",
    "/tests",
    "/tests?verdict=winner&page=20",
    "/test?id=test-500",
    "/desk",
)
LOADS = 20


def wait_for(server: Any, name: str, value: int) -> float:
    while metric(server, name) != value:
        assert server.process.poll() is None, server.log
        time.sleep(0.2)
    return time.monotonic()


def milliseconds(url: str) -> float:
    began = time.perf_counter()
    with urlopen(url) as response:
        response.read()
    return 1000 * (time.perf_counter() - began)


def measure(folder: Path, count: int) -> dict[str, Any]:
    with broker(folder) as kafka:
        topic = kafka.new_topic()
        with closing(KafkaSink(KafkaOptions(kafka.address, topic))) as sink:
            for batch in batches(serialised(Newsroom().events(count))):
                sink.send(batch)
        with evaluator_process("--database", folder / "events.db", *kafka.flags(topic)) as server:
            began = time.monotonic()
            stored = wait_for(server, "headsmith_events_total", count)
            time.sleep(6)  # Wait until the backlog gauge has been updated.
            summarised = wait_for(server, "headsmith_unsummarised_events", 0)
            loads = {
                page: [milliseconds(f"http://{server.http}{page}") for _ in range(LOADS)]
                for page in PAGES
            }
    return {
        "events": count,
        "stored_per_second": round(count / (stored - began)),
        "summarised_per_second": round(count / (summarised - began)),
        "database_mb": round((folder / "events.db").stat().st_size / 1e6),
        "page_median_ms": {page: round(statistics.median(each)) for page, each in loads.items()},
        "page_slowest_ms": {page: round(max(each)) for page, each in loads.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1_000_000)
    parser.add_argument("--keep", type=Path, help="A new folder in which to leave the database.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := arguments.keep or Path(scratch)).mkdir(exist_ok=not arguments.keep)
        result = measure(folder, arguments.events)
    print(f"{'Stored, events a second':<34}{result['stored_per_second']:>8,}")
    print(f"{'Stored and summarised':<34}{result['summarised_per_second']:>8,}")
    print(f"\n{'Page, ms':<34}{'Median':>8}{'Slowest':>9}")
    for page in PAGES:
        print(f"{page:<34}{result['page_median_ms'][page]:>8}{result['page_slowest_ms'][page]:>9}")
    print(json.dumps(result))


if __name__ == "__main__":
    main()
