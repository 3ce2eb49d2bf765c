"""Replacements for a model's layers, and a decode step, that run on the Triton kernels."""

from functools import partial

import torch
from torch import Tensor, nn

from headsmith_generator.engine.cuda import kernels
from headsmith_generator.engine.cuda.padded_step import PaddedStep
from headsmith_shared.models.decode_step import StepContext
from headsmith_shared.models.decoder import PositionEncoder
from headsmith_shared.models.layers import Activation, RmsNorm
from headsmith_shared.models.llama.rotary import Rotary


class FusedRmsNorm(nn.Module):
    """`RmsNorm` in one kernel."""

    def __init__(self, norm: RmsNorm) -> None:
        super().__init__()
        self.weight, self._epsilon = norm.weight, norm.epsilon

    def forward(self, hidden: Tensor) -> Tensor:
        return kernels.rms_norm(hidden, self.weight, self._epsilon)


class FusedGate(nn.Module):
    """A gated `Activation` in one kernel."""

    def __init__(self, activation: Activation) -> None:
        super().__init__()
        self._is_silu = activation.function == "silu"

    def forward(self, hidden: Tensor) -> Tensor:
        return kernels.gate(hidden, is_silu=self._is_silu)


class FusedRotary(nn.Module):
    """`Rotary`, with one kernel for each rotation."""

    def __init__(self, rotary: Rotary) -> None:
        super().__init__()
        self._cos_and_sin = rotary.cos_and_sin

    def at(self, positions: Tensor) -> PositionEncoder:
        cos, sin = self._cos_and_sin(positions)
        return partial(kernels.rotate, cos=cos, sin=sin)


def fused(layer: nn.Module) -> nn.Module | None:
    """The replacement for a layer, if there is any."""
    match layer:
        case RmsNorm():
            return FusedRmsNorm(layer)
        case Activation(gated=True, function="silu" | "gelu_tanh"):
            return FusedGate(layer)
        case Rotary():
            return FusedRotary(layer)
    return None


def bias_by_distance(context: StepContext) -> Tensor | None:
    """[heads, distance], for a model whose attention has such a bias."""
    distances = torch.arange(context.rows.tokens, device=context.rows.buffer.device)
    table = context.bias_at(distances[None, None])
    return table[0, :, 0].contiguous() if table.size(1) > 1 else None


class FusedStep(PaddedStep):
    """A `PaddedStep` whose attention also stores the rows, and reads only what a slot holds.

    Each of its programs holds all of a slot's new rows, so it is only for a search's few.
    """

    def __init__(
        self,
        context: StepContext,
        bias: Tensor | None,
        tokens: Tensor,
        positions: Tensor,
        cache_positions: Tensor,
        distances: Tensor,
        prompt_lengths: Tensor,
    ) -> None:
        self._context, self.tokens, self.positions = context, tokens, positions
        self._tree = kernels.Tree(cache_positions, context.rows.tokens, distances, bias)
        self._prompt_lengths = prompt_lengths

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        cache, scale = self._context.rows.buffer[layer], self._context.attention.scale
        return kernels.attend(queries, cache, scale, new=(keys, values), tree=self._tree)

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        cache, scale = self._context.prompts.buffer[layer], self._context.attention.scale
        return kernels.attend(queries, cache, scale, lengths=self._prompt_lengths)
