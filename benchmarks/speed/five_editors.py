"""Five editors share a default server. Each asks once a minute, and types headlines in between.

It also gives the server's start and its peak memory.
"""

import argparse
import asyncio
import json
import random
import re
import time
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path

import numpy as np

from benchmarks.quality.labels import Labelled, read_set
from headsmith_shared.client import AsyncClient, HeadsmithError
from tests.support.processes import server_process

_EDITORS, _MINUTE = 5, 60
_READING, _TYPING = (5, 20), (3, 8)  # The seconds before an editor asks, and between two checks.


async def newsroom(address: str, articles: list[Labelled]) -> dict[str, list[float]]:
    """The seconds of the calls, by kind. An editor has a new article each minute."""
    times = defaultdict[str, list[float]](list)

    async def timed(kind: str, call: Awaitable[object]) -> None:
        began = time.perf_counter()
        try:
            await call
        except HeadsmithError as error:
            kind = f"{kind}, refused as {error.reason}"
        times[kind].append(time.perf_counter() - began)

    async def editor(number: int, client: AsyncClient) -> None:
        dice = random.Random(number)
        await asyncio.sleep(dice.uniform(0, _MINUTE / 2))
        for article in articles[number::_EDITORS]:
            until = time.monotonic() + _MINUTE
            await client.read_ahead(article.body)
            await asyncio.sleep(dice.uniform(*_READING))
            await timed("generate", client.generate(article.body))
            while time.monotonic() + (pause := dice.uniform(*_TYPING)) < until:
                await asyncio.sleep(pause)
                typed = article.title[: dice.randint(15, 80)]
                await timed(
                    "check", client.check(article.body, typed, skip_scores=True, verify=True)
                )

    async with AsyncClient(address) as client:
        await asyncio.gather(*(editor(each, client) for each in range(_EDITORS)))
    return times


def peak_gigabytes(process_id: int) -> float:
    [kibibytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process_id}/status").read_text())
    return int(kibibytes) * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("--minutes", type=int, default=3)
    flags = parser.parse_args()
    articles, began = read_set("test", flags.data)[: _EDITORS * flags.minutes], time.perf_counter()
    with server_process(drain_log=True) as server:
        print(json.dumps({"start_seconds": round(time.perf_counter() - began, 1)}))
        for kind, times in asyncio.run(newsroom(server.grpc, articles)).items():
            shares = np.percentile(times, (50, 95, 100)).round(2).tolist()
            print(json.dumps({"kind": kind, "calls": len(times), "p50, p95, longest": shares}))
        print(json.dumps({"peak_gigabytes": round(peak_gigabytes(server.process.pid), 2)}))


if __name__ == "__main__":
    main()
