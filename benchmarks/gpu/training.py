"""Whether the training step is right on the device, and how fast it is."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from benchmarks.gpu.check import Check
from headsmith_shared.models.gpt2 import GPT2
from headsmith_shared.models.loader import load_model
from headsmith_trainer.data.rows import PairRows, Rows, open_rows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

_PAIRS, _STEPS, _RATE = 8, 6, 1e-4
_UNTIMED_STEPS, _TIMED_STEPS = 2, 4
_BYTES_PER_PARAMETER = 18  # Weights, gradients, Adam's two moments and a half-precision copy.
_BYTES_PER_ACTIVATION = 64  # For each token, layer and unit of width, with room to spare.


def step_checks(name: str, folder: str, device: torch.device, scratch: Path) -> Iterator[Check]:
    """Fine-tuning, in the precision that `auto` chooses for the family."""
    recipe = load_recipe("finetune", [])
    rows = _pairs(scratch)
    [on_cpu] = _losses(_learner(folder, recipe, torch.device("cpu")), rows, range(1))
    losses = _losses(_learner(folder, recipe, device), rows, range(_STEPS))
    yield Check(f"{name}: first loss against the CPU's", abs(losses[0] / on_cpu - 1), 0.01)
    yield Check(f"{name}: last loss over first", losses[-1] / losses[0], 0.9999)


def resume_checks(name: str, folder: str, device: torch.device, scratch: Path) -> Iterator[Check]:
    """A GPU's sums come in no fixed order, so a resumed run is close and need not be equal."""
    recipe = load_recipe("finetune", ["precision=float16", "gradient_checkpointing=true"])
    rows, half = _pairs(scratch), _STEPS // 2
    unbroken, resumed = (_learner(folder, recipe, device) for _ in range(2))
    _losses(unbroken, rows, range(half))
    save_file(unbroken.optimizer.tensors(), scratch / "optimizer.safetensors")
    resumed.network.load_state_dict(unbroken.network.state_dict())
    resumed.optimizer.load([scratch / "optimizer.safetensors"])
    resumed.scaler.load_state_dict(unbroken.scaler.state_dict())
    ours, theirs = (_losses(each, rows, range(half, _STEPS)) for each in (resumed, unbroken))
    yield Check(f"{name} resumed: losses", float(np.abs(np.subtract(ours, theirs)).max()), 0.01)
    pairs = zip(resumed.network.parameters(), unbroken.network.parameters(), strict=True)
    drift = torch.cat([(a - b).detach().flatten() for a, b in pairs]).abs().mean()
    yield Check(f"{name} resumed: weights", float(drift), _RATE / 20)


def _pairs(scratch: Path) -> Rows:
    draw = np.random.default_rng(0)
    lengths = [(20 + 15 * at, 4 + at) for at in range(_PAIRS)]
    write_shards(scratch, [[draw.integers(2, 400, n).tolist() for n in pair] for pair in lengths])
    return PairRows(open_shards(scratch))


def _learner(folder: str, recipe: Recipe, device: torch.device) -> Learner:
    return Learner(load_model(folder).network, recipe, ProcessGroup(device))


def _losses(learner: Learner, rows: Rows, steps: range) -> list[float]:
    return [learner.step(rows, np.arange(_PAIRS), step, _RATE).loss for step in steps]


def model_flops(folder: str, device: torch.device, keys: list[str], scratch: Path) -> float:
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
    rows = open_rows(scratch, recipe, network)

    learner, ends = Learner(network, recipe, ProcessGroup(device)), []
    for step in range(_UNTIMED_STEPS + _TIMED_STEPS):
        learner.step(rows, np.arange(recipe.batch_size), step, 1e-5)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        ends.append(time.perf_counter())
    multiplied = model.parameters - network.position_embedding.weight.numel()
    flops = tokens * (6 * multiplied + 12 * activations)
    return flops * _TIMED_STEPS / (ends[-1] - ends[-1 - _TIMED_STEPS])
