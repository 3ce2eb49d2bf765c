"""The attention of one decode step, over the KV cache."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.kv_cache import KVCache, TokenTree
from headsmith_shared.models.lora import Adapter


class Step(Protocol):
    """What a model's layers call during a decode step. Queries are [batch, heads, rows, size]."""

    tokens: Tensor  # [batch, rows]
    positions: Tensor

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and attend to each row's ancestors and itself."""

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        """Attend to the encoder's output for each row's prompt."""

    def save_state(self, layer: int, state: Tensor) -> None:
        """Keep a recurrent state [batch, rows, width] for each row's children."""

    def parent_state(self, layer: int) -> Tensor:
        """The state that each row's parent saved, or zeros for a first row."""


@dataclass(frozen=True)
class StepContext:
    """The attention kernel and the caches, which stay the same from step to step."""

    attention: Attention
    bias_at: Callable[[Tensor], Tensor]
    prompts: KVCache
    rows: KVCache  # The same as `prompts`, unless the model has an encoder.
    recurrent: KVCache  # What `save_state` keeps. It is empty in most families.

    @property
    def caches(self) -> set[KVCache]:
        return {self.prompts, self.rows, self.recurrent}


class ExactStep:
    """A `Step` that attends article by article, so no result depends on the rest of the batch.

    It computes no padding. All the rows lie along the length axis of a batch of one.
    """

    def __init__(
        self,
        context: StepContext,
        trees: Mapping[int, TokenTree],
        tokens: Tensor,
        adapters: Mapping[int, Adapter],
    ) -> None:
        self._context, self._trees, self.tokens = context, trees, tokens[None]
        # The rows of each article that has an adapter, with that adapter.
        self.adapters = [(trees[slot].rows, adapters[slot]) for slot in trees if slot in adapters]
        positions = [each for tree in trees.values() for each in tree.positions.tolist()]
        self.positions = self._on_device(torch.tensor([positions]))
        self._biases = {
            slot: context.attention.contiguous_bias(
                context.bias_at(self._on_device(torch.tensor(tree.distances[None])))
            )
            for slot, tree in trees.items()
        }

    def articles(self) -> Iterator[tuple[TokenTree, Tensor, Tensor, Tensor]]:
        """Each article's tree, bias, cached rows and cached prompt, for a fused kernel."""
        rows, prompts = self._context.rows, self._context.prompts
        for slot, tree in self._trees.items():
            yield tree, self._biases[slot], rows.storage[slot], prompts.storage[slot]

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        mixed = []
        for slot, tree in self._trees.items():
            rows, newest = tree.rows, tree.newest
            all_keys, all_values = self._context.rows.layers[slot][layer]
            all_keys[:, :, newest], all_values[:, :, newest] = keys[:, :, rows], values[:, :, rows]
            stored = all_keys[:, :, : newest.stop], all_values[:, :, : newest.stop]
            mixed.append(self._context.attention(queries[:, :, rows], *stored, self._biases[slot]))
        return _concatenated(mixed)

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        attention, prompts = self._context.attention, self._context.prompts
        return _concatenated(
            [
                attention(queries[:, :, tree.rows], *prompts.layers[slot][layer])
                for slot, tree in self._trees.items()
            ]
        )

    def save_state(self, layer: int, state: Tensor) -> None:
        for slot, tree in self._trees.items():
            self._context.recurrent.layers[slot][layer][0][0, :, tree.newest] = state[:, tree.rows]

    def parent_state(self, layer: int) -> Tensor:
        states = []
        for slot, tree in self._trees.items():
            [stored] = self._context.recurrent.layers[slot][layer]
            parents = self._on_device(torch.from_numpy((tree.distances == 1).argmax(1)))
            states.append(
                stored[:, :, parents] if tree.positions[0] else torch.zeros_like(stored[:, :, :1])
            )
        return _concatenated(states)[0]

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.tokens.device, non_blocking=True)


def _concatenated(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=2)
