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
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

from torch import nn

from benchmarks.callers import under_load
from benchmarks.quality.labels import read_set
from headsmith_generator.engine.runner import ModelRunner
from headsmith_generator.engine.running_classifier import RunningClassifier
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.service import GeneratorService
from headsmith_shared.client import AsyncClient, Rules
from headsmith_shared.cpu.layers import Int8Linear
from headsmith_shared.cpu.library import FOLDER, best_kernels
from headsmith_shared.logs import configure_logs
from headsmith_shared.model_store.locate import LIGHT_VERIFIER, QUICK_MODEL
from headsmith_shared.rpc.options import ServerOptions
from headsmith_shared.rpc.server import Server

_SETTLING_SECONDS = 0.2  # For the last one's threads to stop spinning.


class Phases:
    """Counts each phase's seconds, and its int8 layers' multiply-adds and bytes of weights."""

    def __init__(self) -> None:
        self.seconds, self.multiply_adds, self.bytes = (Counter[str]() for _ in range(3))
        self._watch(ModelRunner, "prefill", "prefill", self._prefill_work)
        self._watch(ModelRunner, "decode", "decode", self._decode_work)
        self._watch(RunningClassifier, "_run", "verify", self._verify_work)

    def _watch(self, owner: type, name: str, phase: str, work: Callable[..., Any]) -> None:
        method = getattr(owner, name)

        def timed(*arguments: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments)
            seconds: Any = time.perf_counter() - began
            self.seconds[phase] += seconds
            weights, rows = work(result, *arguments)
            self.multiply_adds[phase] += weights * rows
            self.bytes[phase] += weights
            return result

        setattr(owner, name, timed)

    def _prefill_work(self, _: None, runner: ModelRunner) -> tuple[int, int]:
        """It is counted at the last layer, when the one job has just begun to decode."""
        if runner.prefilling:
            return 0, 0
        network: Any = runner._network
        [*_others, job] = runner.decoding.values()
        return _weights(network, network.is_in_prefill), len(job.prompt)

    def _decode_work(self, result: tuple[int, Any], runner: ModelRunner) -> tuple[int, int]:
        network: Any = runner._network
        return _weights(network, lambda name: not network.is_in_prefill(name)), result[0]

    def _verify_work(self, _: Any, running: RunningClassifier, batch: list[Any]) -> tuple[int, int]:
        """The top layer computes only the first tokens' outputs."""
        layers = running.model.network.layers
        top = f"{len(layers) - 1}."
        whole = _weights(layers, lambda name: not name.startswith(top) or name.endswith("qkv"))
        return whole, sum(map(len, batch))


_SIZES: dict[nn.Module, dict[str, int]] = {}


def _weights(network: nn.Module, is_counted: Callable[[str], bool]) -> int:
    if network not in _SIZES:
        layers = [(n, m.layer) for n, m in network.named_modules() if isinstance(m, Int8Linear)]
        _SIZES[network] = {name: layer.inputs * layer.outputs for name, layer in layers}
    return sum(size for name, size in _SIZES[network].items() if is_counted(name))


def start_peaks(folder: str) -> "subprocess.Popen[str]":
    builds = tomllib.loads((FOLDER / "builds.toml").read_text())
    flags = builds["for"][Path(best_kernels()._name).stem]["flags"]
    source, program = Path(__file__).with_name("peaks.c"), f"{folder}/peaks"
    command = ["cc", "-O3", "-fopenmp", *flags, f"-I{FOLDER}", str(source), "-lm", "-o", program]
    subprocess.run(command, check=True)
    return subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


async def measure(flags: argparse.Namespace, peaks: Any) -> dict[str, Any]:
    first, *texts = (each.body for each in read_set("test", flags.data)[: 1 + flags.articles])
    options = GeneratorOptions(flags.model, default_verifier=LIGHT_VERIFIER)
    times, best = defaultdict[str, list[float]](list), []
    async with Server(ServerOptions(port=0, http_port=None), GeneratorService(options)) as server:
        await server.start()
        gc.freeze()  # As `headsmith serve` does.
        ours, rules = AsyncClient(server.address, timeout=600), Rules(max_chars=60)
        clients = {"default": ours} | {each: AsyncClient(each) for each in flags.other}

        async def timed(name: str, call: Any) -> None:
            await asyncio.sleep(_SETTLING_SECONDS)
            began = time.perf_counter()
            await call
            times[name].append(time.perf_counter() - began)

        for client in clients.values():
            await client.generate(first)
        phases = Phases()
        for text in texts:
            for name, client in clients.items():
                await timed(name, client.generate(text))
            await asyncio.sleep(_SETTLING_SECONDS)
            print(file=peaks.stdin, flush=True)
            best.append([*map(float, peaks.stdout.readline().split())])
        multiply_adds, bandwidth = map(median, zip(*best, strict=True))
        by_phase = {
            name: {
                "mean_seconds": round(seconds / len(texts), 3),
                "share_of_peak": round(phases.multiply_adds[name] / seconds / multiply_adds, 2),
                "share_of_bandwidth": round(phases.bytes[name] / seconds / bandwidth, 2),
            }
            for name, seconds in phases.seconds.items()
        }
        for text in texts:
            await timed("60 characters", ours.generate(text, rules=rules))
        turns = iter(texts)
        load = await under_load(lambda: ours.generate(next(turns)), 8, len(texts))
    return {
        "median_seconds": {name: round(median(each), 2) for name, each in times.items()},
        "one_caller_per_second": round(len(texts) / sum(times["default"]), 2),
        "eight_callers_per_second": round(load.per_second, 2),
        "peak_giga_multiply_adds": round(multiply_adds / 1e9),
        "peak_gigabytes": round(bandwidth / 1e9, 1),
        "phases": by_phase,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="The folder that has whole/ and news/.")
    parser.add_argument("--model", default=QUICK_MODEL, help="A T5.")
    parser.add_argument("--articles", type=int, default=16)
    parser.add_argument("--other", action="append", default=[], metavar="HOST:PORT")
    flags = parser.parse_args()
    configure_logs("warning")
    with tempfile.TemporaryDirectory() as folder, start_peaks(folder) as peaks:
        print(json.dumps(asyncio.run(measure(flags, peaks))))


if __name__ == "__main__":
    main()
