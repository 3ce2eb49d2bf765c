"""Attention as the families share it: a layer makes queries, keys and values, and its caller says
what they attend to. That is how one layer serves training, prefill and decoding."""

from collections.abc import Callable

from torch import Tensor

# Queries, keys and values in, mixed values out: all [batch, heads, length, head size].
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]


def split_heads(hidden: Tensor, heads: int, parts: int) -> tuple[Tensor, ...]:
    """[batch, length, parts * heads * head size] to parts of [batch, heads, length, head size]."""
    return hidden.view(*hidden.shape[:2], parts, heads, -1).permute(2, 0, 3, 1, 4).unbind()


def merge_heads(hidden: Tensor) -> Tensor:
    return hidden.transpose(1, 2).flatten(2)
