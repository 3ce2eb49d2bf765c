"""Keys and values for beam search, stored once and never reordered.

An article's hypotheses form a tree whose trunk is the prompt. Its cache is that tree's tokens in
the order they were computed, and a hypothesis is a mask over them that picks out its ancestors.
When beams reorder, only the masks move. All of an article's beams attend in one call.
"""

from collections.abc import Mapping, Sequence
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


class TokenTree:
    """The self-attention cache of one article."""

    def __init__(
        self, like: Tensor, layers: int, heads: int, head_size: int, trunk: int, max_rows: int
    ) -> None:
        shape = (layers, 1, heads, trunk + max_rows, head_size)
        self._keys, self._values = like.new_empty(shape), like.new_empty(shape)
        self.position = trunk - 1  # Of the newest rows, within their own sequences.
        self.positions = torch.arange(trunk, device=like.device)  # Of every stored token.
        self.visible = like.new_ones(1, trunk, dtype=torch.bool)  # [newest rows, stored tokens]
        self._first_row = -1  # Where the newest rows began in their step's batch.

    def grow(self, parents: Tensor, first_row: int) -> None:
        """Add a row under each of `parents`, which are rows of the previous step's batch."""
        rows = len(parents)
        itself = torch.eye(rows, dtype=torch.bool, device=parents.device)
        self.visible = torch.cat([self.visible[parents - self._first_row], itself], dim=1)
        self.position += 1
        self.positions = torch.cat([self.positions, parents.new_full((rows,), self.position)])
        self._first_row = first_row

    def store(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Write the newest tokens' keys and values. Returns views of all that are stored."""
        end = len(self.positions)
        start = end - keys.size(2)
        self._keys[layer, :, :, start:end] = keys
        self._values[layer, :, :, start:end] = values
        return self._keys[layer, :, :, :end], self._values[layer, :, :, :end]


class Step:
    """One decoding step over many trees. Its rows lie along the length axis of a batch of one."""

    def __init__(self, trees: Mapping[int, TokenTree], parents: Tensor, slots: Tensor) -> None:
        self.rows: dict[int, slice] = {}
        start = 0
        for slot, run in groupby(slots.tolist()):
            rows = self.rows[slot] = slice(start, start + len(list(run)))
            trees[slot].grow(parents[rows], first_row=start)
            start = rows.stop
        self.trees = [trees[slot] for slot in self.rows]

    def positions(self) -> Tensor:
        return torch.cat([tree.positions[-len(tree.visible) :] for tree in self.trees])

    def attend(
        self,
        layer: int,
        masks: Sequence[Tensor],
        scale: float,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
    ) -> Tensor:
        """Self-attention, with a mask or an additive bias [..., rows, stored tokens] a tree."""
        mixed = [
            scaled_dot_product_attention(
                queries[:, :, rows],
                *tree.store(layer, keys[:, :, rows], values[:, :, rows]),
                attn_mask=mask,
                scale=scale,
            )
            for tree, rows, mask in zip(self.trees, self.rows.values(), masks, strict=True)
        ]
        return torch.cat(mixed, dim=2)
