"""Checks the CUDA path against the CPU, then times it. It exits 1 if a check fails."""

import argparse
import asyncio
import gc
import json
import tempfile
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from benchmarks.gpu import agreement, speed
from benchmarks.gpu.random_models import REAL, TINY, save_random_model
from headsmith_shared.logs import configure_logs

H100_FLOPS = 989e12


def run(device: torch.device, scratch: Path) -> dict[str, Any]:
    is_real = device.type == "cuda"
    shapes = REAL if is_real else TINY
    folders = {name: save_random_model(config, scratch / name) for name, config in shapes.items()}
    result: dict[str, Any] = {"failed": [], "serving": {}, "training_teraflops": {}}

    @contextmanager
    def stage(name: str) -> Iterator[None]:
        """Time on a GPU is dear, so a stage that fails does not hide the rest."""
        gc.unfreeze()  # A server freezes all that it has loaded.
        gc.collect()
        torch.cuda.empty_cache()
        torch.backends.cuda.enable_cudnn_sdp(True)  # Serving turns it off, and training has it.
        try:
            yield
        except Exception:
            traceback.print_exc()
            result["failed"].append(name)

    def judge(checks: Iterator[agreement.Check]) -> None:
        for check in checks:
            verdict = "ok" if check.passed else "FAILED"
            print(
                f"{verdict:7}{check.name}: {check.error:.2g}, at most {check.limit:g}", flush=True
            )
            result["failed"] += [] if check.passed else [check.name]

    for name in ("gpt2", "flan-t5-base"):
        for checks in (agreement.serving_checks, agreement.request_checks):
            with stage(f"{name}, {checks.__name__}"):
                judge(checks(name, folders[name], device))
    with stage("training_checks"):
        judge(agreement.training_checks(scratch, device))

    calls = {1: 50, 8: 200, 64: 1500} if is_real else {1: 2, 8: 8}
    for name in ("flan-t5-base", "large"):
        with stage(f"serving {name}"):
            loads = asyncio.run(speed.serving(folders[name], device, calls))
            result["serving"][name] = [asdict(each) for each in loads]
            for each in loads:
                rate = f"{each.callers} at once: {each.per_second:.1f} a second"
                waits = f"p50 {each.p50 * 1000:.0f} ms, p99 {each.p99 * 1000:.0f} ms"
                print(f"{name}, {rate}, {waits}", flush=True)

    for key in ("compile=false", "compile=true") if is_real else ("batch_size=1",):
        with stage(f"training with {key}"):
            flops = speed.training(folders["large"], device, [key], scratch / "shards")
            result["training_teraflops"][key] = flops / 1e12
            share = f"{flops / H100_FLOPS:.0%} of an H100's peak"
            print(f"training large, {key}: {flops / 1e12:.0f} TFLOP/s, {share}", flush=True)
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="on the CPU, with tiny models")
    rehearse = parser.parse_args().rehearse
    if not (rehearse or torch.cuda.is_available()):
        parser.exit(2, "torch sees no CUDA device. --rehearse tries this script on the CPU.\n")
    configure_logs("warning")
    where = "a rehearsal on the CPU" if rehearse else torch.cuda.get_device_name(0)
    print(f"{where}, torch {torch.__version__}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        result = run(torch.device("cpu" if rehearse else "cuda:0"), Path(scratch))
    print(json.dumps({"device": where, **result}))
    raise SystemExit(bool(result["failed"]))


if __name__ == "__main__":
    main()
