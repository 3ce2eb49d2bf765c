"""Pre-training's loss on a GPU: attention that skips other texts' blocks, and a fused softmax."""

from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention.flex_attention import create_block_mask, flex_attention
from torch.nn.functional import cross_entropy

from headsmith_shared.models.decoder import Decoder
from headsmith_trainer.data.batches import PackedBatch
from headsmith_trainer.data.cross_entropy import IGNORED

LEAST_HEAD_SIZE = 16  # That the attention kernel takes.


def compiled_loss(network: Decoder, batch: PackedBatch, smoothing: float) -> Tensor:
    """As `batch.loss`. The network's layers must be compiled, or their attention is not fused."""
    inputs, positions, labels = (
        each.to(network.device) for each in (batch.inputs, batch.positions, batch.labels)
    )
    rows, length = inputs.shape
    starts = torch.arange(length, device=network.device) - positions  # Of each token's text.
    scale = network.attention.scale

    def is_visible(row: Tensor, _head: Tensor, query: Tensor, key: Tensor) -> Tensor:
        return (key <= query) & (key >= starts[row, query])

    mask = create_block_mask(is_visible, rows, None, length, length, network.device)

    def attend(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Any:
        is_grouped = queries.size(1) != keys.size(1)
        return flex_attention(
            queries, keys, values, block_mask=mask, scale=scale, enable_gqa=bool(is_grouped)
        )

    logits = network.logits(network.hidden_states(inputs, positions, attend))
    return _compiled(_summed_loss)(logits.flatten(0, 1), labels.flatten(), smoothing)


def _summed_loss(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    return cross_entropy(
        logits.float(), labels, ignore_index=IGNORED, reduction="sum", label_smoothing=smoothing
    )


@cache
def _compiled(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return torch.compile(function)
