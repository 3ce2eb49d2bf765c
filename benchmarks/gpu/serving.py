"""How fast a whole server on the device answers default requests over gRPC."""

import json
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import torch

from benchmarks.gpu.random_models import Config
from benchmarks.speed.callers import Load
from benchmarks.speed.stand_ins import StandIns
from benchmarks.speed.whole_server import callers_of
from headsmith_generator.options import GeneratorOptions

SERVERS = ("the default", "the default with an adapter", "quick", "quick with an adapter")
_STORIES = Path(__file__).parents[1] / "quality/sets/hard-stories.jsonl"
_LEAST_CHARACTERS = 3200  # The default model reads so many.


async def loads(
    name: str, shapes: dict[str, Config], folder: Path, device: torch.device, calls: dict[int, int]
) -> list[tuple[Load, float]]:
    """`calls` has the number of requests to time, by the number of concurrent callers."""
    stories = [json.loads(each)["body"] for each in _STORIES.read_bytes().splitlines()]
    stand_ins = StandIns(folder, stories, shapes)
    model = stand_ins.quick if name.startswith("quick") else stand_ins.default
    options = GeneratorOptions(str(model), str(device), verifier=str(model))
    adapted = stand_ins.adapted(model) if name.endswith("adapter") else None
    texts = [each for each in stories if len(each) >= _LEAST_CHARACTERS]
    with stand_ins.in_use(runs_networks=True), ExitStack() as patches:
        if model == stand_ins.quick:
            opener = "headsmith_generator.versions.model_pool.open_verifier"
            patches.enter_context(patch(opener, stand_ins.light_verifier))
        async with callers_of(options, texts, adapted) as callers:
            await callers.load(max(calls), 2 * max(calls))  # Some graphs are captured on first use.
            return [await callers.load(*each) for each in calls.items()]
