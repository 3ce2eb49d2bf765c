"""Low-rank adapters (LoRA; Hu and others, 2021), and applying them to the rows of a batch."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear


class LowRank(nn.Module):
    """The update to one of a checkpoint's matrices, of which a layer here may stack several."""

    def __init__(self, layer: str, first_output: int, down: Tensor, up: Tensor, scale: float):
        """`down` is [rank, inputs], and `up` is [rank, outputs]."""
        super().__init__()
        self.layer, self.scale = layer, scale
        self.columns = slice(first_output, first_output + up.size(1))
        self.down, self.up = nn.Parameter(down.contiguous()), nn.Parameter(up.contiguous())

    def forward(self, hidden: Tensor) -> Tensor:
        return (linear(hidden.to(self.down.dtype), self.down) * self.scale) @ self.up


class Adapter(nn.Module):
    """Updates to some of a base model's linear layers. The base's weights stay as they are."""

    def __init__(
        self,
        updates: Mapping[str, LowRank],
        *,
        changes_prefill: bool,
        invocation: Sequence[int] = (),
    ) -> None:
        """`updates` are by the name of the module in transformers.

        With `invocation` tokens, it acts only from their last occurrence on, as in activated LoRA
        (Greenewald and others, 2025). Every branch of its prompt starts with them.
        """
        super().__init__()
        self.invocation = list(invocation)
        self.updates, self.changes_prefill = dict(updates), changes_prefill
        self.by_layer: dict[str, list[LowRank]] = {}
        for name, update in updates.items():
            self.add_module(name.replace(".", "-"), update)
            self.by_layer.setdefault(update.layer, []).append(update)

    def split(self, prompt: Sequence[int]) -> tuple[list[int], list[int]]:
        """The trunk of a flat prompt, and the branch on which an activated adapter acts."""
        tokens, length = list(prompt), len(self.invocation)
        for start in range(len(tokens) - length, -1, -1):
            if tokens[start : start + length] == self.invocation:
                return tokens[:start], tokens[start:]
        raise ValueError("the prompt lacks the adapter's invocation tokens")

    @torch.no_grad()
    def merge_into(self, network: nn.Module) -> None:
        for each in self.updates.values():
            weight = network.get_parameter(f"{each.layer}.weight")
            weight[each.columns] += each.scale * each.up.T @ each.down


# An index into a layer's input [batch, rows, width], and the adapter for those rows.
Segment = tuple[Any, Adapter]


class AdapterHooks:
    """Adds to a network's linear layers, whatever their kernels, the updates of each row's adapter.

    Each segment has its own products, so its result does not depend on the rest of the batch.
    """

    def __init__(self, network: nn.Module) -> None:
        self._network, self._hooked = network, set[str]()
        self._segments: Sequence[Segment] = ()
        self.attached: Adapter | None = None

    def attach(self, adapter: Adapter) -> None:
        """Make the adapter the only part of the network that learns, and apply it to all rows."""
        self._network.requires_grad_(False).add_module("adapter", adapter.requires_grad_(True))
        self._hook(adapter)
        self.attached, self._segments = adapter, [(..., adapter)]

    @contextmanager
    def applied(self, segments: Sequence[Segment], *, in_trunk: bool = False) -> Iterator[None]:
        for _, adapter in segments:
            self._hook(adapter)
        before, self._segments = self._segments, segments or self._segments
        if in_trunk:
            self._segments = [each for each in self._segments if each[1].changes_prefill]
        try:
            yield
        finally:
            self._segments = before

    def _hook(self, adapter: Adapter) -> None:
        for layer in adapter.by_layer.keys() - self._hooked:
            self._network.get_submodule(layer).register_forward_hook(partial(self._add, layer))
            self._hooked.add(layer)

    def _add(self, layer: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        for rows, adapter in self._segments:
            for update in adapter.by_layer.get(layer, ()):
                output[rows][..., update.columns].add_(update(inputs[0][rows]))
