"""Headsmith, over real gRPC, beside other engines on the same prompts."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import torch
from rich.console import Console
from rich.table import Table

from benchmarks.speed.callers import STEPS
from benchmarks.speed.workload import articles, fixed_call, fixed_work
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.decoding.settings import PAPER
from headsmith_shared.logs import configure_logs
from headsmith_shared.models.loader import open_model
from tests.support.llama_server import llama_server

PEERS = ("transformers", "CTranslate2", "llama.cpp")
# What holds each library, and the libraries under it, to AVX2.
_AVX2 = dict.fromkeys(
    ("CT2_FORCE_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS", "ONEDNN_MAX_CPU_ISA"), "AVX2"
) | {"HEADSMITH_KERNELS": "avx2", "ATEN_CPU_CAPABILITY": "avx2"}
_SETTLING_SECONDS = 0.2  # For the last one's threads to stop spinning.


class Peer:
    """Another library under test, which runs in a process and an environment of its own."""

    def __init__(self, name: str, python: str, folder: Path, device: str) -> None:
        task = PAPER.model_dump() | {"peer": name, "folder": str(folder), "device": device}
        task |= {"steps": STEPS, "threads": torch.get_num_threads()}
        self._process = subprocess.Popen(
            [python, Path(__file__).with_name("peers.py"), json.dumps(task)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_OFFLINE": "1"},
        )
        self.name, self.version = name, self._answer()

    def seconds(self, prompt: list[int]) -> float:
        time.sleep(_SETTLING_SECONDS)
        print(json.dumps(prompt), file=self._process.stdin, flush=True)
        return float(self._answer())

    def close(self) -> None:
        self._process.communicate()

    def _answer(self) -> str:
        assert self._process.stdout
        if line := self._process.stdout.readline().strip():
            return line
        raise SystemExit("the peer failed")


class LlamaCpp:
    """`llama-server` with Q8_0 weights. It has no beams, so it samples four headlines at once."""

    name = "llama.cpp"

    def __init__(self, model: str) -> None:
        self._opened, threads = ExitStack(), str(torch.get_num_threads())
        folder = Path(self._opened.enter_context(tempfile.TemporaryDirectory()))
        flags = ("--parallel", str(PAPER.groups), "--kv-unified", "--ctx-size", "4096")
        url = self._opened.enter_context(llama_server(model, folder, *flags, "--threads", threads))
        self._url = url.removesuffix("/v1")
        self.version = json.load(urlopen(f"{self._url}/props"))["build_info"]

    def seconds(self, prompt: list[int]) -> float:
        time.sleep(_SETTLING_SECONDS)
        asked = {"prompt": prompt, "n_cmpl": PAPER.groups, "n_predict": STEPS, "ignore_eos": True}
        began = time.perf_counter()
        answers = json.load(urlopen(f"{self._url}/completion", json.dumps(asked).encode()))
        if [each["tokens_predicted"] for each in answers] != [STEPS] * PAPER.groups:
            raise SystemExit("llama.cpp did other work than was asked")
        return time.perf_counter() - began

    def close(self) -> None:
        self._opened.close()


async def measure(name: str, arguments: argparse.Namespace) -> dict[str, Any]:
    model = open_model(name)
    texts, times = articles(), {each: list[float]() for each in ("Headsmith", *arguments.peers)}
    async with fixed_work(model, GeneratorOptions(precision=arguments.precision)) as client:
        about = await client.get_model()
        with ExitStack() as stack:
            started = (
                LlamaCpp(name)
                if each == LlamaCpp.name
                else Peer(each, arguments.peer_python, model.folder, about.device)
                for each in arguments.peers
            )
            peers: list[Any] = [stack.enter_context(closing(each)) for each in started]
            # They take turns, so that a slow spell of the machine falls on all alike.
            for _ in range(1 + arguments.articles):
                await asyncio.sleep(_SETTLING_SECONDS)
                article, began = next(texts), time.perf_counter()
                prompt = await fixed_call(client, article)
                times["Headsmith"].append(time.perf_counter() - began)
                for peer in peers:
                    times[peer.name].append(peer.seconds(prompt))
    return {
        "model": name,
        "device": about.device,
        "precision": about.precision,
        "threads": torch.get_num_threads(),
        "versions": {peer.name: peer.version for peer in peers},
        "seconds": {who: statistics.median(each[1:]) for who, each in times.items()},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="the Python that has the peers")
    parser.add_argument("--peer", action="append", choices=PEERS, dest="peers")
    parser.add_argument("--avx2", action="store_true", help="hold all but llama.cpp to AVX2")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--articles", type=int, default=10, help="after one to warm up")
    parser.add_argument(
        "models", nargs="*", default=["google/flan-t5-base", "openai-community/gpt2"]
    )
    arguments = parser.parse_args()
    arguments.peers = arguments.peers or PEERS[:2]
    os.environ.update(_AVX2 if arguments.avx2 else {})
    configure_logs("warning")

    results, table = [], Table("Model", "Precision", "Headsmith", *arguments.peers)
    for name in arguments.models:
        with Console(stderr=True).status(f"Timing {name}", refresh_per_second=1):
            results.append(result := asyncio.run(measure(name, arguments)))
        ours, *theirs = result["seconds"].values()
        ratios = (f"{each:.2f} s, {each / ours:.2f}×" for each in theirs)
        table.add_row(name, result["precision"], f"{ours:.3f} s", *ratios)
    Console(width=100).print(table)
    print(json.dumps(results))


if __name__ == "__main__":
    main()
