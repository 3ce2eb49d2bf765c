"""What the encoders in the manner of BERT share: DeBERTa, and the pointer model's XLM-RoBERTa."""

from typing import Literal

from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn

from headsmith_shared.models.attention import Attention, merge_heads, split_heads
from headsmith_shared.models.layers import Activation


class BertConfig(BaseModel):
    """The keys of config.json that give such an encoder's shape."""

    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    max_position_embeddings: PositiveInt
    layer_norm_eps: float
    hidden_act: Literal["gelu"]


class PostNormLayer(nn.Module):
    """A transformer layer with a norm after each sublayer. A subclass says how it attends."""

    def __init__(self, width: int, inner_width: int, heads: int, epsilon: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.o = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.expand, self.contract = nn.Linear(width, inner_width), nn.Linear(inner_width, width)
        self.activation = Activation("gelu")
        self.attention_norm, self.output_norm = (nn.LayerNorm(width, epsilon) for _ in range(2))

    def after_attention(self, hidden: Tensor, mixed: Tensor) -> Tensor:
        """From the layer's input and its attention's output, both [batch, length, width]."""
        hidden = self.attention_norm(hidden + self.o(mixed))
        inner = self.activation(self.expand(hidden))
        output: Tensor = self.output_norm(hidden + self.contract(inner))
        return output


class BertLayer(PostNormLayer):
    """The layer with plain self-attention."""

    def __init__(self, width: int, inner_width: int, heads: int, epsilon: float) -> None:
        super().__init__(width, inner_width, heads, epsilon)
        self.attention = Attention(scale=(width / heads) ** -0.5)

    def forward(self, hidden: Tensor, bias: Tensor | None = None) -> Tensor:
        mixed = self.attention(*split_heads(self.qkv(hidden), self.heads, parts=3), bias)
        return self.after_attention(hidden, merge_heads(mixed))
