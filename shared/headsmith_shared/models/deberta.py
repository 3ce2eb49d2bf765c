"""DeBERTa-v3 (He and others, 2021) with its classification head, for inference."""

import math
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Annotated, Literal, cast

import torch
from pydantic import BeforeValidator, Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import gelu, scaled_dot_product_attention

from headsmith_shared.models.attention import merge_heads, split_heads
from headsmith_shared.models.bert import BertConfig, PostNormLayer

MODEL_TYPE = "deberta-v2"  # Version 3 was only trained differently, and so has the same type.
# The rows of positions that a sequence uses, and each pair's index into those: [queries, keys].
Distances = tuple[slice, Tensor]


def _listed(value: object) -> object:
    return value.split("|") if isinstance(value, str) else value


_BothKinds = Annotated[set[Literal["c2p", "p2c"]], Field(min_length=2), BeforeValidator(_listed)]


class DebertaConfig(BertConfig):
    """config.json. The fields that allow one value are those in which version 2 models differ."""

    position_buckets: PositiveInt
    id2label: dict[int, str]
    pooler_hidden_act: Literal["gelu"]
    norm_rel_ebd: Literal["layer_norm"]
    relative_attention: Literal[True]
    share_att_key: Literal[True]
    position_biased_input: Literal[False]
    type_vocab_size: Literal[0]
    pos_att_type: _BothKinds
    conv_kernel_size: Literal[0] = 0
    max_relative_positions: Literal[-1] = -1


