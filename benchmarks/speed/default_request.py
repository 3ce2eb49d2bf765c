"""The request that users make, with its verification: its time, and how well it uses the cores.

Each article is followed by a measurement of the machine's peaks, and by the same article on any
other generator that is named, so that a slow spell falls on all alike.
"""

import argparse
import asyncio
import gc
import json
import subprocess
import tempfile
import time
import tomllib
from collections import defaultdict
from collections.abc import Awaitable
from pathlib import Path
from statistics import mean, median
from typing import Any

from benchmarks.quality.labels import read_set
from benchmarks.speed.phases import Phases
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import AsyncClient, Rules
from headsmith_shared.cpu.library import FOLDER, best_kernels
from headsmith_shared.logs import configure_logs
from headsmith_shared.model_store.locate import DEFAULT_MODEL, DEFAULT_VERIFIER
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server

_SETTLING_SECONDS = 0.2  # For the last one's threads to stop spinning.
_SIXTY, _INSTRUCTIONS = Rules(max_chars=60), "Lead on who said it."


def start_peaks(folder: str) -> "subprocess.Popen[str]":
    builds = tomllib.loads((FOLDER / "builds.toml").read_text())
    flags = builds["for"][Path(best_kernels()._name).stem]["flags"]
    source, program = Path(__file__).with_name("peaks.c"), f"{folder}/peaks"
    command = ["cc", "-O3", "-fopenmp", *flags, f"-I{FOLDER}", str(source), "-lm", "-o", program]
    subprocess.run(command, check=True)
    return subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


class Timer:
    """Keeps the seconds of calls, by name."""

    def __init__(self) -> None:
        self.times = defaultdict[str, list[float]](list)

    async def __call__(self, name: str, call: Awaitable[object]) -> None:
        await asyncio.sleep(_SETTLING_SECONDS)
        began = time.perf_counter()
        await call
        self.times[name].append(time.perf_counter() - began)


async def read_ahead(client: AsyncClient, server: Server, text: str) -> None:
    def done() -> float:
        counted = server.registry.get_sample_value(
            "headsmith_read_ahead_total", {"outcome": "read"}
        )
        return counted or 0

    before = done()
    await client.read_ahead(text)
    while done() == before:  # noqa: ASYNC110 - The server tells nobody.
        await asyncio.sleep(0.05)


async def measure(flags: argparse.Namespace, peaks: Any) -> dict[str, Any]:
    first, *articles = read_set("test", flags.data)[: 1 + flags.articles]
    options = GeneratorOptions(flags.model, verifier=flags.verifier)
    timed, best = Timer(), []
    async with Server(ServerOptions(port=0, http_port=None), GeneratorService(options)) as server:
        await server.start()
        gc.freeze()  # As `headsmith serve` does.
        ours = AsyncClient(server.address, timeout=600)
        others = {each: AsyncClient(each) for each in flags.other}
        for client in (ours, *others.values()):
            await client.generate(first.body)
        phases, can_be_told = Phases(), (await ours.get_model()).takes_instructions
        for article in articles:
            with phases.counting():
                await timed("default", ours.generate(article.body))
            for name, client in others.items():
                await timed(name, client.generate(article.body))
            await timed("again, 60 characters", ours.generate(article.body, rules=_SIXTY))
            if can_be_told:
                await timed("again, told", ours.generate(article.body, instructions=_INSTRUCTIONS))
            text = article.body.replace(" the ", " that ", 1)  # No model has read this one.
            await read_ahead(ours, server, text)
            await timed("check", ours.check(text, article.title, skip_scores=True, verify=True))
            await timed("check with scores", ours.check(text, article.title))
            await timed("read ahead", ours.generate(text))
            await asyncio.sleep(_SETTLING_SECONDS)
            print(file=peaks.stdin, flush=True)
            best.append([*map(float, peaks.stdout.readline().split())])
    multiply_adds, bandwidth = map(median, zip(*best, strict=True))
    return {
        "median_seconds": {name: round(median(each), 2) for name, each in timed.times.items()},
        "mean_seconds": {name: round(mean(each), 2) for name, each in timed.times.items()},
        "peak_giga_multiply_adds": round(multiply_adds / 1e9),
        "peak_gigabytes": round(bandwidth / 1e9, 1),
        "phases": {
            name: {
                "mean_seconds": round(seconds / len(articles), 3),
                "share_of_peak": round(phases.multiply_adds[name] / seconds / multiply_adds, 2),
                "share_of_bandwidth": round(phases.bytes[name] / seconds / bandwidth, 2),
            }
            for name, seconds in phases.seconds.items()
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--verifier", default=DEFAULT_VERIFIER)
    parser.add_argument("--articles", type=int, default=16)
    parser.add_argument("--other", action="append", default=[], metavar="HOST:PORT")
    flags = parser.parse_args()
    configure_logs("warning")
    with tempfile.TemporaryDirectory() as folder, start_peaks(folder) as peaks:
        print(json.dumps(asyncio.run(measure(flags, peaks))))


if __name__ == "__main__":
    main()
