"""One decoding step's attention, in two forms that give the same results."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.kv_cache import KVCache, TokenTree


class Step(Protocol):
    """What a family's layers see of it. Queries and the like are [batch, heads, rows, size]."""

    tokens: Tensor  # [batch, rows]
    positions: Tensor

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and attend to each row's ancestors and itself."""

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        """Attend to what an encoder made of each row's prompt."""

    def remember(self, layer: int, state: Tensor) -> None:
        """Leave [batch, rows, width] for each row's children."""

    def recall(self, layer: int) -> Tensor:
        """What each row's parent left, or zeros for a first row."""


@dataclass(frozen=True)
class Context:
    """What stays the same from step to step."""

    attention: Attention
    bias_at: Callable[[Tensor], Tensor]
    prompts: KVCache
    rows: KVCache  # The same as `prompts`, unless the model has an encoder.
    carried: KVCache  # What rows leave for their children. It is empty in most families.

    @property
    def caches(self) -> set[KVCache]:
        return {self.prompts, self.rows, self.carried}


class ExactStep:
    """Article by article, so it computes no padding and no article's shapes depend on another's.

    All the rows lie along the length axis of a batch of one.
    """

    def __init__(self, context: Context, trees: Mapping[int, TokenTree], tokens: Tensor) -> None:
        self._context, self._trees, self.tokens = context, trees, tokens[None]
        positions = [tree.position for tree in trees.values() for _ in tree.distances]
        self.positions = tokens.new_tensor([positions])
        self._biases = {
            slot: context.attention.contiguous_bias(
                context.bias_at(torch.from_numpy(tree.distances[None]).to(tokens.device))
            )
            for slot, tree in trees.items()
        }

    def articles(self) -> Iterator[tuple[TokenTree, Tensor, Tensor, Tensor]]:
        """For a kernel that does the whole step: each one's bias, stored rows and stored prompt."""
        rows, prompts = self._context.rows, self._context.prompts
        for slot, tree in self._trees.items():
            yield tree, self._biases[slot], rows.whole[slot], prompts.whole[slot]

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        mixed = []
        for slot, tree in self._trees.items():
            rows, newest = tree.rows, tree.newest
            all_keys, all_values = self._context.rows.of[slot][layer]
            all_keys[:, :, newest], all_values[:, :, newest] = keys[:, :, rows], values[:, :, rows]
            stored = all_keys[:, :, : newest.stop], all_values[:, :, : newest.stop]
            mixed.append(self._context.attention(queries[:, :, rows], *stored, self._biases[slot]))
        return _joined(mixed)

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        attention, prompts = self._context.attention, self._context.prompts
        return _joined(
            [
                attention(queries[:, :, tree.rows], *prompts.of[slot][layer])
                for slot, tree in self._trees.items()
            ]
        )

    def remember(self, layer: int, state: Tensor) -> None:
        for slot, tree in self._trees.items():
            self._context.carried.of[slot][layer][0][0, :, tree.newest] = state[:, tree.rows]

    def recall(self, layer: int) -> Tensor:
        states = []
        for slot, tree in self._trees.items():
            [stored] = self._context.carried.of[slot][layer]
            parents = (tree.distances == 1).argmax(1).tolist()
            states.append(
                stored[:, :, parents] if tree.position else torch.zeros_like(stored[:, :, :1])
            )
        return _joined(states)[0]


def _joined(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=2)


class PaddedStep:
    """The first lanes all at once, each padded to one number of rows and of stored tokens.

    It never reads a value back from the device, so a CUDA graph can hold it.
    """

    def __init__(
        self,
        context: Context,
        tokens: Tensor,  # [lanes, rows], as are the next two.
        positions: Tensor,
        homes: Tensor,  # Where in its lane each row is stored.
        distances: Tensor,  # [lanes, rows, stored tokens]
        prompt_lengths: Tensor,  # [lanes]
    ) -> None:
        self._context, self.tokens, self.positions = context, tokens, positions
        self._homes, self._distances = homes[:, None, :, None], distances
        self._bias = context.attention.contiguous_bias(context.bias_at(distances))
        index = torch.arange(context.prompts.tokens, device=tokens.device)
        padding = index >= prompt_lengths[:, None, None, None]
        hiding = self._bias.new_zeros(padding.shape).masked_fill(padding, -torch.inf)
        self._prompt_bias = context.attention.contiguous_bias(hiding)

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        lanes = self._context.rows.lanes[layer, :, : len(queries)]
        lanes[0].scatter_(2, self._homes.expand_as(keys), keys)
        lanes[1].scatter_(2, self._homes.expand_as(values), values)
        stored = lanes[:, :, :, : self._distances.size(-1)]
        mixed: Tensor = self._context.attention(queries, *stored, self._bias)
        return mixed

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        prompts = self._context.prompts
        stored = prompts.lanes[layer, :, : len(queries), :, : prompts.tokens]
        mixed: Tensor = self._context.attention(queries, *stored, self._prompt_bias)
        return mixed

    def remember(self, layer: int, state: Tensor) -> None:
        lanes = self._context.carried.lanes[layer, 0, : len(state)]
        lanes.scatter_(2, self._homes.expand_as(state[:, None]), state[:, None])

    def recall(self, layer: int) -> Tensor:
        lanes, _, tokens = self._distances.shape
        stored = self._context.carried.lanes[layer, 0, :lanes, 0, :tokens]
        return (self._distances == 1).to(stored.dtype) @ stored
