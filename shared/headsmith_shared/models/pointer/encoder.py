"""The lower layers of XLM-RoBERTa (Conneau and others, 2020), which stay as they were published."""

from collections.abc import Mapping
from typing import Self

import torch
from pydantic import NonNegativeInt, model_validator
from torch import Tensor, nn

from headsmith_shared.models.bert import BertConfig, BertLayer

MODEL_TYPE = "xlm-roberta"
_LAYER_PARTS = {  # Our name for each part of a layer, and the published parts that it stacks.
    "qkv": [f"attention.self.{each}" for each in ("query", "key", "value")],
    "o": ["attention.output.dense"],
    "attention_norm": ["attention.output.LayerNorm"],
    "expand": ["intermediate.dense"],
    "contract": ["output.dense"],
    "output_norm": ["output.LayerNorm"],
}


class EncoderConfig(BertConfig):
    """The keys that are needed of the encoder's own config.json."""

    bos_token_id: NonNegativeInt
    eos_token_id: NonNegativeInt
    pad_token_id: NonNegativeInt

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.hidden_size % self.num_attention_heads:
            raise ValueError("hidden_size must be a multiple of num_attention_heads")
        return self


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
        self.layers = nn.Sequential(*(BertLayer(*shape) for _ in range(layers)))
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
