"""The quickest way to take a step that fits the device's memory, where a recipe leaves it open."""

import math
import shutil
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import psutil
import torch
from torch import Tensor
from torch.multiprocessing.reductions import StorageWeakRef

from headsmith_shared.cpu.container import memory_limit
from headsmith_shared.models.family import HeadlineModel
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.layers import wrap_layers
from headsmith_trainer.training.process_group import ProcessGroup

_USABLE = 0.8  # Of the memory. The rest is for fragments, and for what a measure misses.
# More rows at once gain a CPU nothing, and it takes fewer of a larger model's to keep it busy.
_CPU_ROWS, _CPU_ROWS_IF_SMALL, _SMALL = 4, 16, 60_000_000


class Pace(NamedTuple):
    """The recipe keys of these names, with none left open."""

    micro_batch_size: int
    gradient_checkpointing: bool
    compile: bool


def choose_pace(
    network: HeadlineModel, recipe: Recipe, group: ProcessGroup, loss_of: Callable[[int], Tensor]
) -> Pace:
    """`loss_of` runs the network on so many copies of the longest row. All workers call this."""
    is_compiled = recipe.compile
    if is_compiled is None:
        is_compiled = recipe.stage == "pretrain" and group.device.type == "cuda" and _can_compile()
    rows, is_recomputed = recipe.micro_batch_size, recipe.gradient_checkpointing
    if rows and is_recomputed is not None:
        return Pace(rows, is_recomputed, is_compiled)

    room = _room_for_activations(network, recipe, group)

    def rows_that_fit(recomputed: bool) -> int:
        undo = wrap_layers(network, recomputed=recomputed)
        one, two = (activation_bytes(network, partial(loss_of, copies)) for copies in (1, 2))
        undo()
        return group.least(1 + math.floor((room - one) / max(two - one, 1)))

    fitting = rows_that_fit(bool(is_recomputed))
    if is_recomputed is None:
        is_recomputed = fitting < (rows or 1)
        if is_recomputed:
            fitting = rows_that_fit(True)
    if not rows:
        share = math.ceil(recipe.batch_size / group.size)
        most = fitting if group.device.type == "cuda" else min(fitting, rows_on_a_cpu(network))
        rows = math.ceil(share / math.ceil(share / max(most, 1)))  # So that all are of one size.
    return Pace(rows, is_recomputed, is_compiled)


def rows_on_a_cpu(network: HeadlineModel) -> int:
    is_small = sum(each.numel() for each in network.parameters()) < _SMALL
    return _CPU_ROWS_IF_SMALL if is_small else _CPU_ROWS


def activation_bytes(network: HeadlineModel, forward: Callable[[], Tensor]) -> int:
    """What a pass would save for its backward pass. It is counted and let go, so any size fits."""
    weights = {StorageWeakRef(each.untyped_storage()) for each in network.parameters()}
    sizes: dict[StorageWeakRef, int] = {}

    def count(tensor: Tensor) -> None:
        if (storage := StorageWeakRef(tensor.untyped_storage())) not in weights:
            sizes[storage] = tensor.untyped_storage().nbytes()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, torch.as_tensor):
        forward()
    # The largest is added twice more, for temporary tensors.
    return sum(sizes.values()) + 2 * max(sizes.values(), default=0)


def _room_for_activations(network: HeadlineModel, recipe: Recipe, group: ProcessGroup) -> float:
    """What this process may have of the device, less its weights, gradients and optimizer."""
    if group.device.type == "cuda":
        free, _ = torch.cuda.mem_get_info(group.device)
        memory: float = free + torch.cuda.memory_reserved(group.device)
    else:
        memory = min(psutil.virtual_memory().total, memory_limit()) / group.size
    weights = sum(each.nbytes for each in network.parameters())
    trained = sum(each.nbytes for each in network.parameters() if each.requires_grad)
    if (adapter := network.adapters.attached) and adapter.invocation:
        weights *= 2  # A second copy of the base reads the articles.
    moments = 2 / (group.size if recipe.shard_optimizer else 1)
    return float(memory * _USABLE - weights - trained * (1 + moments))


def _can_compile() -> bool:
    return bool(find_spec("triton") and (shutil.which("gcc") or shutil.which("clang")))