class DisentangledAttention(nn.Module):
    """Attention within one sequence, which also compares each word with each distance."""

    positions: Tensor  # The query and key of each distance: [2, 1, heads, distances, head size].

    def __init__(self, config: DebertaConfig) -> None:
        super().__init__()
        heads, self._buckets = config.num_attention_heads, config.position_buckets
        self.scale = (3 * config.hidden_size / heads) ** -0.5
        self.window = config.max_position_embeddings
        shape = (2, 1, heads, 2 * self._buckets, config.hidden_size // heads)
        self.register_buffer("positions", torch.empty(shape))

    def rows_for(self, distances: Tensor) -> Tensor:
        """The rows of `positions` for these distances, each a query's place less a key's."""
        return _rows_for(distances, self._buckets, self.window)

    def distances_within(self, length: int) -> Distances:
        return _rows_within(length, self._buckets, self.window, self.positions.device)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        return self.masked(queries, keys, values, self.distances_within(queries.size(2)), 0)

    def masked(
        self,
        queries: Tensor,
        keys: Tensor,
        values: Tensor,
        distances: Distances,
        mask: Tensor | int,
    ) -> Tensor:
        """`mask` is added to the scores."""
        used, pairs = distances
        pairs = pairs.expand(*queries.shape[:2], -1, -1)
        position_queries, position_keys = self.positions[..., used, :].mT
        bias = (keys @ position_queries).gather(-1, pairs.mT).mT
        # A GPU's fused attention needs contiguous rows, and a sum is laid out as its first term.
        bias = ((queries @ position_keys).gather(-1, pairs) + bias) * self.scale + mask
        return scaled_dot_product_attention(queries, keys, values, bias, scale=self.scale)


def _rows_for(distances: Tensor, buckets: int, window: int) -> Tensor:
    """Distances are exact when near, and fall into log-sized buckets when far."""
    exact, sizes = buckets // 2, distances.abs()
    widest = math.log((window - 1) / exact)
    far = ((sizes.clamp(min=exact) / exact).log() / widest * (exact - 1)).ceil() + exact
    signed = torch.where(sizes <= exact, distances, far.long() * distances.sign())
    return (signed + buckets).clamp(0, 2 * buckets - 1)


@lru_cache(32)  # Each layer asks again for a batch's lengths.
def _rows_within(length: int, buckets: int, window: int, device: torch.device) -> Distances:
    rows = _rows_for(torch.arange(length)[:, None] - torch.arange(length), buckets, window)
    first, last = int(rows.min()), int(rows.max())
    return slice(first, last + 1), (rows - first).to(device)


class _Layer(PostNormLayer):
    """One layer, for sequences that are laid end to end."""

    def __init__(self, config: DebertaConfig) -> None:
        width, heads = config.hidden_size, config.num_attention_heads
        super().__init__(width, config.intermediate_size, heads, config.layer_norm_eps)
        self.attention = DisentangledAttention(config)

    def forward(self, hidden: Tensor, lengths: list[int], wanted: Tensor | slice) -> Tensor:
        """The output for the `wanted` tokens."""
        parts = split_heads(self.qkv(hidden), self.heads, parts=3)
        attended = map(self.attention, *(each.split(lengths, dim=2) for each in parts))
        mixed = torch.cat(list(map(merge_heads, attended)), dim=1)
        return self.after_attention(hidden[:, wanted], mixed[:, wanted])


class Deberta(nn.Module):
    """Classifies a batch of sequences. They are laid end to end, so none is padded."""

    def __init__(self, config: DebertaConfig) -> None:
        super().__init__()
        self.config, width = config, config.hidden_size
        # Models are published in float16, and this is over a quarter of the weights.
        self.embedding = nn.Embedding(config.vocab_size, width, dtype=torch.float16)
        self.norm = nn.LayerNorm(width, config.layer_norm_eps)
        self.layers = nn.ModuleList(_Layer(config) for _ in range(config.num_hidden_layers))
        self.pooler, self.head = nn.Linear(width, width), nn.Linear(width, len(config.id2label))

    def forward(self, batch: Sequence[Sequence[int]]) -> Tensor:
        """Logits [sequences, labels]."""
        device, lengths = self.norm.weight.device, list(map(len, batch))
        tokens = torch.tensor([[token for each in batch for token in each]], device=device)
        hidden = self.norm(self.embedding(tokens).float())
        *lower, top = self.layers
        for layer in lower:
            hidden = layer(hidden, lengths, slice(None))
        first_tokens = top(hidden, lengths, tokens.new_tensor([0, *accumulate(lengths[:-1])]))
        logits: Tensor = self.head(gelu(self.pooler(first_tokens[0])))
        return logits

    def distances_within(self, length: int) -> Distances:
        return cast(_Layer, self.layers[0]).attention.distances_within(length)

    def padded_logits(self, distances: Distances, tokens: Tensor, lengths: Tensor) -> Tensor:
        """As `forward`, for `tokens` [sequences, length]. It reads nothing back from the device."""
        hidden = self.norm(self.embedding(tokens).to(self.norm.weight.dtype))
        is_padding = torch.arange(tokens.size(1), device=tokens.device) >= lengths[:, None]
        mask = hidden.new_zeros(tokens.shape).masked_fill(is_padding, -torch.inf)[:, None, None]
        for layer in cast(Sequence[_Layer], self.layers):
            parts = split_heads(layer.qkv(hidden), layer.heads, parts=3)
            mixed = layer.attention.masked(parts[0], parts[1], parts[2], distances, mask)
            hidden = layer.after_attention(hidden, merge_heads(mixed))
        logits: Tensor = self.head(gelu(self.pooler(hidden[:, 0]))).float()
        return logits

    @torch.no_grad()
    def load_checkpoint(self, checkpoint: Mapping[str, Tensor]) -> None:
        """Take the weights, under the names that transformers saves them with."""

        def fill(module: nn.Module, *names: str) -> None:
            tensors = {
                kind: torch.cat([checkpoint[f"{name}.{kind}"] for name in names]).to(each.dtype)
                for kind, each in module.named_parameters()
            }
            module.load_state_dict(tensors, assign=True)

        fill(self.embedding, "deberta.embeddings.word_embeddings")
        fill(self.norm, "deberta.embeddings.LayerNorm")
        fill(self.pooler, "pooler.dense")
        fill(self.head, "classifier")
        norm = nn.LayerNorm(self.config.hidden_size, self.config.layer_norm_eps)
        fill(norm, "deberta.encoder.LayerNorm")
        distances = norm(checkpoint["deberta.encoder.rel_embeddings.weight"])[None]
        for at, layer in enumerate(self.layers):
            assert isinstance(layer, _Layer)
            name = f"deberta.encoder.layer.{at}"
            parts = ("query", "key", "value")
            fill(layer.qkv, *(f"{name}.attention.self.{each}_proj" for each in parts))
            fill(layer.o, f"{name}.attention.output.dense")
            fill(layer.attention_norm, f"{name}.attention.output.LayerNorm")
            fill(layer.expand, f"{name}.intermediate.dense")
            fill(layer.contract, f"{name}.output.dense")
            fill(layer.output_norm, f"{name}.output.LayerNorm")
            queries, keys, _ = split_heads(layer.qkv(distances), layer.heads, parts=3)
            layer.attention.positions = torch.stack([queries, keys])
