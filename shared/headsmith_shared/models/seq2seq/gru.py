"""The recurrent baseline: a bidirectional GRU reads, and a GRU with dot-product attention writes.

As in Wu and others (2016), the decoder's first layer makes the query, every later layer sees what
it found, and layers add to their input. So in training a layer takes a whole headline in one call.
"""

from collections.abc import Callable, Iterator
from typing import Literal, cast

import torch
from torch import Tensor, nn

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.decode_step import Step
from headsmith_shared.models.family import TokenLists, padded
from headsmith_shared.models.kv_cache import CacheShape, StoreKV
from headsmith_shared.models.seq2seq.base import Seq2Seq, Seq2SeqConfig


class GruConfig(Seq2SeqConfig):
    """The config.json of a GRU model."""

    model_type: Literal["headsmith-gru"]


class BidirectionalGru(nn.Module):
    """One encoder layer, which runs a GRU in each direction."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.onward, self.back = (nn.GRU(width, width // 2, batch_first=True) for _ in range(2))

    def forward(self, hidden: Tensor, mirror: Tensor) -> Tensor:
        """`mirror` reverses each prompt and leaves its padding last, where it affects nothing."""
        back = self.back(hidden.take_along_dim(mirror, 1))[0].take_along_dim(mirror, 1)
        return torch.cat([self.onward(hidden)[0], back], -1)


class Gru(Seq2Seq):
    """The recurrent encoder-decoder with attention."""

    config_class = GruConfig
    suits_int8 = False  # Most of its weights are in torch's recurrent layers.
    half_precisions = (torch.float16,)

    def __init__(self, config: GruConfig) -> None:
        width = config.width
        super().__init__(config, 2 * width)
        self.attention = Attention(scale=width**-0.5)
        self.cache_shape = CacheShape(1, 1, width)
        self.recurrent_shape = CacheShape(config.layers, 1, width, kinds=1)
        self.encoder = nn.ModuleList(BidirectionalGru(width) for _ in range(config.layers))
        self.decoder = nn.ModuleList(
            nn.GRU(2 * width if layer else width, width, batch_first=True)
            for layer in range(config.layers)
        )

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        source, real = padded(prompts, self.device)
        encoded, padding = self._encode(source, real), self.mask_bias(~real[:, None])
        hidden = self._decode(
            self.shifted(headlines),
            lambda layer, inputs: self.decoder[layer](inputs)[0],
            lambda queries: self.attention(queries, encoded, encoded, padding),
        )
        return self.logits(hidden)

    def prefill(self, tokens: Tensor, real: Tensor | None, store: StoreKV) -> Iterator[None]:
        if real is None:
            real = torch.ones_like(tokens, dtype=torch.bool)
        encoded = self._encode(tokens, real)
        yield
        store(0, encoded, encoded)

    def decode_step(self, step: Step) -> Tensor:
        def recur(layer: int, inputs: Tensor) -> Tensor:
            before = step.parent_state(layer)
            [weights] = cast(nn.GRU, self.decoder[layer]).all_weights
            state = torch.gru_cell(inputs.flatten(0, 1), before.flatten(0, 1), *weights)
            step.save_state(layer, state := state.view_as(before))
            return state

        return self._decode(step.tokens, recur, lambda queries: step.cross_attend(0, queries))

    def _encode(self, tokens: Tensor, real: Tensor) -> Tensor:
        """The encoder's output [batch, 1, length, width], shaped as one attention head."""
        index = torch.arange(tokens.size(1), device=self.device)
        mirror = torch.where(real, real.sum(1, keepdim=True) - 1 - index, index)[..., None]
        hidden = self.embed(tokens)
        for layer in self.encoder:
            hidden = hidden + layer(self.dropout(hidden), mirror)
        return hidden[:, None]

    def _decode(
        self,
        tokens: Tensor,
        recur: Callable[[int, Tensor], Tensor],
        cross_attend: Callable[[Tensor], Tensor],
    ) -> Tensor:
        hidden = self.embed(tokens)
        hidden = hidden + recur(0, self.dropout(hidden))
        found = cross_attend(hidden[:, None])[:, 0]
        for layer in range(1, len(self.decoder)):
            hidden = hidden + recur(layer, self.dropout(torch.cat([hidden, found], -1)))
        output: Tensor = self.dropout(torch.cat([hidden, found], -1))
        return output
