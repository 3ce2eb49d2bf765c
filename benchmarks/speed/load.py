"""A load test of `headsmith serve generator`, over gRPC, with articles of mixed length."""

import argparse
import asyncio
import json
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

import numpy as np
import psutil
from rich.console import Console
from rich.table import Table

from benchmarks.speed.callers import Load, under_load
from benchmarks.speed.workload import articles
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError
from tests.support.processes import server_process

CALLS = {1: 40, 8: 80, 64: 192}  # By callers.
OVERLOAD, OVERLOAD_SECONDS, DEADLINE_SECONDS = 10, 40, 10
QUICK = ("--model=google/flan-t5-base", "--verifier=none")  # Later flags override these.
_LIBRARIES_ALONE = (
    "import headsmith_generator.service, psutil; print(psutil.Process().memory_info().rss)"
)


async def overloaded(call: Callable[..., Awaitable[object]], capacity: float) -> dict[str, Any]:
    """Calls arrive at a steady rate, whatever becomes of the earlier ones."""
    ends: dict[str, list[float]] = {"OK": [], "RESOURCE_EXHAUSTED": []}

    async def one(delay: float) -> None:
        await asyncio.sleep(delay)
        sent, code = time.perf_counter(), "OK"
        try:
            await call(timeout=DEADLINE_SECONDS)
        except HeadsmithError as error:
            code = error.code
        ends.setdefault(code, []).append(time.perf_counter() - sent)

    began = time.perf_counter()
    await asyncio.gather(*map(one, np.arange(0, OVERLOAD_SECONDS, 1 / (OVERLOAD * capacity))))
    refusals = ends["RESOURCE_EXHAUSTED"] or [np.nan]
    return {
        "calls": {code: len(each) for code, each in ends.items()},
        "answered_per_second": len(ends["OK"]) / (time.perf_counter() - began),
        "answer_p50_p99": np.percentile(ends["OK"] or [np.nan], (50, 99)).round(2).tolist(),
        "refusal_p50_p99_max": np.percentile(refusals, (50, 99, 100)).round(4).tolist(),
        "refusals_over_50_ms": sum(each > 0.05 for each in refusals),
    }


async def measure(server: Any, soak: int) -> dict[str, Any]:
    texts, process = articles(least_words=60), psutil.Process(server.process.pid)
    megabytes = []
    async with AsyncClient(server.grpc, timeout=600) as client:

        async def call(timeout: float | None = None) -> None:
            await client.generate(next(texts), timeout=timeout)
            megabytes.append(process.memory_info().rss / 1e6)

        loads = [await under_load(call, callers, calls) for callers, calls in CALLS.items()]
        overload = await overloaded(call, max(each.per_second for each in loads))
        if soak > len(megabytes):
            await under_load(call, 8, soak - len(megabytes))
        about = await client.get_model()
    return {
        "model": about.model_version,
        "device": about.device,
        "precision": about.precision,
        "loads": [asdict(each) for each in loads],
        "overload": overload,
        "answers": len(megabytes),
        "most_megabytes_by_tenth": [round(each.max()) for each in np.array_split(megabytes, 10)],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to the server.")
    parser.add_argument("--soak", type=int, default=0, help="go on until this many are answered")
    arguments, flags = parser.parse_known_args()
    with server_process(*QUICK, *flags, drain_log=True) as server:
        result = asyncio.run(measure(server, arguments.soak))
    libraries = int(subprocess.check_output([sys.executable, "-c", _LIBRARIES_ALONE]))
    result["library_megabytes"] = round(libraries / 1e6)

    loads = [Load(**each) for each in result["loads"]]
    table = Table("Callers", "Articles a second", "p50", "p99")
    for each in loads:
        table.add_row(
            str(each.callers), f"{each.per_second:.2f}", f"{each.p50:.2f} s", f"{each.p99:.2f} s"
        )
    Console(width=100).print(table, f"At {OVERLOAD} times that:", result["overload"])
    print(json.dumps(result))


if __name__ == "__main__":
    main()
