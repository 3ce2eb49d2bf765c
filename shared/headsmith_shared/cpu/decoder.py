"""A decoder-only model's layers as calls to kernels/decoder.c, whose structure is repeated here."""

from collections.abc import Iterator
from ctypes import CDLL, Structure, c_float, pointer
from functools import partial
from typing import Any

import torch
from torch import Tensor

from headsmith_shared.cpu.layers import checked_rows
from headsmith_shared.cpu.library import Norm, sizes
from headsmith_shared.cpu.step import NativeSteps, Sublayer, norm_of
from headsmith_shared.models.decode_step import ExactStep, Part, Step
from headsmith_shared.models.decoder import Decoder, StepLayers
from headsmith_shared.models.llama.rotary import Rotation

_FEW_ROWS = 16  # More fill the kernel's vectors as they are.


class _Block(Structure):
    """One layer's weights and sizes."""

    _fields_ = (
        *((name, Sublayer) for name in ("attention", "feed_forward")),
        *((name, Norm) for name in ("query_norm", "key_norm")),
        *sizes("number", "heads", "key_heads", "head_size", "activation", "uses_positions"),
        ("scale", c_float),
    )


class NativeStepLayers(StepLayers):
    """`StepLayers` in one C call each. The layers must be on the kernels too.

    Each output is the same tensor, which the next layer adds to.
    """

    def __init__(self, kernels: CDLL) -> None:
        super().__init__()
        self._kernels, self._run = kernels, kernels.decoder_layer
        self._described: tuple[NativeSteps, list[_Block]] | None = None

    def forward(self, decoder: Decoder, step: Step) -> Iterator[Tensor]:
        # An adapter that is being trained acts through the layers' hooks.
        if not isinstance(step, ExactStep) or decoder.adapters.attached:
            yield from super().forward(decoder, step)
            return
        steps, blocks = self._described = self._described or self._describe(decoder)
        embedded, encoder = decoder.embed(step.tokens, step.positions)
        hidden = checked_rows(embedded, decoder.width).clone()
        angles = []
        if isinstance(encoder, Rotation):
            angles = [checked_rows(encoder.cos), checked_rows(encoder.sin)]
        cos, sin = map(Tensor.data_ptr, angles) if angles else (None, None)
        queries = torch.empty(hidden.size(1), blocks[0].heads, blocks[0].head_size)
        task = steps.step(step, hidden, partial(_stack_for, blocks[0]))
        threads = torch.get_num_threads()
        for block in blocks:
            self._run(pointer(block), pointer(task), cos, sin, queries.data_ptr(), threads)
            yield hidden

    def _describe(self, decoder: Any) -> tuple[NativeSteps, list[_Block]]:
        steps, blocks = NativeSteps(self._kernels, decoder), []
        _, key_heads, head_size, _ = decoder.cache_shape
        for number, each in enumerate(decoder.blocks):
            heads = each.attention_out.layer.inputs // head_size
            block = _Block(
                steps.sublayer(each.attention_norm, each.attention_in, each.attention_out),
                steps.sublayer(each.feed_forward_norm, each.expand, each.contract),
                *(norm_of(getattr(each, name, None)) for name in ("query_norm", "key_norm")),
                *(number, heads, key_heads, head_size),
                *(each.activation.function, each.uses_positions, decoder.attention.scale),
            )
            blocks.append(block)
        return steps, blocks


def _stack_for(block: _Block, part: Part) -> int:
    """How many of the heads that share their keys attend as one, leaving work for each thread."""
    if part.bias is None or len(part.run.tokens) > _FEW_ROWS:
        return 1
    group, most = block.heads // block.key_heads, block.heads // torch.get_num_threads()
    return max((each for each in range(1, most + 1) if group % each == 0), default=1)
