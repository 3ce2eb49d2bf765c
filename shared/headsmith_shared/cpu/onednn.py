"""A faster float32 kernel for linear layers on the CPU, swapped in at load."""

import torch
from torch import Tensor, nn


class PackedLinear(nn.Module):
    """A float32 linear layer whose weights are laid out once for oneDNN. It cannot be trained.

    The usual kernel lays them out again on every call, which takes longer than the product itself
    for the few rows of a decode step.
    """

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        typical_rows = 8
        self._packed = torch.ops.mkldnn._reorder_linear_weight(linear.weight.detach(), typical_rows)
        self._bias = None if linear.bias is None else linear.bias.detach()

    def forward(self, hidden: Tensor) -> Tensor:
        product: Tensor = torch.ops.mkldnn._linear_pointwise(
            hidden, self._packed, self._bias, "none", [], ""
        )
        return product

    @classmethod
    def works(cls) -> bool:
        """The operators are torch's own but private, and not in every build, so try them."""
        linear, hidden = nn.Linear(32, 16), torch.ones(1, 3, 32)
        try:
            with torch.no_grad():
                return torch.allclose(cls(linear)(hidden), linear(hidden), atol=1e-4)
        except (AttributeError, RuntimeError):
            return False
