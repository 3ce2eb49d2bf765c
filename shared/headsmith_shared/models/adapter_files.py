"""Making, reading and writing an adapter, whose tensors are named and shaped as in PEFT."""

from collections.abc import Mapping
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn

from headsmith_shared.model_store.adapter_folder import AdapterConfig, read_adapter_config
from headsmith_shared.model_store.adapter_settings import MERGE
from headsmith_shared.model_store.folder import CONFIG, unusable
from headsmith_shared.models.checkpoint import Checkpoint, without_weights
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.lora import Adapter, LowRank

_DOWN, _UP = "base_model.model.{}.lora_A.weight", "base_model.model.{}.lora_B.weight"


class Target(NamedTuple):
    """A matrix that an adapter may update, and where it lies in one of our linear layers."""

    layer: str
    first_output: int
    outputs: int
    inputs: int


def targets_of(network: HeadlineModel) -> dict[str, Target]:
    """By the name of the module in transformers. A family that takes no adapters has none."""
    if not network.takes_adapters:
        return {}
    with without_weights(Path(CONFIG)):  # The network's own layers may be quantised by now.
        shapes = type(network)(network.config)
    targets = {}
    for layer, module in shapes.named_modules():
        if isinstance(module, nn.Linear) and layer != "head":
            names = shapes.checkpoint_names(f"{layer}.weight")
            widths = list(map(len, shapes.unstack(module.weight, len(names))))
            for name, end, width in zip(names, accumulate(widths), widths, strict=True):
                target = Target(layer, end - width, width, module.in_features)
                targets[name.removesuffix(".weight")] = target
    return targets


def random_adapter(network: HeadlineModel, rank: int = 4, seed: int = 0) -> Adapter | None:
    """On the CPU, it changes every layer by about a tenth, for checks. None if none fits."""
    dice, updates = torch.Generator().manual_seed(seed), {}
    for name, (layer, first, outputs, inputs) in targets_of(network).items():
        down, up = (torch.randn(rank, size, generator=dice) for size in (inputs, outputs))
        updates[name] = LowRank(layer, first, down, up, scale=0.1 / (rank * inputs) ** 0.5)
    return Adapter(updates, changes_prefill=True).requires_grad_(False) if updates else None


def new_adapter(network: HeadlineModel, config: AdapterConfig) -> Adapter:
    """An adapter that changes nothing yet, initialised as PEFT does it."""
    targets, tensors = targets_of(network), {}
    for name in filter(config.selects, targets):
        *_, outputs, inputs = targets[name]
        bound = inputs**-0.5
        tensors[_DOWN.format(name)] = torch.empty(config.r, inputs).uniform_(-bound, bound)
        tensors[_UP.format(name)] = torch.zeros(outputs, config.r)
    return adapter_from(network, config, tensors, Path())


def read_adapter(network: HeadlineModel, folder: Path) -> Adapter:
    config, tensors = read_adapter_config(folder), Checkpoint(folder)
    adapter = adapter_from(network, config, tensors, folder)
    if tensors.unread:
        cause = f"its base has no linear layer that {min(tensors.unread)} could update"
        raise unusable(folder, f"{cause}. Check the base, or else {MERGE}")
    if not adapter.updates:
        raise unusable(folder, "it holds no update")
    for name in adapter.updates:
        if not config.selects(name):
            settings = "target_modules, exclude_modules or layers_to_transform"
            raise unusable(folder, f"it holds an update to {name}, which its {settings} leaves out")
    return adapter.requires_grad_(False)


def adapter_tensors(adapter: Adapter) -> dict[str, Tensor]:
    tensors: dict[str, Tensor] = {}
    for name, each in adapter.updates.items():
        tensors |= {_DOWN.format(name): each.down, _UP.format(name): each.up.T}
    return {name: each.detach().cpu().contiguous() for name, each in tensors.items()}


def adapter_from(
    network: HeadlineModel, config: AdapterConfig, tensors: Mapping[str, Tensor], folder: Path
) -> Adapter:
    """`tensors` are named as in PEFT. `folder` is where they are from, for errors."""
    updates = {}
    for name, (layer, first_output, outputs, inputs) in targets_of(network).items():
        if _DOWN.format(name) in tensors and _UP.format(name) in tensors:
            down, up = tensors[_DOWN.format(name)], tensors[_UP.format(name)]
            if (down.shape, up.shape) != ((config.r, inputs), (outputs, config.r)):
                raise unusable(folder, f"the update to {name} does not fit its base and its rank")
            updates[name] = LowRank(layer, first_output, down, up.T, config.scale)
    if config.alora_invocation_tokens:
        return Adapter(updates, changes_prefill=False, invocation=config.alora_invocation_tokens)
    changes_prefill = any(network.is_in_prefill(each.layer) for each in updates.values())
    return Adapter(updates, changes_prefill=changes_prefill)
