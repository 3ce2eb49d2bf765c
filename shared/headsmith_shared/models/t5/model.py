"""The T5 model."""

from collections.abc import Container, Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.decode_step import Step
from headsmith_shared.models.dropout import unscaled_attention
from headsmith_shared.models.family import TokenLists, padded
from headsmith_shared.models.kv_cache import CacheShape, StoreKV
from headsmith_shared.models.t5.config import T5Config
from headsmith_shared.models.t5.layers import CrossAttention, DecoderStep, FeedForward, Stack


class T5(CachedModel):
    """The encoder-decoder model of T5, mT5 and FLAN-T5."""

    config: T5Config
    config_class = T5Config
    has_encoder = True
    takes_adapters = suits_fused_kernels = True
    usual_rate = 5e-4
    half_precisions = (torch.bfloat16, torch.float16)
    redundant_tensors = ("embed_tokens.weight", "EncDecAttention.relative_attention_bias.weight")

    def __init__(self, config: T5Config) -> None:
        super().__init__()
        self.config = config
        self.vocabulary_size = config.vocab_size
        self.end_token = config.eos_token_id
        self.window = config.n_positions
        self.width = config.d_model
        # T5 1.0 learned to summarise; flan-t5, which is a 1.1, learned to follow instructions.
        self.untuned_template = (
            "summarize: {article}"
            if config.feed_forward_proj == "relu"
            else "{article}\n\nWhat is a title for this article?"
        )
        self.cache_shape = CacheShape(config.decoder_layers, config.num_heads, config.d_kv)
        self.attention = Attention(scale=1.0)
        self.decoder_step = DecoderStep(config)
        self.embedding = nn.Embedding(config.vocab_size, config.d_model)
        self.encoder = Stack(config, is_decoder=False)
        self.decoder = Stack(config, is_decoder=True)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        if config.scales_output:
            self.head.weight = self.embedding.weight

    def tie_weights(self, names: Container[str]) -> None:
        # A checkpoint's own output layer counts for more than what its config says about tying.
        is_tied = self.config.tie_word_embeddings and "lm_head.weight" not in names
        self.head.weight = self.embedding.weight if is_tied else nn.Parameter(self.head.weight)

    def checkpoint_names(self, name: str) -> list[str]:
        match name.split(".")[:-1]:
            case ["embedding"]:
                return ["shared.weight"]
            case ["head"]:
                return ["lm_head.weight"]
            case [stack, "norm"]:
                return [f"{stack}.final_layer_norm.weight"]
            case [stack, "position_bias"]:
                return [f"{stack}.block.0.layer.0.SelfAttention.relative_attention_bias.weight"]
        stack, kind, layer, part, _ = name.split(".")
        index, module = {
            "self_attention": (0, "SelfAttention"),
            "cross_attention": (1, "EncDecAttention"),
            "feed_forward": (2 if stack == "decoder" else 1, "DenseReluDense"),
        }[kind]
        sublayer = f"{stack}.block.{layer}.layer.{index}"
        if part == "norm":
            return [f"{sublayer}.layer_norm.weight"]
        matrices = {
            "qkv": ["q", "k", "v"],
            "kv": ["k", "v"],
            "expand": ["wi"] if self.config.feed_forward_proj == "relu" else ["wi_0", "wi_1"],
            "contract": ["wo"],
        }.get(part, [part])
        return [f"{sublayer}.{module}.{matrix}.weight" for matrix in matrices]

    def is_in_prefill(self, layer: str) -> bool:
        return layer.startswith("encoder.") or layer.endswith(".kv")

    def set_precision(self, dtype: torch.dtype) -> None:
        # The feed-forward output overflows float16, so its matrix is left as it is.
        wide = [each.contract for each in self.modules() if isinstance(each, FeedForward)]
        spared = {each.weight for each in wide} if dtype == torch.float16 else set()
        for parameter in self.parameters():
            if parameter not in spared:
                parameter.data = parameter.data.to(dtype)

    def logits(self, hidden: Tensor) -> Tensor:
        if self.config.scales_output:
            hidden = hidden * self.config.d_model**-0.5
        logits: Tensor = self.head(hidden)
        return logits

    def attend(
        self, queries: Tensor, keys: Tensor, values: Tensor, *, mask: Tensor | None = None
    ) -> Tensor:
        """T5 does not scale its attention scores."""
        dropout = self.config.dropout_rate if self.training else 0.0
        return unscaled_attention(queries, keys, values, mask, dropout)

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        return self.decode(*self.encode(prompts), headlines)

    def encode(self, prompts: TokenLists) -> tuple[Tensor, Tensor]:
        """The encoder's output [prompts, longest, width], and where it is not padding."""
        source, real = padded(prompts, self.device)
        bias = self.encoder.position_bias.square(source.size(1))
        bias = bias.masked_fill(~real[:, None, None, :], -torch.inf)
        encoded = self.encoder(self.embedding(source), lambda _, *qkv: self.attend(*qkv, mask=bias))
        return encoded, real

    def decode(self, encoded: Tensor, real: Tensor, headlines: TokenLists) -> Tensor:
        """As `forward`, from what `encode` returned. Further headlines reuse prompts in turn."""
        real = real[:, None, None, :]
        memory = [each.keys_and_values(encoded) for each in self._cross_attention]
        if (copies := len(headlines) // len(encoded)) > 1:
            real = torch.cat([real] * copies)
            memory = [(torch.cat([k] * copies), torch.cat([v] * copies)) for k, v in memory]
        start = self.config.decoder_start_token_id
        tokens, _ = padded([[start, *headline[:-1]] for headline in headlines], self.device)
        bias = self.decoder.position_bias.square(tokens.size(1))
        bias = bias + torch.full_like(bias, -torch.inf).triu(1)
        hidden = self.decoder(
            self.embedding(tokens),
            lambda _, *qkv: self.attend(*qkv, mask=bias),
            lambda layer, queries: self.attend(queries, *memory[layer], mask=real),
        )
        return self.logits(hidden)

    @property
    def _cross_attention(self) -> Sequence[CrossAttention]:
        return cast(Sequence[CrossAttention], self.decoder.cross_attention)

    def prefill(self, tokens: Tensor, real: Tensor | None, store: StoreKV) -> Iterator[None]:
        positions, length = self.encoder.position_bias, tokens.size(1)
        if real is not None:
            bias = positions.square(length).masked_fill(~real[:, None, None, :], -torch.inf)
        else:
            bias = self.attention.relative_bias(positions.within(length))
        hidden = self.embedding(tokens).float()
        for layer in range(self.config.num_layers):
            hidden = self.encoder.layer(layer, hidden, lambda _, *qkv: self.attention(*qkv, bias))
            yield
        encoded = self.encoder.norm(hidden)
        for layer, each in enumerate(self._cross_attention):
            store(layer, *each.keys_and_values(encoded))

    def first_token(self, prompt: Sequence[int]) -> int:
        return self.config.decoder_start_token_id

    def decode_step(self, step: Step) -> Tensor:
        hidden: Tensor = self.decoder_step(self.decoder, self.embedding(step.tokens), step)
        return hidden

    def bias_at(self, distances: Tensor) -> Tensor:
        bias = self.decoder.position_bias.at(-distances).masked_fill(distances < 0, -torch.inf)
        return bias.transpose(0, 1)

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window  # The headline has the decoder to itself.
