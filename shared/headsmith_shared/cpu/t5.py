"""T5's decode step as one call to kernels/t5.c, whose structures are repeated here."""

from ctypes import CDLL, POINTER, Array, Structure, c_float, c_void_p, pointer
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from headsmith_shared.cpu.layers import bias_by_key, checked_rows
from headsmith_shared.cpu.library import Layer, LowRankMatrices, Matrices, Updates, sizes
from headsmith_shared.models.decode_step import ExactStep, Step
from headsmith_shared.models.lora import Adapter, LowRank
from headsmith_shared.models.t5.config import T5Config
from headsmith_shared.models.t5.layers import DecoderStep, Stack


class _Sublayer(Structure):
    """A norm and the two linear layers around one attention or activation."""

    _fields_ = (
        ("norm", c_void_p),
        ("in", POINTER(Layer)),
        ("out", POINTER(Layer)),
        *sizes("number"),
    )


class _Decoder(Structure):
    """The decoder's layers and sizes."""

    _fields_ = (
        ("blocks", POINTER(_Sublayer)),
        *sizes("layers", "heads", "head_size", "activation", "is_gated"),
        ("epsilon", c_float),
    )


class _Stored(Structure):
    """A pointer into one slot of the KV cache, with its strides."""

    _fields_ = (("data", c_void_p), *sizes("layer", "kind", "head", "row", "tokens"))


class _Article(Structure):
    """One article's rows in the step, with its cached keys and values."""

    _fields_ = (
        *sizes("first_row", "rows"),
        ("own", _Stored),
        ("prompt", _Stored),
        ("bias", Matrices),
    )


class _Adapted(Structure):
    """The rows of an article that has an adapter, with its updates to each linear layer."""

    _fields_ = (*sizes("first_row", "rows"), ("by_layer", POINTER(Updates)))


class _Step(Structure):
    """All the arguments of one decode step."""

    _fields_ = (
        ("decoder", POINTER(_Decoder)),
        ("articles", POINTER(_Article)),
        ("adapted", POINTER(_Adapted)),
        *sizes("article_count", "adapted_count", "rows"),
        *((name, c_void_p) for name in ("hidden", "made", "fed", "scratch")),
    )


class NativeDecoderStep(DecoderStep):
    """`DecoderStep` in one C call. All of the decoder's layers must be on the kernels too."""

    def __init__(self, kernels: CDLL, decoder_step: DecoderStep) -> None:
        super().__init__(decoder_step.config)
        self._run, self._attention_scratch = kernels.t5_step, kernels.attention_scratch
        self._decoder: _Decoder | None = None
        self._updates = WeakKeyDictionary[Adapter, Array[Updates]]()

    def forward(self, decoder: Stack, embedded: Tensor, step: Step) -> Tensor:
        if not isinstance(step, ExactStep):
            return super().forward(decoder, embedded, step)
        config, threads = self.config, torch.get_num_threads()
        self._decoder = self._decoder or _described(decoder, config)
        hidden = checked_rows(embedded, config.d_model).clone()
        articles, biases = [], []  # C has only pointers to the biases, so they are held here.
        for tree, bias, own, prompt in step.articles():
            by_key, held = bias_by_key(bias, *tree.distances.shape)
            stored = _stored(own, tree.newest.stop), _stored(prompt, prompt.size(4))
            articles.append(_Article(tree.rows.start, len(tree.distances), *stored, by_key))
            biases.append(held)
        adapted = [
            _Adapted(rows.start, rows.stop - rows.start, self._updates_of(adapter))
            for rows, adapter in step.adapters
        ]

        rows = hidden.size(1)
        widest = max(config.d_model, 3 * config.num_heads * config.d_kv, 2 * config.d_ff)
        longest = max(max(each.own.tokens, each.prompt.tokens) for each in articles)
        for_attention = threads * self._attention_scratch(longest, config.d_kv)
        made, fed = torch.empty(2, rows, widest)
        scratch = torch.empty(max(for_attention, (rows + 33) * (widest + 64)))
        task = _Step(
            pointer(self._decoder),
            (_Article * len(articles))(*articles),
            (_Adapted * len(adapted))(*adapted),
            *(len(articles), len(adapted), rows),
            *map(Tensor.data_ptr, (hidden, made, fed, scratch)),
        )
        self._run(pointer(task), threads)
        output: Tensor = decoder.norm(hidden)
        return output

    def _updates_of(self, adapter: Adapter) -> Array[Updates]:
        if adapter not in self._updates:
            found = [
                _updates(adapter.by_layer.get(f"decoder.{sublayer}.{name}", []))
                for sublayer, names in _sublayers(self.config)
                for name in names
            ]
            self._updates[adapter] = (Updates * len(found))(*found)
        return self._updates[adapter]


def _sublayers(config: T5Config) -> list[tuple[str, tuple[str, str]]]:
    """The name of each of the decoder's sublayers, and of its two linear layers, as C has them."""
    kinds = {
        "self_attention": ("qkv", "o"),
        "cross_attention": ("q", "o"),
        "feed_forward": ("expand", "contract"),
    }
    return [(f"{kind}.{at}", kinds[kind]) for at in range(config.decoder_layers) for kind in kinds]


def _updates(updates: list[LowRank]) -> Updates:
    described = [
        LowRankMatrices(
            *(checked_rows(matrix).data_ptr() for matrix in (each.down, each.up)),
            *(len(each.up), each.columns.start, each.up.size(1), each.scale),
        )
        for each in updates
    ]
    return Updates((LowRankMatrices * len(described))(*described), len(described))


def _described(decoder: Any, config: T5Config) -> _Decoder:
    sublayers = []
    for at, (name, linears) in enumerate(_sublayers(config)):
        sublayer = decoder.get_submodule(name)
        first, second = (pointer(getattr(sublayer, each).layer) for each in linears)
        sublayers.append(_Sublayer(sublayer.norm.weight.data_ptr(), first, second, 2 * at))
    activation = decoder.feed_forward[0].activation
    return _Decoder(
        (_Sublayer * len(sublayers))(*sublayers),
        *(config.decoder_layers, config.num_heads, config.d_kv),
        *(activation.function, activation.gated, config.layer_norm_epsilon),
    )


def _stored(storage: Tensor, tokens: int) -> _Stored:
    layer, kind, _, head, row, along = storage.stride()
    if storage.dtype != torch.float32 or along != 1 or tokens > storage.size(4):
        raise ValueError(f"the kernels cannot keep {tokens} tokens in {tuple(storage.shape)}")
    return _Stored(storage.data_ptr(), layer, kind, head, row, tokens)
