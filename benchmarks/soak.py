"""A soak: a generator and an evaluator under mixed requests, model swaps and broker outages.

It prints both processes' threads, descriptors and memory after each cycle of five minutes, and
checks at the end that every answer was counted once. The evaluator's descriptors rise and fall,
since refused connections' sockets wait for the garbage collector.
"""

import argparse
import json
import random
import tempfile
import threading
import time
from collections import Counter
from itertools import count
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import psutil

from benchmarks.callers import EXAMPLE
from benchmarks.heavy_requests import fresh_bans, table
from headsmith_shared.client import Article, Client, HeadsmithError, Rules
from headsmith_shared.model_store.locate import locate_model
from headsmith_shared.model_store.store import ModelStore
from tests.support.kafka_broker import broker
from tests.support.processes import evaluator_process, server_process, until

MODELS = ("google/flan-t5-small", "distilbert/distilgpt2")


def call_until(stop: threading.Event, client: Client, pause: float, counts: Counter[str]) -> None:
    dice, large = random.Random(0), table()
    for number in count():
        article = Article(id=f"a{number}", body=f"({number}) {EXAMPLE}")
        rules = dice.choice([Rules(), Rules(max_chars=50), Rules(min_chars=600), fresh_bans()])
        try:
            answer = client.generate(article, rules=rules)
            counts.update(["generations", answer.model_version])
            client.check(article, "Bridge to close", rules=fresh_bans(), skip_scores=True)
            client.record_pick(answer.generation_id, published_headline="Ours")
            arm = "ab"[number % 2]
            client.record_outcome("soak", arm, impressions=100, clicks=dice.randrange(5))
            client.get_weights("soak")
            if number % 20 == 0:  # The caller hangs up.
                client.check(large, "Club wins", timeout=0.5)
        except HeadsmithError as error:
            counts[error.code] += 1
        if stop.wait(pause):
            return


def usage(server: Any) -> dict[str, int]:
    process = psutil.Process(server.process.pid)
    megabytes = round(process.memory_info().rss / 1e6)
    return {"threads": process.num_threads(), "descriptors": process.num_fds(), "MB": megabytes}


def soak(folder: Path, cycles: int, pause: float) -> None:
    store, stop, counts = ModelStore(str(folder / "store")), threading.Event(), Counter[str]()
    versions = [store.add(locate_model(each)).id for each in MODELS]
    store.change(lambda now: now.promoted(versions[0]))
    with broker(folder) as kafka:
        flags = kafka.flags(kafka.new_topic())
        serving = ("--store", store, "--verifier=none", "--threads=1", *flags)
        with (
            evaluator_process("--database", folder / "events.db", *flags) as evaluator,
            server_process(*serving, drain_log=True) as generator,
            Client(generator.grpc, evaluator=evaluator.grpc) as client,
        ):
            caller = threading.Thread(target=call_until, args=(stop, client, pause, counts))
            caller.start()
            try:
                for cycle in range(1, cycles + 1):
                    for step in (
                        lambda: store.change(lambda now: now.promoted(versions[1])),
                        lambda: kafka.stop(kill=True),
                        lambda: store.change(lambda now: now.promoted(versions[0])),
                        kafka.start,
                        lambda: None,
                    ):
                        step()
                        time.sleep(60)
                    figures = {"generator": usage(generator), "evaluator": usage(evaluator)}
                    print(json.dumps({"minutes": 5 * cycle} | figures), flush=True)
            finally:
                stop.set()
                caller.join()

            def articles() -> int:
                with urlopen(f"http://{evaluator.http}/v1/picks") as report:
                    return int(json.load(report)["overall"]["articles"])

            print(json.dumps(counts), flush=True)
            until(lambda: articles() == counts["generations"], 60)
            print("Every generation was counted once.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cycles", type=int, default=6)
    parser.add_argument("--pause", type=float, default=1, help="seconds between requests")
    flags = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        soak(Path(scratch), flags.cycles, flags.pause)


if __name__ == "__main__":
    main()
