"""Compiling a network's layers, and recomputing their activations in the backward pass."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def wrap_layers(
    network: nn.Module, *, recomputed: bool, compiled: bool = False
) -> Callable[[], None]:
    """Change the layers in place, so that parameters keep their names. Returns what undoes it.

    Without gradients, the plain layers run.
    """
    if compiled:  # Its splitting of graphs is for a model that is compiled whole.
        torch._dynamo.config.optimize_ddp = False
    lists = [each for each in network.modules() if isinstance(each, nn.ModuleList)]
    plain = {layer: layer.forward for each in lists for layer in each}
    for layer, forward in plain.items():
        # Without `dynamic`, each layer's number would be compiled in, up to torch's limit of eight.
        trained = torch.compile(forward, dynamic=True) if compiled else forward
        if recomputed:
            trained = partial(checkpoint, trained, use_reentrant=False)
        layer.forward = partial(_forward_by_mode, trained, forward)

    def undo() -> None:
        for layer, forward in plain.items():
            layer.forward = forward

    return undo


def _forward_by_mode(trained: Any, plain: Any, *arguments: Any) -> Any:
    return (trained if torch.is_grad_enabled() else plain)(*arguments)
