"""Replacements for a model's layers that run on the C kernels. They take and give float32."""

import math
from collections.abc import Sequence
from ctypes import CDLL
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from headsmith_generator.engine.cpu.library import AttentionTask, Layer, Matrices
from headsmith_shared.models.attention import Attention
from headsmith_shared.models.layers import Activation, RmsNorm

_ACTIVATIONS = {"relu": 0, "gelu_tanh": 1, "silu": 2}  # As rows.c numbers them.


@dataclass(frozen=True)
class InputStatistics:
    """The mean and standard deviation of a linear layer's inputs, for each channel."""

    mean: Tensor
    spread: Tensor


class Int8Linear(nn.Module):
    """A linear layer with int8 weights, whose inputs are quantised row by row.

    Inputs are first centred, and balanced against the weights as in SmoothQuant (Xiao and others,
    2023). Neither changes the product, and both reduce the rounding error.
    """

    def __init__(self, kernels: CDLL, linear: nn.Linear, tensors: Sequence[Tensor]) -> None:
        """`linear` gives only the shape. `tensors` are those of an earlier layer of that shape."""
        super().__init__()
        outputs, inputs = linear.weight.shape
        self.tensors, self._multiply = tensors, kernels.multiply
        self.layer = Layer(inputs, outputs, _round_up(inputs, 64), *map(Tensor.data_ptr, tensors))

    @classmethod
    def quantised(cls, kernels: CDLL, linear: nn.Linear, seen: InputStatistics) -> Self:
        weight, (outputs, inputs) = checked_rows(linear.weight.detach()), linear.weight.shape
        depth, columns = _round_up(inputs, 64), _round_up(outputs, kernels.panel_width())
        # A channel that was quiet in the sample may not be so in another article.
        spread = seen.spread + seen.spread.mean() / 2 + 1e-12
        strength = weight.square().mean(0).sqrt()
        balance = ((strength + strength.mean() / 100 + 1e-12) / spread).sqrt()
        bias = weight @ seen.mean + (0 if linear.bias is None else linear.bias.detach())
        tensors = (
            pad(seen.mean, (0, depth - inputs)),
            pad(balance, (0, depth - inputs), value=1),
            torch.zeros(columns * depth, dtype=torch.int8),
            torch.zeros(columns),
            torch.zeros(columns, dtype=torch.int32),
            pad(bias, (0, columns - outputs)),
        )
        result = cls(kernels, linear, tensors)
        kernels.pack(result.layer, weight.data_ptr(), torch.get_num_threads())
        return result

    def forward(self, hidden: Tensor) -> Tensor:
        layer, hidden = self.layer, checked_rows(hidden, self.layer.inputs)
        rows = hidden.numel() // layer.inputs
        output = torch.empty((*hidden.shape[:-1], layer.outputs))
        scratch = torch.empty(rows * (layer.depth + 4), dtype=torch.int8)
        self._multiply(
            layer,
            hidden.data_ptr(),
            rows,
            scratch.data_ptr(),
            output.data_ptr(),
            torch.get_num_threads(),
        )
        return output


class NativeRmsNorm(nn.Module):
    """`RmsNorm` on the C kernel."""

    def __init__(self, kernels: CDLL, norm: RmsNorm) -> None:
        super().__init__()
        self._run, self._epsilon = kernels.rms_norm, norm.epsilon
        self.weight = checked_rows(norm.weight.data)
        self._width = len(self.weight)

    def forward(self, hidden: Tensor) -> Tensor:
        hidden = checked_rows(hidden, self._width)
        output = torch.empty_like(hidden)
        self._run(
            hidden.data_ptr(),
            hidden.numel() // self._width,
            self._width,
            self.weight.data_ptr(),
            self._epsilon,
            output.data_ptr(),
            torch.get_num_threads(),
        )
        return output


class NativeActivation(nn.Module):
    """`Activation` on the C kernel."""

    def __init__(self, kernels: CDLL, activation: Activation) -> None:
        super().__init__()
        self._run, self.function = kernels.activate, _ACTIVATIONS[activation.function]
        self.gated = activation.gated

    def forward(self, hidden: Tensor) -> Tensor:
        *leading, width = (hidden := checked_rows(hidden)).shape
        width //= 2 if self.gated else 1
        output = torch.empty((*leading, width))
        self._run(
            hidden.data_ptr(),
            math.prod(leading),
            width,
            self.function,
            self.gated,
            output.data_ptr(),
            torch.get_num_threads(),
        )
        return output


class NativeAttention(Attention):
    """`Attention` on the C kernel, for a batch of one."""

    def __init__(self, kernels: CDLL, attention: Attention) -> None:
        super().__init__(attention.scale)
        self._run, self._panel = kernels.attend, kernels.panel_width()

    def contiguous_bias(self, bias: Tensor) -> Tensor:
        return bias.mT.contiguous().mT

    def forward(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        batch, heads, count, size = queries.shape
        if batch > 1:
            return super().forward(queries, keys, values, bias, is_causal)
        threads, stored = torch.get_num_threads(), keys.size(2)
        by_key, _held = (Matrices(), None) if bias is None else bias_by_key(bias, count, stored)
        output = torch.empty(1, count, heads, size).transpose(1, 2)  # As the next layer reads it.
        scratch = torch.empty(threads * (2 * size + stored) * self._panel)
        task = AttentionTask(
            *map(_matrices, (queries, keys, values, output)),
            *(by_key, heads, count, stored, size, is_causal, heads // keys.size(1)),
            *(self.scale, scratch.data_ptr()),
        )
        self._run(task, threads)
        return output


def native(kernels: CDLL, layer: nn.Module) -> nn.Module | None:
    """The C replacement for a layer other than a linear one, if there is any."""
    match layer:
        case RmsNorm():
            return NativeRmsNorm(kernels, layer)
        case Activation() if layer.function in _ACTIVATIONS:
            return NativeActivation(kernels, layer)
        case Attention() if type(layer) is Attention:
            return NativeAttention(kernels, layer)
    return None


def bias_by_key(bias: Tensor, queries: int, keys: int) -> tuple[Matrices, Tensor]:
    """A bias as the kernel takes it, and the tensor that the caller must keep alive meanwhile."""
    bias = checked_rows(bias.expand(1, -1, queries, keys).mT)  # No copy, if it was laid out.
    return Matrices(bias.data_ptr(), keys * queries * (bias.size(1) > 1), queries), bias


def checked_rows(tensor: Tensor, width: int | None = None) -> Tensor:
    """C trusts the pointer that it is given, so what it points to is checked here."""
    if tensor.dtype != torch.float32 or (width and tensor.shape[-1] != width):
        raise ValueError(f"the kernels cannot take {tensor.dtype} of shape {tuple(tensor.shape)}")
    return tensor.contiguous()


def _matrices(tensor: Tensor) -> Matrices:
    _, head, row, along = tensor.stride()
    if tensor.dtype != torch.float32 or along != 1:
        raise ValueError("the attention kernel needs float32 with a contiguous last axis")
    return Matrices(tensor.data_ptr(), head, row)


def _round_up(count: int, multiple: int) -> int:
    return math.ceil(count / multiple) * multiple
