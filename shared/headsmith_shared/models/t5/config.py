"""The shape of a T5 model."""

from typing import Literal

from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt


class T5Config(BaseModel):
    """The keys and defaults of Hugging Face's config.json. A `Literal` is all that we support."""

    model_type: Literal["t5", "mt5"] = "t5"
    vocab_size: PositiveInt = 32128
    n_positions: PositiveInt = 512
    d_model: PositiveInt = 512
    d_kv: PositiveInt = 64
    d_ff: PositiveInt = 2048
    num_layers: PositiveInt = 6
    num_decoder_layers: PositiveInt | None = None
    num_heads: PositiveInt = 8
    relative_attention_num_buckets: int = Field(default=32, ge=4)
    relative_attention_max_distance: PositiveInt = 128
    feed_forward_proj: Literal["relu", "gated-gelu"] = "relu"
    dropout_rate: float = Field(default=0.1, ge=0, lt=1)
    layer_norm_epsilon: float = 1e-6
    decoder_start_token_id: NonNegativeInt = 0
    eos_token_id: NonNegativeInt = 1
    tie_word_embeddings: bool = True
    scale_decoder_outputs: bool | None = None

    @property
    def decoder_layers(self) -> int:
        return self.num_decoder_layers or self.num_layers

    @property
    def scales_output(self) -> bool:
        """T5 1.0 shrinks its output before the tied embedding; 1.1 and mT5 do not.

        transformers 5 saves every T5 as tied, and says which it is in `scale_decoder_outputs`.
        """
        if self.scale_decoder_outputs is not None:
            return self.scale_decoder_outputs
        return self.model_type == "t5" and self.tie_word_embeddings
