"""Checks the CUDA path against the CPU, and times it. It exits 1 if a check fails."""

import argparse
import asyncio
import json
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import agreement, serving, training
from benchmarks.gpu.check import Check
from benchmarks.gpu.random_models import REAL, TINY, save_random_model
from headsmith_generator.engine.memory import return_freed_memory
from headsmith_shared.logs import configure_logs

H100_FLOPS = 989e12
PARTS = ("engine", "training", "serving-speed", "training-speed")


class GpuCheck:
    """The parts of the check, on one device. Each prints as it goes, and adds to `result`."""

    def __init__(self, device: torch.device, scratch: Path) -> None:
        self._device, self._scratch, self._is_real = device, scratch, device.type == "cuda"
        self._shapes = REAL if self._is_real else TINY
        self._families = [name for name in self._shapes if name != "large"]
        self.result: dict[str, Any] = {"failed": [], "serving": {}, "training_teraflops": {}}

    def engine(self) -> None:
        for name in self._families:
            for checks in (agreement.logit_checks, agreement.search_checks):
                self._compare(name, checks(name, self._folder(name), self._device))
        self._compare("verifier", agreement.verifier_checks(self._device))
        name = "flan-t5-base"
        self._compare("swap", agreement.swap_checks(name, self._folder(name), self._device))

    def training(self) -> None:
        where = self._device, self._scratch / "pairs"
        for name in (each for each in self._families if each != "pointer"):  # It needs real text.
            self._compare(name, training.step_checks(name, self._folder(name), *where))
        self._compare("resume", training.resume_checks("gpt2", self._folder("gpt2"), *where))

    def serving_speed(self) -> None:
        calls = {1: 50, 8: 200, 64: 1500} if self._is_real else {1: 2, 8: 8}
        for name in ("flan-t5-base", "large"):
            with self._stage(f"serving {name}"):
                loads = asyncio.run(serving.loads(self._folder(name), self._device, calls))
                self.result["serving"][name] = [asdict(each) for each in loads]
                for each in loads:
                    rate = f"{each.callers} at once: {each.per_second:.1f} a second"
                    waits = f"p50 {each.p50 * 1000:.0f} ms, p99 {each.p99 * 1000:.0f} ms"
                    print(f"{name}, {rate}, {waits}", flush=True)

    def training_speed(self) -> None:
        for key in ("compile=false", "compile=true") if self._is_real else ("batch_size=1",):
            with self._stage(f"training with {key}"):
                folder, shards = self._folder("large"), self._scratch / "shards"
                flops = training.model_flops(folder, self._device, [key], shards)
                self.result["training_teraflops"][key] = flops / 1e12
                share = f"{flops / H100_FLOPS:.0%} of an H100's peak"
                print(f"training large, {key}: {flops / 1e12:.0f} TFLOP/s, {share}", flush=True)

    def _folder(self, name: str) -> str:
        folder = self._scratch / name
        return str(folder) if folder.exists() else save_random_model(self._shapes[name], folder)

    def _compare(self, name: str, checks: Iterator[Check]) -> None:
        with self._stage(name):
            for each in checks:
                verdict = "ok" if each.passed else "FAILED"
                print(
                    f"{verdict:7}{each.name}: {each.error:.4g}, at most {each.limit:g}", flush=True
                )
                self.result["failed"] += [] if each.passed else [each.name]

    @contextmanager
    def _stage(self, name: str) -> Iterator[None]:
        """Time on a GPU is dear, so a stage that fails does not hide the rest."""
        return_freed_memory()
        torch.backends.cuda.enable_cudnn_sdp(True)  # torch's default, which serving turns off.
        try:
            yield
        except Exception:
            traceback.print_exc()
            self.result["failed"].append(name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all of them")
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with tiny models")
    arguments = parser.parse_args()
    if not (arguments.rehearse or torch.cuda.is_available()):
        parser.exit(2, "torch sees no CUDA device. --rehearse tries this script on the CPU.\n")
    configure_logs("warning")
    where = "a rehearsal on the CPU" if arguments.rehearse else torch.cuda.get_device_name(0)
    print(f"{where}, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        check = GpuCheck(torch.device("cpu" if arguments.rehearse else "cuda:0"), Path(scratch))
        for part in arguments.part or PARTS:
            began = time.monotonic()
            getattr(check, part.replace("-", "_"))()
            print(f"The {part} part took {time.monotonic() - began:.0f} s", flush=True)
    print(json.dumps({"device": where, **check.result}))
    raise SystemExit(bool(check.result["failed"]))


if __name__ == "__main__":
    main()
