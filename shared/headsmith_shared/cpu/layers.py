"""Replacements for a model's layers that run on the C kernels. They take and give float32."""

import math
from collections.abc import Sequence
from ctypes import CDLL
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from headsmith_shared.cpu.library import AttentionTask, Layer, Matrices, Norm
from headsmith_shared.models.attention import Attention
from headsmith_shared.models.deberta import DisentangledAttention
from headsmith_shared.models.layers import Activation, RmsNorm

_ACTIVATIONS = {"relu": 0, "gelu_tanh": 1, "silu": 2, "gelu": 3}  # As rows.c numbers them.
_MOST_LANES = 16  # The floats in the widest vector.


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
        scratch = torch.empty((rows + 33) * (layer.depth * 17 // 16 + 4), dtype=torch.int8)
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
        self._run = kernels.norm_rows
        self.weight = checked_rows(norm.weight.data)
        self._width = len(self.weight)
        self.norm = Norm(self.weight.data_ptr(), None, norm.epsilon)

    def forward(self, hidden: Tensor) -> Tensor:
        hidden = checked_rows(hidden, self._width)
        output = torch.empty_like(hidden)
        self._run(
            self.norm,
            hidden.data_ptr(),
            hidden.numel() // self._width,
            self._width,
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
        self._kernels = kernels

    def contiguous_bias(self, bias: Tensor) -> Tensor:
        return bias.mT.contiguous().mT

    def relative_bias(self, by_offset: Tensor) -> Tensor:
        """The kernel reads the table itself, which stays in the cache where a square would not."""
        return by_offset.flip(1).contiguous()

    def forward(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        bias: Tensor | None = None,
        is_causal: bool = False,
    ) -> Tensor:
        (batch, heads, count, _), stored = queries.shape, keys.size(2)
        if batch > 1:
            return super().forward(queries, keys, values, bias, is_causal)
        task = AttentionTask(is_causal=is_causal, scale=self.scale)
        if bias is not None and bias.shape == (heads, count + stored - 1):
            task.bias = Matrices(checked_rows(bias)[:, stored - 1 :].data_ptr(), bias.size(1), -1)
        elif bias is not None:
            task.bias, bias = bias_by_key(bias, count, stored)
        return _attend(self._kernels, task, queries, keys, values)


class NativeDisentangledAttention(nn.Module):
    """DeBERTa's `DisentangledAttention` on the C kernel."""

    def __init__(self, kernels: CDLL, attention: DisentangledAttention) -> None:
        super().__init__()
        self._kernels, self._scale, self._window = kernels, attention.scale, attention.window
        distances = torch.arange(1 - self._window, self._window + _MOST_LANES)
        # [queries and keys, heads, head size, distances]
        self._table = checked_rows(attention.positions[:, 0, :, attention.rows_for(distances)].mT)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        if queries.size(2) > self._window:
            raise ValueError(f"the model reads at most {self._window} tokens")
        task = AttentionTask(scale=self._scale)
        task.distance_queries, task.distance_keys = (
            _matrices(each[None, :, :, self._window - 1 :]) for each in self._table
        )
        return _attend(self._kernels, task, queries, keys, values)


def _attend(kernels: CDLL, task: AttentionTask, *inputs: Tensor) -> Tensor:
    """Fill in the rest of the task from the queries, keys and values, and run it."""
    (_, heads, count, size), (_, shared_heads, stored, _) = inputs[0].shape, inputs[1].shape
    threads = torch.get_num_threads()
    output = torch.empty(1, count, heads, size).transpose(1, 2)  # As the next layer reads it.
    scratch = torch.empty(threads * kernels.attention_scratch(stored, size))
    task.queries, task.keys, task.values, task.output = map(_matrices, (*inputs, output))
    task.heads, task.query_count, task.key_count, task.head_size = heads, count, stored, size
    task.group, task.scratch = heads // shared_heads, scratch.data_ptr()
    kernels.attend(task, threads)
    return output


def native(kernels: CDLL, layer: nn.Module) -> nn.Module | None:
    """The C replacement for a layer other than a linear one, if there is any."""
    match layer:
        case RmsNorm():
            return NativeRmsNorm(kernels, layer)
        case Activation():
            return NativeActivation(kernels, layer)
        case Attention() if type(layer) is Attention:
            return NativeAttention(kernels, layer)
        case DisentangledAttention():
            return NativeDisentangledAttention(kernels, layer)
    return None


def bias_by_key(bias: Tensor, queries: int, keys: int) -> tuple[Matrices, Tensor]:
    """A bias as the kernel takes it, and the tensor that the caller must keep alive meanwhile."""
    bias = checked_rows(bias.expand(1, -1, queries, keys).mT)  # No copy, if it was laid out.
    head_stride = keys * queries if bias.size(1) > 1 else 0
    return Matrices(bias.data_ptr(), head_stride, queries), bias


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
