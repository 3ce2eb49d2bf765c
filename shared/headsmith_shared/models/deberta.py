"""DeBERTa-v3 (He and others, 2021) with its classification head, for inference."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import torch
from pydantic import BeforeValidator, Field, PositiveInt
from torch import Tensor, nn
from torch.nn.functional import gelu

from headsmith_shared.models.attention import Attention, merge_heads, split_heads
from headsmith_shared.models.bert import BertConfig, PostNormLayer

MODEL_TYPE = "deberta-v2"  # Version 3 was only trained differently, and so has the same type.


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


class _Distances(NamedTuple):
    """The distance between each two tokens of a sequence, as rows of the table of distances."""

    rows: slice  # Those that the sequence uses.
    pairs: Tensor  # Indices into those rows: [1, heads, queries, keys].


class _Layer(PostNormLayer):
    """A transformer layer whose attention also compares each word with each distance."""

    positions: Tensor  # The query and key of each distance: [2, 1, heads, distances, head size].

    def __init__(self, config: DebertaConfig) -> None:
        width, heads = config.hidden_size, config.num_attention_heads
        super().__init__(width, config.intermediate_size, heads, config.layer_norm_eps)
        self.attention = Attention(scale=(3 * width / heads) ** -0.5)
        shape = (2, 1, self.heads, 2 * config.position_buckets, width // self.heads)
        self.register_buffer("positions", torch.empty(shape))

    def forward(self, hidden: Tensor, sequences: Sequence[_Distances]) -> Tensor:
        parts = self.qkv(hidden).split([each.pairs.size(-1) for each in sequences], dim=1)
        mixed = torch.cat(list(map(self._attend, parts, sequences)), dim=1)
        return self.after_attention(hidden, mixed)

    def _attend(self, projected: Tensor, distances: _Distances) -> Tensor:
        queries, keys, values = split_heads(projected, self.heads, parts=3)
        position_queries, position_keys = self.positions[..., distances.rows, :].mT
        bias = (keys @ position_queries).gather(-1, distances.pairs.mT).mT
        bias = bias + (queries @ position_keys).gather(-1, distances.pairs)
        return merge_heads(self.attention(queries, keys, values, bias))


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
        sequences = [self._distances(length, device) for length in lengths]
        for layer in self.layers:
            hidden = layer(hidden, sequences)
        first_tokens = torch.stack([each[0] for each in hidden[0].split(lengths)])
        logits: Tensor = self.head(gelu(self.pooler(first_tokens)))
        return logits

    def _distances(self, length: int, device: torch.device) -> _Distances:
        """They are exact when near, and fall into log-sized buckets when far."""
        count, exact = self.config.position_buckets, self.config.position_buckets // 2
        offsets = torch.arange(length)[:, None] - torch.arange(length)
        widest = math.log((self.config.max_position_embeddings - 1) / exact)
        far = ((offsets.abs().clamp(min=exact) / exact).log() / widest * (exact - 1)).ceil() + exact
        buckets = torch.where(offsets.abs() <= exact, offsets, far.long() * offsets.sign())
        rows = (buckets + count).clamp(0, 2 * count - 1)
        first, last = int(rows.min()), int(rows.max())
        index = (rows - first).to(device).expand(1, self.config.num_attention_heads, -1, -1)
        return _Distances(slice(first, last + 1), index)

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
            layer.positions = torch.stack([queries, keys]) * layer.attention.scale
