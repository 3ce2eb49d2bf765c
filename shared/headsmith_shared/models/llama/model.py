"""The Llama family's model."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.decoder import Decoder, DecoderBlock, PositionEncoder
from headsmith_shared.models.kv_cache import CacheShape
from headsmith_shared.models.layers import Activation, RmsNorm
from headsmith_shared.models.llama.config import LlamaConfig
from headsmith_shared.models.llama.rotary import Rotary

# The tensors that are stacked in each of a block's modules, so that one product does for several.
_CHECKPOINT_NAMES = {
    "attention_norm": ["input_layernorm"],
    "attention_in": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "query_norm": ["self_attn.q_norm"],
    "key_norm": ["self_attn.k_norm"],
    "attention_out": ["self_attn.o_proj"],
    "feed_forward_norm": ["post_attention_layernorm"],
    "expand": ["mlp.gate_proj", "mlp.up_proj"],
    "contract": ["mlp.down_proj"],
}


class Block(DecoderBlock):
    """One layer of Llama, SmolLM3, Qwen2 or Qwen3."""

    def __init__(self, config: LlamaConfig, layer: int) -> None:
        super().__init__()
        self.uses_positions = config.has_rotary_positions(layer)
        width, inner, epsilon = config.hidden_size, config.intermediate_size, config.rms_norm_eps
        is_qwen2, is_qwen3 = config.model_type == "qwen2", config.model_type == "qwen3"
        self.widths, self.head_size = config.projection_widths, config.head_size
        self.attention_norm = RmsNorm(width, epsilon)
        self.attention_in = nn.Linear(width, sum(self.widths), config.attention_bias or is_qwen2)
        self.query_norm = RmsNorm(self.head_size, epsilon) if is_qwen3 else nn.Identity()
        self.key_norm = RmsNorm(self.head_size, epsilon) if is_qwen3 else nn.Identity()
        self.attention_out = nn.Linear(
            self.widths[0], width, config.attention_bias and not is_qwen2
        )
        self.feed_forward_norm = RmsNorm(width, epsilon)
        self.expand = nn.Linear(width, 2 * inner, config.mlp_bias)
        self.activation = Activation("silu", gated=True)
        self.contract = nn.Linear(inner, width, config.mlp_bias)

    def project(self, hidden: Tensor) -> tuple[Tensor, ...]:
        parts = self.attention_in(self.attention_norm(hidden)).split(self.widths, -1)
        queries, keys, values = (each.unflatten(-1, (-1, self.head_size)) for each in parts)
        normed = (self.query_norm(queries), self.key_norm(keys), values)
        return tuple(each.transpose(1, 2) for each in normed)


class Llama(Decoder):
    """The model of the Llama family, which includes SmolLM2, SmolLM3, Qwen2 and Qwen3."""

    config: LlamaConfig
    config_class = LlamaConfig
    usual_rate = 5e-5
    usual_article_tokens = 512
    may_chat = True
    half_precisions = (torch.bfloat16, torch.float16)
    redundant_tensors = ("rotary_emb.inv_freq", "lm_head.weight")

    def __init__(self, config: LlamaConfig) -> None:
        super().__init__()
        self.config = config
        self.vocabulary_size = config.vocab_size
        self.end_token, self.other_end_tokens = config.eos_token_id[0], tuple(config.eos_token_id)
        self.window = config.max_position_embeddings
        self.width = config.hidden_size
        layers = config.num_hidden_layers
        self.cache_shape = CacheShape(layers, config.shared_heads, config.head_size)
        self.attention = Attention(scale=config.head_size**-0.5)
        self.rotary = Rotary(config.rope_parameters, config.head_size)
        self.embedding = nn.Embedding(config.vocab_size, self.width)
        self.blocks = nn.ModuleList(Block(config, layer) for layer in range(layers))
        self.norm = RmsNorm(self.width, config.rms_norm_eps)
        self.head = nn.Linear(self.width, config.vocab_size, bias=False)
        if config.tie_word_embeddings:
            self.head.weight = self.embedding.weight

    def checkpoint_names(self, name: str) -> list[str]:
        match name.split("."):
            case ["blocks", layer, module, kind]:
                return [f"model.layers.{layer}.{each}.{kind}" for each in _CHECKPOINT_NAMES[module]]
        others = {"embedding": "model.embed_tokens", "norm": "model.norm", "head": "lm_head"}
        return [f"{others[name.removesuffix('.weight')]}.weight"]

    def unstack(self, weight: Tensor, parts: int) -> Sequence[Tensor]:
        """With grouped-query attention, the keys and values are narrower than the queries."""
        return weight.split(self.config.projection_widths) if parts == 3 else weight.chunk(parts)

    def embed(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, PositionEncoder]:
        return self.embedding(tokens), self.rotary.at(positions)
