"""Cross-entropy that needs little memory beyond the logits.

The logits are a step's largest tensor, and torch's own loss makes three more of their size in
float32. This one works in chunks, and overwrites the logits with their gradient.
"""

from typing import Any

import torch
from torch import Tensor

IGNORED = -100
# Elements in a chunk: enough to fill a CPU's cache, or to keep a GPU busy.
_PIECE = {"cpu": 2**20, "cuda": 2**26}


def summed_cross_entropy(logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """Sum the loss of `logits`, [..., vocabulary], against `labels`, [...].

    Labels that equal IGNORED are skipped. The backward pass overwrites `logits`.
    """
    loss: Tensor = _CrossEntropy.apply(logits.flatten(0, -2), labels.reshape(-1, 1), smoothing)
    return loss


class _CrossEntropy(torch.autograd.Function):
    """The autograd function, for logits of [tokens, vocabulary] and labels of [tokens, 1]."""

    @staticmethod
    def forward(context: Any, logits: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        context.rows = max(1, _PIECE.get(logits.device.type, logits.numel()) // logits.size(1))
        pieces = logits.split(context.rows)
        normaliser = torch.cat([each.float().logsumexp(1, keepdim=True) for each in pieces])
        is_target, labels = labels != IGNORED, labels.clamp(min=0)
        losses = normaliser - (1 - smoothing) * logits.gather(1, labels).float()
        if smoothing:
            losses -= smoothing * torch.cat([each.float().mean(1, keepdim=True) for each in pieces])
        context.smoothing = smoothing
        context.save_for_backward(logits, labels, is_target, normaliser)
        return losses.where(is_target, 0).sum()

    @staticmethod
    def backward(context: Any, upstream: Tensor) -> tuple[Tensor, None, None]:
        logits, *by_row = (each.detach() for each in context.saved_tensors)
        pieces = (each.split(context.rows) for each in (logits, *by_row))
        for piece, labels, is_target, normaliser in zip(*pieces, strict=True):
            gradient = piece.float().sub_(normaliser).exp_()
            gradient.scatter_add_(1, labels, torch.full_like(normaliser, context.smoothing - 1))
            if context.smoothing:
                gradient -= context.smoothing / logits.size(1)
            # The loss scale is applied in float32, or small values would underflow in float16.
            piece.copy_(gradient.mul_(upstream * is_target))
        return logits, None, None
