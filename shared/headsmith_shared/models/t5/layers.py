"""T5's layers.

The residual stream outgrows float16, so it stays in float32 whatever the weights are.
"""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn

from headsmith_shared.models.attention import Attend, merge_heads, split_heads, square_bias
from headsmith_shared.models.decode_step import Step
from headsmith_shared.models.dropout import Dropout
from headsmith_shared.models.layers import Activation, RmsNorm
from headsmith_shared.models.t5.config import T5Config


def _norm(config: T5Config) -> RmsNorm:
    return RmsNorm(config.d_model, config.layer_norm_epsilon)


class PositionBias(nn.Embedding):
    """A learned bias for each head and distance: exact when near, in log-sized buckets when far."""

    def __init__(self, config: T5Config, *, bidirectional: bool) -> None:
        super().__init__(config.relative_attention_num_buckets, config.num_heads)
        self.bidirectional = bidirectional
        self.max_distance = config.relative_attention_max_distance

    def at(self, offsets: Tensor) -> Tensor:
        """[heads, offsets], where an offset is a key's position less the query's."""
        buckets = self.num_embeddings // 2 if self.bidirectional else self.num_embeddings
        distance = offsets.abs() if self.bidirectional else (-offsets).clamp(min=0)
        exact = buckets // 2
        spread = (distance.clamp(min=1) / exact).log() / math.log(self.max_distance / exact)
        far = (exact + (spread * (buckets - exact)).long()).clamp(max=buckets - 1)
        bucket = torch.where(distance < exact, distance, far)
        if self.bidirectional:
            bucket += buckets * (offsets > 0)
        return self.weight.t()[:, bucket]

    def within(self, length: int) -> Tensor:
        """[heads, offsets], for all the offsets within one sequence."""
        return self.at(torch.arange(1 - length, length, device=self.weight.device))

    def square(self, length: int) -> Tensor:
        return square_bias(self.within(length))


class SelfAttention(nn.Module):
    """T5's self-attention sublayer, without its residual connection."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        inner = config.num_heads * config.d_kv
        self.heads = config.num_heads
        self.norm = _norm(config)
        self.qkv = nn.Linear(config.d_model, 3 * inner, bias=False)
        self.o = nn.Linear(inner, config.d_model, bias=False)

    def forward(self, hidden: Tensor, attend: Attend) -> Tensor:
        mixed = attend(*split_heads(self.qkv(self.norm(hidden)), self.heads, parts=3))
        change: Tensor = self.o(merge_heads(mixed))
        return change


class CrossAttention(nn.Module):
    """The sublayer in which T5's decoder attends to the encoder's output."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        inner = config.num_heads * config.d_kv
        self.heads = config.num_heads
        self.norm = _norm(config)
        self.q = nn.Linear(config.d_model, inner, bias=False)
        self.kv = nn.Linear(config.d_model, 2 * inner, bias=False)
        self.o = nn.Linear(inner, config.d_model, bias=False)

    def keys_and_values(self, encoded: Tensor) -> tuple[Tensor, Tensor]:
        keys, values = split_heads(self.kv(encoded), self.heads, parts=2)
        return keys, values

    def forward(self, hidden: Tensor, cross_attend: Callable[[Tensor], Tensor]) -> Tensor:
        """`cross_attend` takes queries, and holds the prompt's keys and values itself."""
        [queries] = split_heads(self.q(self.norm(hidden)), self.heads, parts=1)
        change: Tensor = self.o(merge_heads(cross_attend(queries)))
        return change


class FeedForward(nn.Module):
    """T5's feed-forward sublayer, gated in T5 1.1 and FLAN-T5."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        gated = config.feed_forward_proj == "gated-gelu"
        self.norm = _norm(config)
        self.expand = nn.Linear(config.d_model, config.d_ff * (2 if gated else 1), bias=False)
        self.activation = Activation("gelu_tanh" if gated else "relu", gated=gated)
        self.dropout = Dropout(config.dropout_rate)
        self.contract = nn.Linear(config.d_ff, config.d_model, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        inner = self.expand(self.norm(hidden))
        if inner.dtype == torch.float16:  # From here on, values outgrow it.
            inner = inner.float()
        change: Tensor = self.contract(self.dropout(self.activation(inner)))
        return change


class Stack(nn.Module):
    """The encoder, or with cross-attention the decoder."""

    def __init__(self, config: T5Config, *, is_decoder: bool) -> None:
        super().__init__()
        layers = range(config.decoder_layers if is_decoder else config.num_layers)
        self.position_bias = PositionBias(config, bidirectional=not is_decoder)
        self.self_attention = nn.ModuleList(SelfAttention(config) for _ in layers)
        self.cross_attention = nn.ModuleList(CrossAttention(config) for _ in layers if is_decoder)
        self.feed_forward = nn.ModuleList(FeedForward(config) for _ in layers)
        self.norm = _norm(config)
        self.dropout = Dropout(config.dropout_rate)

    def forward(
        self,
        embedded: Tensor,
        attend: Callable[..., Tensor],
        cross_attend: Callable[..., Tensor] | None = None,
    ) -> Tensor:
        """`attend` and `cross_attend` take the layer's number before their usual arguments."""
        hidden = self.dropout(embedded.float())
        for layer in range(len(self.feed_forward)):
            hidden = self.layer(layer, hidden, attend, cross_attend)
        output: Tensor = self.dropout(self.norm(hidden))
        return output

    def layer(
        self,
        layer: int,
        hidden: Tensor,
        attend: Callable[..., Tensor],
        cross_attend: Callable[..., Tensor] | None = None,
    ) -> Tensor:
        hidden = self._added(hidden, self.self_attention[layer](hidden, partial(attend, layer)))
        if cross_attend is not None:
            change = self.cross_attention[layer](hidden, partial(cross_attend, layer))
            hidden = self._added(hidden, change)
        return self._added(hidden, self.feed_forward[layer](hidden))

    def _added(self, hidden: Tensor, change: Tensor) -> Tensor:
        return hidden + (self.dropout(change) if self.training else change)


class DecoderStep(nn.Module):
    """One decode step through all layers, as a module so that the engine can fuse it in C."""

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.config = config

    def forward(self, decoder: Stack, embedded: Tensor, step: Step) -> Tensor:
        hidden: Tensor = decoder(embedded, step.attend, step.cross_attend)
        return hidden
