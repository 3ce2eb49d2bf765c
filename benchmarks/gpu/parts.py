"""The parts of the check, each a list of stages."""

import asyncio
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import torch

from benchmarks.gpu import agreement, serving, training
from benchmarks.gpu.check import Check, Speed
from benchmarks.gpu.random_models import DEFAULTS, REAL, TINY, TINY_DEFAULTS, save_random_model
from benchmarks.gpu.stage_runner import Stage
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.logs import configure_logs
from headsmith_shared.models.loader import FAMILIES

H100_FLOPS = 989e12


class Parts:
    """Lists each part's stages for one device. They keep their random models in `scratch`."""

    def __init__(self, device: torch.device, scratch: Path) -> None:
        self._device, self._scratch, self._is_real = device, scratch, device.type == "cuda"
        self._shapes = REAL if self._is_real else TINY
        self._families = [name for name in self._shapes if name != "large"]

    def engine(self) -> Iterator[Stage]:
        for name in self._families:
            family = FAMILIES[self._shapes[name]["model_type"]]
            for dtype in (torch.float32, *family.half_precisions):
                precision = str(dtype).removeprefix("torch.")
                checks = agreement.logit_checks
                yield self._stage(f"{name} in {precision}", self._compare, checks, name, precision)
            yield self._stage(f"{name}'s searches", self._compare, agreement.search_checks, name)
        yield self._stage("the verifier", agreement.verifier_checks, self._device)
        yield self._stage("model swaps", self._compare, agreement.swap_checks, "flan-t5-base")

    def training(self) -> Iterator[Stage]:
        pairs = self._scratch / "pairs"
        for name in self._families:
            if name != "pointer":  # It needs real text.
                checks = training.step_checks
                yield self._stage(f"training {name}", self._compare, checks, name, pairs)
        yield self._stage(
            "compiling", training.compiled_checks, self._device, self._scratch / "few"
        )
        yield self._stage("resuming", self._compare, training.resume_checks, "gpt2", pairs)

    def serving_speed(self) -> Iterator[Stage]:
        for name in serving.SERVERS:
            yield self._stage(f"serving {name}", self._time_serving, name)

    def training_speed(self) -> Iterator[Stage]:
        yield self._stage("training large", self._time_training)

    def _stage(
        self, name: str, work: Callable[..., Iterator[Check | Speed]], *arguments: object
    ) -> Stage:
        return Stage(name, partial(self._afresh, partial(work, *arguments)))

    def _afresh(self, work: Callable[[], Iterator[Check | Speed]]) -> Iterator[Check | Speed]:
        configure_logs("warning")
        return_freed_memory()
        torch.backends.cuda.enable_cudnn_sdp(True)  # torch's default, which serving turns off.
        yield from work()
        if self._is_real:
            torch.cuda.synchronize(self._device)  # Or the next stage would get this one's error.

    def _compare(
        self, checks: Callable[..., Iterator[Check]], name: str, *arguments: object
    ) -> Iterator[Check]:
        return checks(name, self._folder(name), self._device, *arguments)

    def _time_serving(self, name: str) -> Iterator[Speed]:
        calls = {1: 20, 8: 80, 64: 256} if self._is_real else {2: 2}
        shapes, folder = DEFAULTS if self._is_real else TINY_DEFAULTS, self._scratch / name
        loads = asyncio.run(serving.loads(name, shapes, folder, self._device, calls))
        lines = []
        for each, seconds in loads:
            rate = f"{each.callers} at once: {each.per_second:.1f} a second"
            waits = f"p50 {each.p50 * 1000:.0f} ms, p99 {each.p99 * 1000:.0f} ms"
            lines.append(
                f"{name}, {rate}, {waits}, {seconds * 1000:.1f} ms of the server's process"
            )
        yield Speed("serving", name, [asdict(each) for each, _ in loads], "\n".join(lines))

    def _time_training(self) -> Iterator[Speed]:
        keys = [] if self._is_real else ["batch_size=1"]
        shape, shards = self._shapes["large"], self._scratch / "shards"
        flops, pace = training.model_flops(shape, self._device, keys, shards)
        share = f"{flops / H100_FLOPS:.0%} of an H100's peak"
        text = f"training large as shipped: {flops / 1e12:.0f} TFLOP/s, {share}, {pace}"
        yield Speed("training_teraflops", "large", flops / 1e12, text)

    def _folder(self, name: str) -> str:
        folder = self._scratch / name
        if not folder.exists():  # A stage that dies here must not leave half a model to the next.
            unfinished = Path(tempfile.mkdtemp(dir=self._scratch), name)
            save_random_model(self._shapes[name], unfinished)
            unfinished.rename(folder)
        return str(folder)
