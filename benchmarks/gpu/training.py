"""Whether the training step is right on the device, and how fast it is."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

from benchmarks.gpu.check import Check
from benchmarks.gpu.random_models import Config
from headsmith_shared.models.gpt2 import GPT2
from headsmith_shared.models.loader import load_model
from headsmith_trainer.data.rows import PairRows, Rows, open_rows
from headsmith_trainer.data.shards import open_shards, write_shards
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.pace import Pace
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.step import Learner

_PAIRS, _STEPS, _RATE = 8, 6, 1e-4
_UNTIMED_STEPS, _TIMED_STEPS = 2, 4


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


def compiled_checks(device: torch.device, scratch: Path) -> Iterator[Check]:
    """Pre-training as a GPU does it by default, against the plain layers, mask and loss."""
    shape = {"vocab_size": 1000, "n_layer": 2, "n_head": 2, "n_embd": 128, "eos_token_id": 1}
    updates = []
    for keys in ([], ["compile=false", "micro_batch_size=3"]):
        torch.manual_seed(0)
        network, recipe = GPT2.from_config(shape), load_recipe("large", ["batch_size=8", *keys])
        network.initialise()
        rows = _packed_rows(network, recipe, scratch)
        learner = Learner(network, recipe, ProcessGroup(device))
        updates.append([learner.step(rows, np.arange(8), at, 1e-3) for at in range(3)][-1])
    ours, plain = updates
    yield Check("compiled pre-training: loss", abs(ours.loss / plain.loss - 1), 1e-3)
    error = abs((ours.gradient_norm or 0) / (plain.gradient_norm or 1) - 1)
    yield Check("compiled pre-training: gradient", error, 0.02)


def _packed_rows(network: GPT2, recipe: Recipe, scratch: Path) -> Rows:
    """One batch of texts of 400 tokens."""
    size = recipe.batch_size * recipe.row_tokens + 1
    stream = np.random.default_rng(0).integers(network.vocabulary_size, size=size)
    stream[::400] = network.end_token
    write_shards(scratch, [[stream.tolist()]])
    return open_rows(scratch, recipe, network)


def _pairs(scratch: Path) -> Rows:
    draw = np.random.default_rng(0)
    lengths = [(20 + 15 * at, 4 + at) for at in range(_PAIRS)]
    write_shards(scratch, [[draw.integers(2, 400, n).tolist() for n in pair] for pair in lengths])
    return PairRows(open_shards(scratch))


def _learner(folder: str, recipe: Recipe, device: torch.device) -> Learner:
    return Learner(load_model(folder).network, recipe, ProcessGroup(device))


def _losses(learner: Learner, rows: Rows, steps: range) -> list[float]:
    return [learner.step(rows, np.arange(_PAIRS), step, _RATE).loss for step in steps]


def model_flops(
    shape: Config, device: torch.device, keys: list[str], scratch: Path
) -> tuple[float, Pace]:
    """Model FLOPs a second, counted as in the PaLM paper's appendix B, with the `large` recipe."""
    with device:
        network = GPT2.from_config(shape)
    network.initialise()
    recipe = load_recipe("large", keys)
    activations = network.config.n_layer * network.width * recipe.row_tokens
    tokens = recipe.batch_size * recipe.row_tokens
    rows = _packed_rows(network, recipe, scratch)

    learner, ends = Learner(network, recipe, ProcessGroup(device)), []
    for step in range(_UNTIMED_STEPS + _TIMED_STEPS):
        learner.step(rows, np.arange(recipe.batch_size), step, 1e-5)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        ends.append(time.perf_counter())
    parameters = sum(each.numel() for each in network.parameters())
    multiplied = parameters - network.position_embedding.weight.numel()
    flops = tokens * (6 * multiplied + 12 * activations)
    return flops * _TIMED_STEPS / (ends[-1] - ends[-1 - _TIMED_STEPS]), learner.pace
