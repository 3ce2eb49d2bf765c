"""T5's decode step as one call to kernels/t5.c, whose structures are repeated here."""

from ctypes import CDLL, POINTER, Structure, c_float, c_void_p, pointer
from typing import Any

import torch
from torch import Tensor

from headsmith_generator.engine.cpu.layers import bias_by_key, checked_rows
from headsmith_generator.engine.cpu.library import Layer, Matrices, sizes
from headsmith_shared.models.decode_step import ExactStep, Step
from headsmith_shared.models.t5.config import T5Config
from headsmith_shared.models.t5.layers import DecoderStep, Stack


class _Sublayer(Structure):
    """A norm and the two linear layers around one attention or activation."""

    _fields_ = (("norm", c_void_p), ("in", POINTER(Layer)), ("out", POINTER(Layer)))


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


class _Step(Structure):
    """All the arguments of one decode step."""

    _fields_ = (
        ("decoder", POINTER(_Decoder)),
        ("articles", POINTER(_Article)),
        *sizes("article_count", "rows"),
        *((name, c_void_p) for name in ("hidden", "made", "fed", "scratch")),
    )


class NativeDecoderStep(DecoderStep):
    """`DecoderStep` in one C call. All of the decoder's layers must be on the kernels too."""

    def __init__(self, kernels: CDLL, decoder_step: DecoderStep) -> None:
        super().__init__(decoder_step.config)
        self._run, self._panel = kernels.t5_step, kernels.panel_width()
        self._decoder: _Decoder | None = None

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

        rows = hidden.size(1)
        widest = max(config.d_model, 3 * config.num_heads * config.d_kv, 2 * config.d_ff)
        longest = max(max(each.own.tokens, each.prompt.tokens) for each in articles)
        for_attention = threads * (2 * config.d_kv + longest) * self._panel
        made, fed = torch.empty(2, rows, widest)
        scratch = torch.empty(max(for_attention, rows * (widest + 64)))
        task = _Step(
            pointer(self._decoder),
            (_Article * len(articles))(*articles),
            *(len(articles), rows),
            *map(Tensor.data_ptr, (hidden, made, fed, scratch)),
        )
        self._run(pointer(task), threads)
        output: Tensor = decoder.norm(hidden)
        return output


def _described(decoder: Any, config: T5Config) -> _Decoder:
    layers = zip(decoder.self_attention, decoder.cross_attention, decoder.feed_forward, strict=True)
    sublayers = [
        _Sublayer(norm.weight.data_ptr(), pointer(first.layer), pointer(second.layer))
        for own, cross, feed in layers
        for norm, first, second in (
            (own.norm, own.qkv, own.o),
            (cross.norm, cross.q, cross.o),
            (feed.norm, feed.expand, feed.contract),
        )
    ]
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
