"""Dropout that is quick on a CPU too.

There torch draws one random double for each element, on one core, which is a quarter of a T5
training step. Sixteen bits an element, drawn in bulk, are enough.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, scaled_dot_product_attention

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """`nn.Dropout`, with its mask drawn in bulk on a CPU."""

    def forward(self, hidden: Tensor) -> Tensor:
        if not (self.training and self.p and _is_slow(hidden)):
            return dropout(hidden, self.p, self.training)
        return hidden * _kept(hidden, self.p).div_(1 - self.p)


def unscaled_attention(
    queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, rate: float
) -> Tensor:
    """`mask` is true where a key may be seen, or is added to the scores."""
    if not (rate and _is_slow(queries)):
        return scaled_dot_product_attention(queries, keys, values, mask, rate, scale=1.0)
    scores = (queries @ keys.transpose(-1, -2)).float()
    if mask is not None:
        scores += mask if mask.is_floating_point() else torch.where(mask, 0.0, -torch.inf)
    weights = scores.softmax(-1)
    return (weights * _kept(weights, rate)).to(values.dtype) @ values / (1 - rate)


def _is_slow(tensor: Tensor) -> bool:
    return tensor.device.type == "cpu" and not torch.compiler.is_compiling()


def _kept(like: Tensor, rate: float) -> Tensor:
    """A mask of ones and zeros. Its seed comes from torch, so `torch.manual_seed` decides it."""
    size, seed = like.numel(), int(torch.randint(2**62, ()))
    draws = np.random.SFC64(seed).random_raw(math.ceil(size / 4)).view(np.uint16)[:size]
    is_kept = (draws >= round(rate * _LEVELS)).view(np.uint8)  # torch converts booleans slowly.
    return torch.from_numpy(is_kept).view(like.shape).to(like.dtype)
