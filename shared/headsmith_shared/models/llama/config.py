"""The shape of a model of the Llama family."""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from headsmith_shared.models.llama.rotary import RotaryConfig

_SMOLLM3_DEFAULTS = {
    "rope_theta": 2_000_000,
    "tie_word_embeddings": True,
    "num_key_value_heads": 4,
    "max_position_embeddings": 32_768,
    "eos_token_id": 128_001,
}


class LlamaConfig(BaseModel):
    """The keys of Hugging Face's config.json. A `Literal` is all that we support."""

    model_type: Literal["llama", "qwen2", "qwen3", "smollm3"]
    vocab_size: PositiveInt
    hidden_size: PositiveInt
    intermediate_size: PositiveInt
    num_hidden_layers: PositiveInt
    num_attention_heads: PositiveInt
    num_key_value_heads: PositiveInt | None = None
    head_dim: PositiveInt | None = None
    max_position_embeddings: PositiveInt = 2048
    rms_norm_eps: PositiveFloat = 1e-6
    attention_bias: bool = False
    mlp_bias: bool = False
    tie_word_embeddings: bool = False
    eos_token_id: list[NonNegativeInt] = Field(min_length=1)
    rope_parameters: RotaryConfig
    hidden_act: Literal["silu"] = "silu"
    rope_interleaved: Literal[False] = False
    partial_rotary_factor: Literal[1] | None = None
    is_causal: Literal[True] | None = None
    use_sliding_window: Literal[False] = False
    # SmolLM3's. Despite its name, a layer that has 1 here does have rotary positions.
    no_rope_layers: list[Literal[0, 1]] | None = None
    no_rope_layer_interval: PositiveInt = 4
    layer_types: list[Literal["full_attention"]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _in_one_form(cls, config: dict[str, Any]) -> dict[str, Any]:
        """Before transformers 5, the rotary settings stood under two other keys."""
        defaults = _SMOLLM3_DEFAULTS if config.get("model_type") == "smollm3" else {}
        config = defaults | config
        rotary = config.get("rope_scaling") or config.get("rope_parameters") or {}
        if isinstance(rotary, dict):
            rotary = {
                "rope_theta": config.get("rope_theta", 10_000),
                "rope_type": rotary.get("type", "default"),
                "original_max_position_embeddings": config.get("max_position_embeddings", 2048),
            } | {key: value for key, value in rotary.items() if key != "type" and value is not None}
            if window := config.get("original_max_position_embeddings"):  # It wins in transformers.
                rotary["original_max_position_embeddings"] = window
        ends = config.get("eos_token_id", 2)
        ends = ends if isinstance(ends, list) else [ends]
        return config | {"rope_parameters": rotary, "eos_token_id": ends}

    @model_validator(mode="after")
    def _heads_fit(self) -> Self:
        if self.num_attention_heads % self.shared_heads:
            raise ValueError("num_attention_heads must be a multiple of num_key_value_heads")
        if self.head_size % 2 or not self.head_size:
            raise ValueError("head_dim must be even")
        if self.no_rope_layers and len(self.no_rope_layers) < self.num_hidden_layers:
            raise ValueError("no_rope_layers needs an entry for each layer")
        return self

    def has_rotary_positions(self, layer: int) -> bool:
        if self.model_type != "smollm3":
            return True
        if self.no_rope_layers:
            return bool(self.no_rope_layers[layer])
        return (layer + 1) % self.no_rope_layer_interval != 0

    @property
    def shared_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def head_size(self) -> int:
        usual = 128 if self.model_type == "qwen3" else self.hidden_size // self.num_attention_heads
        return self.head_dim or usual

    @property
    def projection_widths(self) -> list[int]:
        """The widths of the query, key and value projections."""
        return [self.head_size * n for n in (self.num_attention_heads, *[self.shared_heads] * 2)]
