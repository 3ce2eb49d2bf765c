"""How fast the device serves and trains."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch

from benchmarks.workload import Load, articles, fixed_call, fixed_work, under_load
from headsmith_generator.options import GeneratorOptions
from headsmith_shared.models.gpt2 import GPT2
from headsmith_shared.models.loader import load_model
from headsmith_trainer.data.rows import open_rows
from headsmith_trainer.data.shards import write_shards
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

_UNTIMED_STEPS, _TIMED_STEPS = 2, 4
_BYTES_PER_PARAMETER = 18  # Weights, gradients, Adam's two moments and a half-precision copy.
_BYTES_PER_ACTIVATION = 64  # For each token, layer and unit of width, with room to spare.


async def serving(folder: str, device: torch.device, calls: dict[int, int]) -> list[Load]:
    with ThreadPoolExecutor() as loader:
        model = loader.submit(load_model, folder).result()
    texts = articles(least_words=450, most_words=450)
    async with fixed_work(model, GeneratorOptions(device=str(device))) as client:

        async def call() -> None:
            await fixed_call(client, next(texts))

        await under_load(call, max(calls), max(calls))
        return [await under_load(call, callers, count) for callers, count in calls.items()]


def training(folder: str, device: torch.device, keys: list[str], scratch: Path) -> float:
    """Model FLOPs a second, counted as in the PaLM paper's appendix B, with the `large` recipe."""
    model = load_model(folder)
    network = model.network
    assert isinstance(network, GPT2)
    recipe = load_recipe("large", ["precision=float16", "gradient_checkpointing=false", *keys])
    activations = network.config.n_layer * network.width * recipe.row_tokens
    if device.type == "cuda":
        spare = torch.cuda.mem_get_info(device)[0] - model.parameters * _BYTES_PER_PARAMETER
        fitting = [
            n for n in (1, 2, 4, 8, 16, 32) if n * activations * _BYTES_PER_ACTIVATION < spare
        ]
        recipe = recipe.model_copy(update={"micro_batch_size": max(fitting, default=1)})
    tokens = recipe.batch_size * recipe.row_tokens
    stream = np.random.default_rng(0).integers(network.vocabulary_size, size=tokens + 1)
    stream[::400] = network.end_token
    write_shards(scratch, [[stream.tolist()]])
    rows = open_rows(scratch, recipe, network.end_token)

    learner, ends = Learner(network, recipe, ProcessGroup(device)), []
    for step in range(_UNTIMED_STEPS + _TIMED_STEPS):
        learner.step(rows, np.arange(recipe.batch_size), step, 1e-5)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        ends.append(time.perf_counter())
    multiplied = model.parameters - network.position_embedding.weight.numel()
    flops = tokens * (6 * multiplied + 12 * activations)
    return flops * _TIMED_STEPS / (ends[-1] - ends[-1 - _TIMED_STEPS])
