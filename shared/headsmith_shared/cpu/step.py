"""An `ExactStep` as kernels/step.h takes it, whose structures are repeated here."""

from collections.abc import Callable, Sequence
from ctypes import CDLL, POINTER, Array, Structure, c_void_p, pointer
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from headsmith_shared.cpu.layers import NativeRmsNorm, bias_by_key, checked_rows
from headsmith_shared.cpu.library import Layer, LowRankMatrices, Matrices, Norm, Updates, sizes
from headsmith_shared.models.decode_step import ExactStep, Part
from headsmith_shared.models.lora import Adapter, LowRank


class Sublayer(Structure):
    """A norm and the two linear layers around one attention or activation."""

    _fields_ = (("norm", Norm), ("in", POINTER(Layer)), ("out", POINTER(Layer)), *sizes("number"))


class _Stored(Structure):
    """A pointer into one slot of the KV cache, with its strides."""

    _fields_ = (("data", c_void_p), *sizes("layer", "kind", "head", "row", "tokens"))


class _Article(Structure):
    """One article's rows in the step, with its cached keys and values."""

    _fields_ = (
        *sizes("first_row", "rows"),
        ("own", _Stored),
        ("prompt", _Stored),
        *sizes("stack"),
        ("bias", Matrices),
    )


class _Adapted(Structure):
    """The rows of an article that has an adapter, with its updates to each linear layer."""

    _fields_ = (*sizes("first_row", "rows"), ("by_layer", POINTER(Updates)))


class _Step(Structure):
    """The articles of one step, and the memory that it works in."""

    _fields_ = (
        ("articles", POINTER(_Article)),
        ("adapted", POINTER(_Adapted)),
        *sizes("article_count", "adapted_count", "rows"),
        *((name, c_void_p) for name in ("hidden", "made", "fed", "scratch")),
    )


class NativeSteps:
    """Describes one model's sublayers, and then its steps, to the kernels."""

    def __init__(self, kernels: CDLL, model: nn.Module, prefix: str = "") -> None:
        """`prefix` is what an adapter's names of layers have before the model's own."""
        self._attention_scratch, self._prefix = kernels.attention_scratch, prefix
        self._names = {id(module): name for name, module in model.named_modules()}
        self._linears: list[str] = []  # By their numbers in C.
        self._widest = 0
        self._updates = WeakKeyDictionary[Adapter, Array[Updates]]()

    def sublayer(self, norm: nn.Module, first: Any, second: Any) -> Sublayer:
        """Both linear layers must be `Int8Linear`."""
        number = len(self._linears)
        for each in (first, second):
            self._linears.append(self._prefix + self._names[id(each)])
            self._widest = max(self._widest, each.layer.inputs, each.layer.outputs)
        return Sublayer(norm_of(norm), pointer(first.layer), pointer(second.layer), number)

    def step(self, step: ExactStep, hidden: Tensor, stack_for: Callable[[Part], int]) -> _Step:
        """The step adds to `hidden`. C has only pointers, so the result holds their tensors."""
        articles, held = [], [hidden]
        for part in step.parts:
            run, stack, by_key = part.run, stack_for(part), Matrices()
            if (bias := part.bias) is not None:
                bias = bias.repeat_interleave(stack, dim=2) if stack > 1 else bias
                by_key, bias = bias_by_key(bias, stack * len(run.tokens), run.end)
                held.append(bias)
            stored = _stored(part.own, run.end), _stored(part.prompt, part.prompt.size(4))
            articles.append(_Article(part.rows.start, len(run.tokens), *stored, stack, by_key))
        adapted = [
            _Adapted(rows.start, rows.stop - rows.start, self._updates_of(adapter))
            for rows, adapter in step.adapters
        ]
        rows, head_size = hidden.size(1), step.parts[0].own.size(5)
        longest = max(max(each.own.tokens, each.prompt.tokens) for each in articles)
        for_attention = torch.get_num_threads() * self._attention_scratch(longest, head_size)
        made, fed = torch.empty(2, rows, self._widest)
        scratch = torch.empty(max(for_attention, (rows + 33) * (self._widest // 2 + 64)))
        described = _Step(
            (_Article * len(articles))(*articles),
            (_Adapted * len(adapted))(*adapted),
            *(len(articles), len(adapted), rows),
            *map(Tensor.data_ptr, (hidden, made, fed, scratch)),
        )
        described.held = (*held, made, scratch)
        return described

    def _updates_of(self, adapter: Adapter) -> Array[Updates]:
        if adapter not in self._updates:
            found = [_updates(adapter.by_layer.get(each, [])) for each in self._linears]
            self._updates[adapter] = (Updates * len(found))(*found)
        return self._updates[adapter]


def norm_of(layer: nn.Module | None) -> Norm:
    """Any other layer, such as `nn.Identity`, counts as no norm."""
    if isinstance(layer, nn.LayerNorm):
        weight, bias = (checked_rows(each).data_ptr() for each in (layer.weight, layer.bias))
        return Norm(weight, bias, layer.eps)
    return layer.norm if isinstance(layer, NativeRmsNorm) else Norm()


def _updates(updates: Sequence[LowRank]) -> Updates:
    described = [
        LowRankMatrices(
            *(checked_rows(matrix).data_ptr() for matrix in (each.down, each.up)),
            *(len(each.up), each.columns.start, each.up.size(1), each.scale),
        )
        for each in updates
    ]
    return Updates((LowRankMatrices * len(described))(*described), len(described))


def _stored(storage: Tensor, tokens: int) -> _Stored:
    layer, kind, _, head, row, along = storage.stride()
    if storage.dtype != torch.float32 or along != 1 or tokens > storage.size(4):
        raise ValueError(f"the kernels cannot keep {tokens} tokens in {tuple(storage.shape)}")
    return _Stored(storage.data_ptr(), layer, kind, head, row, tokens)
