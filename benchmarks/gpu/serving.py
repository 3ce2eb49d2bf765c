"""How fast the engine searches on the device. Cleaning, tokenising and gRPC are left out."""

import random

import torch

from benchmarks.callers import PROMPT_TOKENS, STEPS, UNWRITTEN, Load, under_load
from benchmarks.gpu.agreement import running
from headsmith_generator.engine.job import Job
from headsmith_shared.decoding.settings import PAPER

_SETTINGS = PAPER.model_copy(update={"max_tokens": STEPS})


async def loads(folder: str, device: torch.device, calls: dict[int, int]) -> list[Load]:
    """`calls` has the number of searches to time, by the number of concurrent callers."""
    dice = random.Random(0)
    with running(folder, device, precision="auto") as model:
        size = model.model.vocabulary.size

        async def call() -> None:
            prompt = dice.choices(range(size), k=PROMPT_TOKENS)  # No two are ever the same.
            result = await model.run(Job(prompt, _SETTINGS, (size + UNWRITTEN,)))
            if [len(each.tokens) for each in result.results] != [STEPS] * PAPER.groups:
                raise RuntimeError("a search ended early, so the work was not as specified")

        await under_load(call, max(calls), max(calls))
        return [await under_load(call, callers, count) for callers, count in calls.items()]
