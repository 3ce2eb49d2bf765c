"""GPT-2: a decoder that continues the prompt with a headline."""

from collections.abc import Mapping
from typing import Literal, Self

import torch
from pydantic import BaseModel, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn

from headsmith_shared.models.attention import Attention, split_heads
from headsmith_shared.models.decoder import Decoder, DecoderBlock, PositionEncoder
from headsmith_shared.models.kv_cache import CacheShape
from headsmith_shared.models.layers import Activation


class GPT2Config(BaseModel):
    """The keys and defaults of Hugging Face's config.json. A `Literal` is all that we support."""

    vocab_size: PositiveInt = 50257
    n_positions: PositiveInt = 1024
    n_embd: PositiveInt = 768
    n_layer: PositiveInt = 12
    n_head: PositiveInt = 12
    n_inner: PositiveInt | None = None
    activation_function: Literal["gelu_new", "gelu_pytorch_tanh", "gelu"] = "gelu_new"
    layer_norm_epsilon: float = 1e-5
    eos_token_id: NonNegativeInt = 50256
    tie_word_embeddings: bool = True
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.n_embd % self.n_head:
            raise ValueError("n_embd must be a multiple of n_head")
        return self


class Block(DecoderBlock):
    """One GPT-2 layer."""

    def __init__(self, config: GPT2Config) -> None:
        super().__init__()
        width, inner = config.n_embd, config.n_inner or 4 * config.n_embd
        self.heads = config.n_head
        self.attention_norm = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.attention_in = nn.Linear(width, 3 * width)
        self.attention_out = nn.Linear(width, width)
        self.feed_forward_norm = nn.LayerNorm(width, config.layer_norm_epsilon)
        self.expand = nn.Linear(width, inner)
        self.activation = Activation(
            "gelu" if config.activation_function == "gelu" else "gelu_tanh"
        )
        self.contract = nn.Linear(inner, width)

    def project(self, hidden: Tensor) -> tuple[Tensor, ...]:
        return split_heads(self.attention_in(self.attention_norm(hidden)), self.heads, parts=3)


_CHECKPOINT_NAMES = {
    "embedding": "wte",
    "position_embedding": "wpe",
    "blocks": "h",
    "attention_norm": "ln_1",
    "attention_in": "attn.c_attn",
    "attention_out": "attn.c_proj",
    "feed_forward_norm": "ln_2",
    "expand": "mlp.c_fc",
    "contract": "mlp.c_proj",
    "norm": "ln_f",
}


def _checkpoint_name(name: str, prefix: str) -> str:
    theirs = ".".join(_CHECKPOINT_NAMES.get(part, part) for part in name.split("."))
    return "lm_head.weight" if name == "head.weight" else prefix + theirs


def _transposed(name: str, weight: Tensor) -> Tensor:
    """A checkpoint stores the blocks' matrices as [in, out]."""
    return weight.t().contiguous() if name.startswith("blocks") else weight


class GPT2(Decoder):
    """The GPT-2 model. It has no dropout, as in the published newsroom model."""

    config: GPT2Config
    config_class = GPT2Config
    usual_rate = 1e-4
    # Its logits lie near -100, where bfloat16 moves in steps of 0.5.
    half_precisions = (torch.float16,)
    redundant_tensors = (".attn.bias", ".attn.masked_bias", "lm_head.weight")

    def __init__(self, config: GPT2Config) -> None:
        super().__init__()
        self.config = config
        self.vocabulary_size = config.vocab_size
        self.end_token = config.eos_token_id
        self.window = config.n_positions
        self.width = config.n_embd
        self.cache_shape = CacheShape(config.n_layer, config.n_head, config.n_embd // config.n_head)
        self.attention = Attention(scale=self.cache_shape.head_size**-0.5)
        self.embedding = nn.Embedding(config.vocab_size, config.n_embd)
        self.position_embedding = nn.Embedding(config.n_positions, config.n_embd)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.n_layer))
        self.norm = nn.LayerNorm(config.n_embd, config.layer_norm_epsilon)
        self.head = nn.Linear(config.n_embd, config.vocab_size, bias=False)
        if config.tie_word_embeddings:
            self.head.weight = self.embedding.weight

    def checkpoint_weight(self, name: str, tensors: Mapping[str, Tensor]) -> Tensor:
        prefix = "transformer." if "transformer.wte.weight" in tensors else ""
        return _transposed(name, tensors[_checkpoint_name(name, prefix)])

    def checkpoint_names(self, name: str) -> list[str]:
        return [_checkpoint_name(name, "transformer.")]

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        return {
            self.checkpoint_names(name)[0]: _transposed(name, weight.detach().cpu())
            for name, weight in self.named_parameters()
        }

    def embed(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, PositionEncoder]:
        return self.embedding(tokens) + self.position_embedding(positions), lambda heads: heads
