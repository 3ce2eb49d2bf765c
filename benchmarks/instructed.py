"""A server of an instruction-following model: its start, its memory, and its requests' times.

Each article is followed by the same one on any other generator that is named.
"""

import argparse
import json
import re
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.quality.labels import read_set
from headsmith_shared.client import Client
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from tests.support.processes import metric, server_process

_SETTLING_SECONDS = 0.2  # For the last one's threads to stop spinning.


def seconds_of(call: Callable[[], object]) -> float:
    time.sleep(_SETTLING_SECONDS)
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def verified(client: Client, text: str) -> None:
    if not (response := client.generate(text)).verifier_version:
        raise SystemExit(f"a response was not verified: {response.unverified}")


def peak_gigabytes(process_id: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(kibibytes) * 1024 / 1e9


def measure(flags: argparse.Namespace) -> dict[str, Any]:
    first, *texts = (each.body for each in read_set("test", flags.data)[: 1 + flags.articles])
    verifier = [f"--verifier={flags.verifier}"] if flags.verifier else []
    times, read_again, began = defaultdict[str, list[float]](list), 0.0, time.perf_counter()
    with server_process(f"--model={flags.model}", *verifier, drain_log=True) as server:
        start, ours = time.perf_counter() - began, Client(server.grpc, timeout=600)
        clients = {"first": ours} | {each: Client(each, timeout=600) for each in flags.other}
        for client in clients.values():
            verified(client, first)
        for text in texts:
            for name, client in clients.items():
                times[name].append(seconds_of(partial(verified, client, text)))
            read_again -= metric(server, "headsmith_prefill_tokens_total")
            times["again"].append(seconds_of(partial(verified, ours, text)))
            read_again += metric(server, "headsmith_prefill_tokens_total")
        return {
            "start_seconds": round(start, 1),
            "median_seconds": {name: round(median(each), 2) for name, each in times.items()},
            "tokens_read_again": read_again,
            "peak_gigabytes": round(peak_gigabytes(server.process.pid), 2),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier")
    parser.add_argument("--articles", type=int, default=16)
    parser.add_argument("--other", action="append", default=[], metavar="HOST:PORT")
    print(json.dumps(measure(parser.parse_args())))


if __name__ == "__main__":
    main()
