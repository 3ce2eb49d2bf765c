"""Any mix of adapters inside one CUDA graph: their weights in fixed buffers, which rows index."""

import math
from collections import Counter
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import torch
import triton
from torch import Tensor, nn

from headsmith_generator.engine.cuda.adapter_kernels import add_updates
from headsmith_shared.models.adapter_files import targets_of
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.lora import Adapter

_RANK = 16  # That of the `adapter` recipe.
_MOST_PASSES = 4


class AdapterBank:
    """Room for `size` adapters of the usual rank. Loading one needs no new graph.

    An adapter of a higher rank takes several places, and a step passes through each in turn.
    """

    def __init__(self, network: HeadlineModel, size: int) -> None:
        self._network = network
        self._free = list(range(size))
        self._held: dict[Adapter, list[int]] = {}  # The longest unused come first.
        self._down: dict[str, Tensor] = {}  # By layer: [places, rank, inputs]
        self._up: dict[str, Tensor] = {}  # [places, rank, outputs]
        # A layer may stack several matrices, such as those of the queries, keys and values.
        for layer, matrices in Counter(e.layer for e in targets_of(network).values()).items():
            weight = network.get_parameter(f"{layer}.weight")
            rank = triton.next_power_of_2(matrices * _RANK)
            self._down[layer] = weight.new_zeros(size, rank, weight.size(1))
            self._up[layer] = weight.new_zeros(size, rank, weight.size(0))

    def places_for(self, adapter: Adapter, in_use: Container[Adapter]) -> list[int]:
        """Load it if need be, in place of others that are not `in_use`. Empty if it cannot fit."""
        if adapter in self._held:
            self._held[adapter] = self._held.pop(adapter)
            return self._held[adapter]
        needed = max(
            math.ceil(sum(len(each.down) for each in updates) / self._down[layer].size(1))
            for layer, updates in adapter.by_layer.items()
        )
        unused = [each for each in self._held if each not in in_use]
        room = len(self._free) + sum(len(self._held[each]) for each in unused)
        if needed > min(room, _MOST_PASSES):
            return []
        while len(self._free) < needed:
            self._free += self._held.pop(unused.pop(0))
        places = self._free[:needed]
        self._load(adapter, places)
        self._held[adapter], self._free = places, self._free[needed:]
        return places

    @contextmanager
    def applied(self, places: Tensor) -> Iterator[None]:
        """`places` is [passes, groups]. A layer's rows are divided evenly among the groups."""
        with ExitStack() as hooks:
            if len(places):
                for name in self._down:
                    layer, add = self._network.get_submodule(name), partial(self._add, name, places)
                    hooks.enter_context(layer.register_forward_hook(add))
            yield

    @torch.no_grad()
    def _load(self, adapter: Adapter, places: list[int]) -> None:
        for layer, down in self._down.items():
            up, ranks = self._up[layer], len(places) * down.size(1)
            downs, ups = down.new_zeros(ranks, down.size(2)), up.new_zeros(ranks, up.size(2))
            first = 0
            for update in adapter.by_layer.get(layer, ()):
                own = slice(first, first + len(update.down))
                downs[own], ups[own, update.columns] = update.down, update.up * update.scale
                first = own.stop
            pieces = downs.chunk(len(places)), ups.chunk(len(places))
            for place, its_down, its_up in zip(places, *pieces, strict=True):
                down[place], up[place] = its_down, its_up

    def _add(
        self, layer: str, places: Tensor, _: nn.Module, given: tuple[Tensor, ...], output: Tensor
    ) -> None:
        groups = places.size(1)
        hidden = given[0].contiguous().view(groups, -1, given[0].size(-1))
        out = output.view(groups, -1, output.size(-1))
        for each in places:
            add_updates(hidden, out, self._down[layer], self._up[layer], each)
