"""What the heaviest legal requests cost a generator, and what they cost its other callers."""

import argparse
import json
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from statistics import median
from string import ascii_lowercase

import psutil

from benchmarks.callers import EXAMPLE
from headsmith_shared.client import Client, Decoding, HeadsmithError, Rules
from tests.support.processes import server_process

dice = random.Random(0)


def fresh_bans() -> Rules:
    return Rules(ban=["".join(dice.choices(ascii_lowercase, k=9)) for _ in range(1000)])


def table() -> str:
    """A story and a table of results, which come to just under 1 MiB."""
    rows = (f"<tr><td>Club {n}</td><td>{dice.randrange(99_999)}</td></tr>" for n in range(23_000))
    return f"<p>{EXAMPLE}</p><table>{''.join(rows)}</table>"


def seconds(call: Callable[[], object]) -> float:
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def costs(client: Client) -> dict[str, float]:
    """The median seconds of each kind of request. They take turns, each with a new first word."""
    wide = Decoding(groups=16, beams=4)
    kinds: dict[str, Callable[[str], object]] = {
        "plain": client.generate,
        "1,000 fresh bans": lambda text: client.generate(text, rules=fresh_bans()),
        "wide": lambda text: client.generate(text, decoding=wide),
        "wide, min_chars 600": lambda t: client.generate(
            t, decoding=wide, rules=Rules(min_chars=600)
        ),
        "wide, min_chars 100": lambda t: client.generate(
            t, decoding=wide, rules=Rules(min_chars=100)
        ),
    }
    turns = [
        [seconds(lambda: call(f"({dice.random():.3f}) {EXAMPLE}")) for call in kinds.values()]  # noqa: B023
        for _ in range(7)
    ]
    return {name: round(median(each), 3) for name, *each in zip(kinds, *turns, strict=True)}


def memory_over_lists(client: Client, server: psutil.Process) -> list[int]:
    """Megabytes after each 250 of 1,000 distinct ban lists."""
    sizes = []
    for _ in range(4):
        for _ in range(250):
            client.check(EXAMPLE, "Bridge to close", rules=fresh_bans(), skip_scores=True)
        sizes.append(round(server.memory_info().rss / 1e6))
    return sizes


def checks_beside(client: Client, heavy: Callable[[], object]) -> dict[str, float]:
    """The seconds of lexical checks, which are made for as long as two heavy requests run."""
    with ThreadPoolExecutor(2) as callers:
        running, waits = [callers.submit(heavy) for _ in range(2)], list[float]()
        while not all(each.done() for each in running):
            waits.append(
                seconds(lambda: client.check(EXAMPLE, "Bridge to close", skip_scores=True))
            )
            time.sleep(0.05)
        for each in running:
            each.result()
    return {
        "checks": len(waits),
        "median": round(median(waits), 3),
        "slowest": round(max(waits), 3),
    }


def work_after_hanging_up(client: Client, server: psutil.Process) -> float:
    """The server's CPU seconds in the five seconds after a caller has given up on a table."""
    with suppress(HeadsmithError):
        client.generate(table(), timeout=0.7)
    before = server.cpu_times().user
    time.sleep(5)
    return round(server.cpu_times().user - before, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    _, flags = parser.parse_known_args()
    with server_process(*flags, drain_log=True) as server, Client(server.grpc) as client:
        process, body = psutil.Process(server.process.pid), table()
        longest = Rules(ban=[f"{n} {'ban ' * 48}" for n in range(1000)])
        wide = Decoding(groups=16, beams=4, max_tokens=128)
        parts: dict[str, Callable[[], object]] = {
            "seconds": lambda: costs(client),
            "megabytes": lambda: memory_over_lists(client, process),
            "beside tables": lambda: checks_beside(client, lambda: client.generate(body)),
            "beside tables with bans on a wide search": lambda: checks_beside(
                client, lambda: client.generate(body, rules=longest, decoding=wide, timeout=300)
            ),
            "CPU seconds after hanging up": lambda: work_after_hanging_up(client, process),
        }
        for name, part in parts.items():
            print(json.dumps({name: part()}), flush=True)


if __name__ == "__main__":
    main()
