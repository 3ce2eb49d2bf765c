"""The encoder-decoder Transformer, with phrase-based attention and the Universal one as variants.

Each sublayer's norm comes before it, which trains steadily at a constant rate.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Literal, Self, cast

import torch
from pydantic import PositiveInt, model_validator
from torch import Tensor, nn

from headsmith_shared.models.attention import Attend, Attention, merge_heads, split_heads
from headsmith_shared.models.decode_step import Step
from headsmith_shared.models.dropout import Dropout
from headsmith_shared.models.family import TokenLists, padded
from headsmith_shared.models.kv_cache import CacheShape, StoreKV
from headsmith_shared.models.layers import Activation
from headsmith_shared.models.seq2seq.base import Seq2Seq, Seq2SeqConfig
from headsmith_shared.models.seq2seq.phrases import KeysAndValues, PhraseAttention


class TransformerConfig(Seq2SeqConfig):
    """The config.json of a Transformer of our own."""

    model_type: Literal["headsmith-transformer"]
    heads: PositiveInt
    inner_width: PositiveInt
    phrases: bool = False
    universal: bool = False  # One layer a side, applied `layers` times.

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError("width must be a multiple of heads")
        return self


class AttentionSublayer(nn.Module):
    """The projections around one self-attention or cross-attention."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.queries = nn.Linear(config.width, config.width)
        self.keys_and_values = KeysAndValues(config.width, config.heads, phrases=config.phrases)
        self.out = nn.Linear(config.width, config.width)

    def forward(self, normed: Tensor, mix: Callable[[Tensor], Tensor]) -> Tensor:
        [queries] = split_heads(self.queries(normed), self.heads, parts=1)
        change: Tensor = self.out(merge_heads(mix(queries)))
        return change


class Layer(nn.Module):
    """One encoder or decoder layer."""

    def __init__(self, config: TransformerConfig, *, is_decoder: bool) -> None:
        super().__init__()
        self.own = AttentionSublayer(config)
        if is_decoder:
            self.cross = AttentionSublayer(config)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(config.width),
            nn.Linear(config.width, config.inner_width),
            Activation("relu"),
            nn.Linear(config.inner_width, config.width),
        )
        self.dropout = Dropout(config.dropout)

    def forward(
        self,
        hidden: Tensor,
        attend: Attend,
        cross_attend: Callable[[Tensor], Tensor] | None = None,
        before: Callable[[Tensor], Tensor] | None = None,
    ) -> Tensor:
        normed = self.own.norm(hidden)
        stored = self.own.keys_and_values(normed, before(normed) if before else None)
        hidden = hidden + self.dropout(self.own(normed, lambda queries: attend(queries, *stored)))
        if cross_attend:
            hidden = hidden + self.dropout(self.cross(self.cross.norm(hidden), cross_attend))
        output: Tensor = hidden + self.dropout(self.feed_forward(hidden))
        return output


class Transformer(Seq2Seq):
    """The encoder-decoder Transformer, plain, phrase-based or Universal."""

    config: TransformerConfig
    config_class = TransformerConfig

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config, config.width)
        size, distinct = config.width // config.heads, 1 if config.universal else config.layers
        self.attention = (PhraseAttention if config.phrases else Attention)(size**-0.5)
        self.cache_shape = CacheShape(config.layers, config.heads, size * (1 + config.phrases))
        if config.phrases:
            self.recurrent_shape = CacheShape(config.layers, 1, config.width, kinds=1)
        self.encoder = nn.ModuleList(Layer(config, is_decoder=False) for _ in range(distinct))
        self.decoder = nn.ModuleList(Layer(config, is_decoder=True) for _ in range(distinct))
        self.encoder_norm, self.decoder_norm = (nn.LayerNorm(config.width) for _ in range(2))

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        memory: dict[int, tuple[Tensor, ...]] = {}
        source, real = padded(prompts, self.device)
        for _ in self.prefill(source, real, lambda at, *stored: memory.update({at: stored})):
            pass
        tokens = self.shifted(headlines)
        positions = torch.arange(tokens.size(1), device=self.device)[None]
        future = self.mask_bias(positions[:, None] > positions[..., None])
        padding = self.mask_bias(~real[:, None])
        hidden = self._decode(
            tokens,
            positions,
            lambda _, *qkv: self.attention(*qkv, future),
            lambda depth, queries: self.attention(queries, *memory[depth], padding),
        )
        return self.logits(hidden)

    def prefill(self, tokens: Tensor, real: Tensor | None, store: StoreKV) -> Iterator[None]:
        positions = torch.arange(tokens.size(1), device=self.device)[None]
        padding = None if real is None else self.mask_bias(~real[:, None])
        hidden = self.embed(tokens)
        for depth in range(self.config.layers):
            hidden = self._layer(self.encoder, depth)(
                self._with_timing_signal(hidden, positions, depth),
                lambda *qkv: self.attention(*qkv, padding),
            )
            yield
        encoded = self.encoder_norm(hidden)
        made = [cast(Layer, each).cross.keys_and_values(encoded) for each in self.decoder]
        for depth in range(self.config.layers):
            store(depth, *made[depth % len(made)])

    def decode_step(self, step: Step) -> Tensor:
        def before(depth: int, normed: Tensor) -> Tensor:
            step.save_state(depth, normed)
            return step.parent_state(depth)

        needed = before if self.recurrent_shape else None
        return self._decode(step.tokens, step.positions, step.attend, step.cross_attend, needed)

    def _decode(
        self, tokens: Tensor, positions: Tensor, *hooks: Callable[..., Tensor] | None
    ) -> Tensor:
        """`hooks` are the attention arguments of `Layer.forward`, each taking the depth first."""
        hidden = self.embed(tokens)
        for depth in range(self.config.layers):
            hidden = self._layer(self.decoder, depth)(
                self._with_timing_signal(hidden, positions, depth),
                *(hook and partial(hook, depth) for hook in hooks),
            )
        output: Tensor = self.decoder_norm(hidden)
        return output

    def _layer(self, side: nn.ModuleList, depth: int) -> nn.Module:
        return side[depth % len(side)]

    def _with_timing_signal(self, hidden: Tensor, positions: Tensor, depth: int) -> Tensor:
        """Position is added once. A Universal Transformer adds it and the depth each time."""
        if depth and not self.config.universal:
            return hidden
        signal = _sinusoids(positions, self.width)
        if self.config.universal:
            signal = signal + _sinusoids(positions.new_full((1,), depth), self.width)
        hidden = hidden + signal.to(hidden.dtype)
        return hidden if depth else self.dropout(hidden)


def _sinusoids(positions: Tensor, width: int) -> Tensor:
    rates = 10_000 ** (-torch.arange(0, width, 2, device=positions.device) / width)
    angles = positions[..., None] * rates
    return torch.cat([angles.sin(), angles.cos()], -1)
