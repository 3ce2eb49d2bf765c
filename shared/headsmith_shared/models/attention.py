"""Attention as the families share it: a layer makes queries, keys and values, and its caller says
what they attend to. That is how one layer serves training, prefill and decoding."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

# Queries, keys and values in, mixed values out: all [batch, heads, length, head size].
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


class Attention(nn.Module):
    """Scaled dot-product attention, as a module so that the engine can swap its kernel."""

    def __init__(self, scale: float) -> None:
        super().__init__()
        self.scale = scale

    def contiguous_bias(self, bias: Tensor) -> Tensor:
        """A bias [batch, heads or 1, queries, keys] in the memory order that the kernel wants."""
        return bias.contiguous()

    def relative_bias(self, by_offset: Tensor) -> Tensor:
        """The bias for a batch of one, from [heads, each key's place less a query's]."""
        return square_bias(by_offset)

    def forward(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        """With grouped-query attention, neighbouring query heads share a key and value head.

        If `is_causal`, the queries are those of the last tokens.
        """
        count, stored = queries.size(2), keys.size(2)
        if is_causal and count < stored:  # torch would take them for the first.
            later = queries.new_full((1, 1, count, stored), -torch.inf).triu(stored - count + 1)
            return Attention.forward(self, queries, keys, values, later)
        group = queries.size(1) // keys.size(1)
        if group > 1 and bias is not None:
            # Fused GPU kernels take a bias or shared heads, not both. So a group becomes one head.
            stacked = queries.unflatten(1, (-1, group)).flatten(2, 3)
            mixed = Attention.forward(self, stacked, keys, values, bias.repeat(1, 1, group, 1))
            return mixed.reshape(queries.shape)
        return scaled_dot_product_attention(
            queries, keys, values, bias, is_causal=is_causal, scale=self.scale, enable_gqa=group > 1
        )


def square_bias(by_offset: Tensor) -> Tensor:
    """[heads, 2 * length - 1] to [1, heads, queries, keys], for a sequence attending to itself."""
    length = (by_offset.size(1) + 1) // 2
    return by_offset.contiguous().unfold(1, length, 1).flip(1).contiguous()[None]


def split_heads(hidden: Tensor, heads: int, parts: int) -> tuple[Tensor, ...]:
    """[batch, length, parts * heads * head size] to parts of [batch, heads, length, head size]."""
    return hidden.view(*hidden.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4).unbind()


def merge_heads(hidden: Tensor) -> Tensor:
    return hidden.transpose(1, 2).flatten(2)
