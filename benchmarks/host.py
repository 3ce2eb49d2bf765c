"""The host's throughput for default requests, with stand-in models that take almost no time.

It bounds what a server can give, however fast its GPU. The callers run on the same cores.
"""

import argparse
import asyncio
import json
import os
import sys
from itertools import cycle
from pathlib import Path

from benchmarks.callers import under_load
from benchmarks.news import sample
from headsmith_shared.client import AsyncClient, Rules
from tests.support.processes import metric, server_process

_SERVE = "from benchmarks.stand_ins import main; main()"
_CALLERS = 16


async def measure(texts: list[str], cores: int, workers: int, rules: Rules) -> dict[str, float]:
    flags, turns = (f"--workers={workers}", "--threads=1"), cycle(texts)
    with server_process(*flags, command=[sys.executable, "-c", _SERVE], drain_log=True) as server:
        async with AsyncClient(server.grpc, timeout=600) as client:

            async def call() -> None:
                response = await client.generate(next(turns), rules=rules)
                if not response.verifier_version:
                    raise SystemExit(f"a response was not verified: {response.unverified}")

            await under_load(call, _CALLERS, len(texts) // 2)  # Fills the caches of words.
            names = ("process_cpu_seconds_total", "headsmith_generated_tokens_total")
            before = [metric(server, name) for name in names]
            load = await under_load(call, _CALLERS, len(texts) // 2)
            seconds, rows = (metric(server, n) - b for n, b in zip(names, before, strict=True))
    return {
        "cores": cores,
        "workers": workers,
        "articles_per_second": round(load.per_second, 1),
        "server_process_ms": round(1000 * seconds / load.calls, 1),
        "rows": round(rows / load.calls),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--articles", type=int, default=400, help="Half of them warm it up.")
    parser.add_argument("--max-chars", type=int, help="Time requests with this rule.")
    flags = parser.parse_args()
    texts, cores = (
        [each.text for each in sample(flags.files, flags.articles)],
        [*os.sched_getaffinity(0)],
    )
    print(json.dumps({"mean_words": sum(len(each.split()) for each in texts) // len(texts)}))
    for used, workers in ((1, 0), (len(cores), 0), (len(cores), len(cores))):
        os.sched_setaffinity(0, cores[:used])
        result = asyncio.run(measure(texts, used, workers, Rules(max_chars=flags.max_chars)))
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
