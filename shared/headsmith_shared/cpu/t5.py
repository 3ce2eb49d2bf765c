"""T5's decode step as one call to kernels/t5.c, whose structure is repeated here."""

from ctypes import CDLL, POINTER, Structure, pointer
from typing import Any

import torch
from torch import Tensor

from headsmith_shared.cpu.layers import checked_rows
from headsmith_shared.cpu.library import sizes
from headsmith_shared.cpu.step import NativeSteps, Sublayer
from headsmith_shared.models.decode_step import ExactStep, Step
from headsmith_shared.models.t5.layers import DecoderStep, Stack


class _Decoder(Structure):
    """The decoder's layers and sizes."""

    _fields_ = (("blocks", POINTER(Sublayer)), *sizes("layers", "heads", "head_size", "activation"))


class NativeDecoderStep(DecoderStep):
    """`DecoderStep` in one C call. All of the decoder's layers must be on the kernels too."""

    def __init__(self, kernels: CDLL, decoder_step: DecoderStep) -> None:
        super().__init__(decoder_step.config)
        self._kernels, self._run = kernels, kernels.t5_step
        self._described: tuple[NativeSteps, _Decoder] | None = None

    def forward(self, decoder: Stack, embedded: Tensor, step: Step) -> Tensor:
        if not isinstance(step, ExactStep):
            return super().forward(decoder, embedded, step)
        steps, layers = self._described = self._described or self._describe(decoder)
        hidden = checked_rows(embedded, self.config.d_model).clone()
        task = steps.step(step, hidden, stack_for=lambda _: 1)
        self._run(pointer(layers), pointer(task), torch.get_num_threads())
        output: Tensor = decoder.norm(hidden)
        return output

    def _describe(self, decoder: Any) -> tuple[NativeSteps, _Decoder]:
        steps, sublayers = NativeSteps(self._kernels, decoder, prefix="decoder."), []
        kinds = decoder.self_attention, decoder.cross_attention, decoder.feed_forward
        for own, cross, feed_forward in zip(*kinds, strict=True):
            sublayers += [
                steps.sublayer(own.norm, own.qkv, own.o),
                steps.sublayer(cross.norm, cross.q, cross.o),
                steps.sublayer(feed_forward.norm, feed_forward.expand, feed_forward.contract),
            ]
        return steps, _Decoder(
            (Sublayer * len(sublayers))(*sublayers),
            *(self.config.decoder_layers, self.config.num_heads, self.config.d_kv),
            decoder.feed_forward[0].activation.function,
        )
