"""Keys and values for beam search, stored once and never reordered.

An article's hypotheses form a tree whose trunk is the prompt. Its cache is that tree's tokens in
the order they were computed, and a hypothesis is a mask over them that picks out its ancestors.
When beams reorder, only the masks move. All of an article's beams attend in one call.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Numbers = NDArray[np.int32]
StoreKV = Callable[[int, Tensor, Tensor], None]  # Takes a layer's number, keys and values.
UNSEEN = -(2**30)  # As a distance, it stays negative however often it is counted up.
_ALIGNMENT = 16  # GPU attention kernels want lengths that are multiples of this.


class TokenTree:
    """Which of an article's stored tokens each of its newest rows descends from. On the host."""

    def __init__(self, trunk: int) -> None:
        self.position = trunk - 1  # Of the newest rows, within their own sequences.
        # [newest rows, stored tokens]: how far back an ancestor stands. Negative for the rest.
        self.distances: Numbers = np.arange(trunk - 1, -1, -1, dtype=np.int32)[None]
        self.rows = slice(-1, 0)  # Where the newest rows are in their step's batch.

    def grow(self, parents: Sequence[int], first_row: int) -> None:
        """Add a row under each of `parents`, which are rows of the previous step's batch."""
        itself = np.full((len(parents), len(parents)), UNSEEN, np.int32)
        np.fill_diagonal(itself, 0)
        ancestors = self.distances[np.subtract(parents, self.rows.start)] + 1
        self.distances = np.concatenate([ancestors, itself], axis=1)
        self.position += 1
        self.rows = slice(first_row, first_row + len(parents))

    @property
    def newest(self) -> slice:
        """Where the newest rows are among the stored tokens."""
        rows, stored = self.distances.shape
        return slice(stored - rows, stored)


class CacheShape(NamedTuple):
    layers: int
    heads: int
    head_size: int
    kinds: int = 2  # Keys and values.


class KVCache:
    """One lane for each slot, allocated once. An article that outgrows a lane is stored aside."""

    def __init__(self, like: Tensor, shape: CacheShape, lanes: int, tokens: int) -> None:
        self.tokens = math.ceil(tokens / _ALIGNMENT) * _ALIGNMENT
        self._like, self._shape = like, shape
        # The room past a lane's end takes what a step with fixed shapes writes for its padding.
        self.lanes = self._allocate(lanes, self.tokens + _ALIGNMENT)
        self.whole: dict[int, Tensor] = {}  # What each slot has, with the axes of `lanes`.
        self.of: dict[int, list[tuple[Tensor, ...]]] = {}  # A slot's keys and values, by layer.
        self.aside: set[int] = set()

    def reserve(self, slot: int, tokens: int) -> None:
        if slot < self.lanes.size(2) and tokens <= self.tokens:
            storage = self.lanes[:, :, slot : slot + 1, :, :tokens]
        else:
            storage = self._allocate(1, tokens)
            self.aside.add(slot)
        self.whole[slot], self.of[slot] = storage, [layer.unbind() for layer in storage]

    def release(self, slot: int) -> None:
        del self.whole[slot], self.of[slot]
        self.aside.discard(slot)

    def release_all(self) -> None:
        self.whole.clear()
        self.of.clear()
        self.aside.clear()

    def writer_for(self, slots: Sequence[int], lengths: Sequence[int]) -> StoreKV:
        """Stores what a batch of prompts, padded on the right, yields for these slots."""
        homes = [self.of[slot] for slot in slots]
        together = len(slots) > 1 and self.aside.isdisjoint(slots)
        lanes = torch.tensor(slots, device=self.lanes.device)

        def keep(layer: int, keys: Tensor, values: Tensor) -> None:
            for kind, made in enumerate((keys, values)):
                if together:
                    self.lanes[layer, kind][lanes, :, : made.size(2)] = made
                    continue
                for home, own, length in zip(homes, made, lengths, strict=True):
                    home[layer][kind][0, :, :length] = own[:, :length]

        return keep

    def _allocate(self, lanes: int, tokens: int) -> Tensor:
        layers, heads, head_size, kinds = self._shape
        return self._like.new_empty(layers, kinds, lanes, heads, tokens, head_size)
