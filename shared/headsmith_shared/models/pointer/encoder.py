"""The lower layers of XLM-RoBERTa (Conneau and others, 2020), which stay as they were published."""

from collections.abc import Mapping
from typing import Literal, Self

import torch
from pydantic import BaseModel, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import gelu

from headsmith_shared.models.attention import Attention, merge_heads, split_heads

MODEL_TYPE = "xlm-roberta"
_LAYER_PARTS = {  # Our name for each part of a layer, and the published parts that it stacks.
    "qkv": [f"attention.self.{each}" for each in ("query", "key", "value")],
    "o": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}


class EncoderConfig(BaseModel):
    """The keys that are needed of the encoder's own config.json."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    layer_norm_eps: float
    hidden_act: Literal["gelu"]
    bos_token_id: NonNegativeInt
    eos_token_id: NonNegativeInt
    pad_token_id: NonNegativeInt

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        return self


class Layer(nn.Module):
    """A transformer layer as in BERT, with a norm after each sublayer."""

    def __init__(self, width: int, inner_width: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.heads, self.attention = heads, Attention(scale=(width / heads) ** -0.5)
        self.qkv, self.o = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, inner_width), nn.Linear(inner_width, width)
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, epsilon) for _ in range(2))

    def forward(self, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
        mixed = self.attention(*split_heads(self.qkv(hidden), self.heads, parts=3), bias)
        hidden = self.attention_norm(hidden + self.o(merge_heads(mixed)))
        output: Tensor = self.output_norm(hidden + self.contract(gelu(self.expand(hidden))))
        return output


class Encoder(nn.Module):
    """Gives each token of one prompt a vector that knows its context."""

    def __init__(self, config: EncoderConfig, layers: int) -> None:
        super().__init__()
        width, epsilon = config.hidden_size, config.layer_norm_eps
        self._first_position = config.pad_token_id + 1  # RoBERTa's positions start there.
        self.window = config.max_position_embeddings - self._first_position
        self.embedding = nn.Embedding(config.vocab_size, width)
        self.positions = nn.Embedding(self.window, width)
        self.norm = nn.LayerNorm(width, epsilon)
        shape = (width, config.intermediate_size, config.num_attention_heads, epsilon)
        self.layers = nn.Sequential(*(Layer(*shape) for _ in range(layers)))
        self.requires_grad_(False)

    def forward(self, tokens: Tensor) -> Tensor:
        """From tokens [length] to vectors [length, hidden size]."""
        hidden = self.norm(self.embedding(tokens) + self.positions.weight[: len(tokens)])
        output: Tensor = self.layers(hidden[None])[0]
        return output

    def load_published(self, checkpoint: Mapping[str, Tensor]) -> None:
        """Take the weights, under the names that transformers saves them with."""
        prefix = "" if "embeddings.word_embeddings.weight" in checkpoint else "roberta."

        def read(name: str) -> Tensor:
            return checkpoint[prefix + name]

        positions = read("embeddings.position_embeddings.weight")[self._first_position :]
        weights = {
            "embedding.weight": read("embeddings.word_embeddings.weight"),
            # Every token has the same type, so its vector is added once and for all.
            "positions.weight": positions + read("embeddings.token_type_embeddings.weight")[0],
        }
        for kind in ("weight", "bias"):
            weights[f"norm.{kind}"] = read(f"embeddings.LayerNorm.{kind}")
            for at in range(len(self.layers)):
                for ours, theirs in _LAYER_PARTS.items():
                    parts = [read(f"encoder.layer.{at}.{each}.{kind}") for each in theirs]
                    weights[f"layers.{at}.{ours}.{kind}"] = torch.cat(parts)
        self.load_state_dict(weights, assign=True)
