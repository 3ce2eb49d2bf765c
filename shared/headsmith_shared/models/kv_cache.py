"""The KV cache for beam search, in which keys and values are stored once and never reordered.

An article's tokens form a tree: a trunk, its branches, and their beams. Its cache holds them in the
order in which they were computed, and a hypothesis is an attention mask that picks out its
ancestors. When beams are reordered, only the masks move. All of an article's beams attend in one
call. The cache is here, and not in the engine, because the trainer decodes samples with it too.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headsmith_shared.models.branches import MASKED, Trie

# Takes a layer's number, and its keys and values [batch, heads, tokens, head size].
StoreKV = Callable[[int, Tensor, Tensor], None]
_ALIGNMENT = 16  # GPU attention kernels want lengths that are multiples of this.


class TokenTree:
    """Records, on the host, which cached tokens each of an article's newest rows descends from."""

    def __init__(self, trie: Trie) -> None:
        """Its first rows are the ends of the branches, and count as the rows before row 0."""
        self.positions: list[int] = trie.positions[trie.ends].tolist()  # In their own sequences.
        # [newest rows, cached tokens]: how far back an ancestor stands. Negative for other tokens.
        self.distances: NDArray[np.int32] = trie.distances[trie.ends]
        self._first_row = -len(trie.ends)  # Where the newest rows begin in their step's batch.

    def grow(self, parents: Sequence[int], first_row: int) -> None:
        """Add a row under each of `parents`, which are rows of the previous step's batch."""
        own = [each - self._first_row for each in parents]
        inherited = self.distances.take(own, axis=0) + 1
        self.distances = np.concatenate([inherited, _only_themselves(len(own))], axis=1)
        self.positions = [self.positions[each] + 1 for each in own]
        self._first_row = first_row


@lru_cache(64)
def _only_themselves(rows: int) -> NDArray[np.int32]:
    """The distances among new rows, none of which descends from another."""
    return np.where(np.eye(rows), 0, MASKED).astype(np.int32)


class CacheShape(NamedTuple):
    """What a cache holds for one token."""

    layers: int
    heads: int
    head_size: int
    kinds: int = 2  # Keys and values.


class KVCache:
    """Keys and values for a batch of articles, each in a slot that is allocated once.

    An article that is too large for its slot gets an overflow allocation of its own.
    """

    def __init__(self, like: Tensor, shape: CacheShape, slots: int, tokens: int) -> None:
        self.tokens = math.ceil(tokens / _ALIGNMENT) * _ALIGNMENT
        self._like, self._shape = like, shape
        # [layers, kinds, slots, heads, tokens, head size]. A padded step writes its padding rows
        # to the spare room past `tokens`.
        self.buffer = self._allocate(slots, self.tokens + _ALIGNMENT)
        self.storage: dict[int, Tensor] = {}  # Each slot's part, with the axes of `buffer`.
        self.overflow: set[int] = set()

    def reserve(self, slot: int, tokens: int) -> None:
        if slot < self.buffer.size(2) and tokens <= self.tokens:
            storage = self.buffer[:, :, slot : slot + 1, :, :tokens]
        else:
            storage = self._allocate(1, tokens)
            self.overflow.add(slot)
        self.storage[slot] = storage

    def release(self, slot: int) -> None:
        del self.storage[slot]
        self.overflow.discard(slot)

    def release_all(self) -> None:
        for slot in list(self.storage):
            self.release(slot)

    def copy_in(self, source: int, target: int, tokens: int) -> None:
        """Copy the first tokens of a preallocated slot to a reserved one."""
        self.storage[target][:, :, 0, :, :tokens] = self.buffer[:, :, source, :, :tokens]

    def copy_back(self, slot: int, tokens: int) -> bool:
        """Copy the first tokens of an overflow to its slot's own place, if they fit there."""
        if slot >= self.buffer.size(2) or tokens > self.tokens:
            return False
        self.buffer[:, :, slot, :, :tokens] = self.storage[slot][:, :, 0, :, :tokens]
        return True

    def writer_for(self, slots: Sequence[int], lengths: Sequence[int]) -> StoreKV:
        """A function that stores a right-padded batch of prompts' keys and values in `slots`."""
        targets = [self.storage[slot] for slot in slots]
        in_one_copy = len(slots) > 1 and self.overflow.isdisjoint(slots)
        index = torch.tensor(slots, device=self.buffer.device)

        def store(layer: int, keys: Tensor, values: Tensor) -> None:
            for kind, made in enumerate((keys, values)):
                if in_one_copy:
                    self.buffer[layer, kind][index, :, : made.size(2)] = made
                    continue
                for target, own, length in zip(targets, made, lengths, strict=True):
                    target[layer, kind, 0, :, :length] = own[:, :length]

        return store

    def _allocate(self, slots: int, tokens: int) -> Tensor:
        layers, heads, head_size, kinds = self._shape
        return self._like.new_empty(layers, kinds, slots, heads, tokens, head_size)
