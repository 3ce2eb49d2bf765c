"""Small layers that families share. They are modules so that a loader can swap their kernels."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn.functional import gelu, relu, rms_norm, silu

ActivationName = Literal["relu", "gelu", "gelu_tanh", "silu"]
_ACTIVATIONS: dict[ActivationName, Callable[[Tensor], Tensor]] = {
    "relu": relu,
    "gelu": gelu,
    "gelu_tanh": partial(gelu, approximate="tanh"),
    "silu": silu,
}


class RmsNorm(nn.Module):
    """Root-mean-square layer normalisation (Zhang and Sennrich, 2019)."""

    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(width))
        self.epsilon = epsilon

    def forward(self, hidden: Tensor) -> Tensor:
        normed = rms_norm(hidden, self.weight.shape, eps=self.epsilon)
        return self.weight * normed.to(self.weight.dtype)


class Activation(nn.Module):
    """An activation function. If gated, it acts on the first half and multiplies the second."""

    def __init__(self, function: ActivationName, *, gated: bool = False) -> None:
        super().__init__()
        self.function, self.gated = function, gated

    def forward(self, hidden: Tensor) -> Tensor:
        if not self.gated:
            return _ACTIVATIONS[self.function](hidden)
        gate, value = hidden.chunk(2, dim=-1)
        return _ACTIVATIONS[self.function](gate) * value


def swap_layers(
    model: nn.Module, replace: Callable[[nn.Module], nn.Module | None]
) -> Callable[[], None]:
    """Replace each layer for which `replace` gives another. Returns a function that undoes it."""
    originals = []
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if (replacement := replace(child)) is not None:
                setattr(parent, name, replacement)
                originals.append((parent, name, child))

    def undo() -> None:
        for parent, name, child in originals:
            setattr(parent, name, child)

    return undo
