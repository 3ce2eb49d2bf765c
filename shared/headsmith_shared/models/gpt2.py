"""GPT-2: a decoder that continues the prompt with a headline."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, Self, cast

import torch
from pydantic import BaseModel, NonNegativeInt, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from headsmith_shared.models.attention import Attend, Attention, merge_heads, split_heads
from headsmith_shared.models.cache import CacheShape, Keep
from headsmith_shared.models.family import LanguageModel, TokenLists, padded
from headsmith_shared.models.layers import Activation
from headsmith_shared.models.steps import Step
from headsmith_shared.models.transformer import Transformer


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


class Block(nn.Module):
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
        """Queries, keys and values."""
        return split_heads(self.attention_in(self.attention_norm(hidden)), self.heads, parts=3)

    def forward(self, hidden: Tensor, attend: Attend) -> Tensor:
        hidden = hidden + self.attention_out(merge_heads(attend(*self.project(hidden))))
        inner = self.activation(self.expand(self.feed_forward_norm(hidden)))
        output: Tensor = hidden + self.contract(inner)
        return output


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


class GPT2(Transformer, LanguageModel):
    """It has no dropout, as in the published newsroom model."""

    config: GPT2Config
    has_encoder = False
    usual_rate = 1e-4
    untuned_template = "{article}\n\nHeadline:"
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

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(GPT2Config.model_validate(config))

    def load_checkpoint(self, tensors: Mapping[str, Tensor]) -> None:
        prefix = "transformer." if "transformer.wte.weight" in tensors else ""
        weights = {}
        for name, _ in self.named_parameters():
            weights[name] = _transposed(name, tensors[_checkpoint_name(name, prefix)])
        weights.setdefault("head.weight", weights["embedding.weight"])
        self.load_state_dict(weights, assign=True)
        if self.config.tie_word_embeddings:
            self.head.weight = self.embedding.weight

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        return {
            _checkpoint_name(name, "transformer."): _transposed(name, weight.detach().cpu())
            for name, weight in self.named_parameters()
        }

    def initialise(self) -> None:
        """Large models do not converge unless what adds to the residual stream starts small."""
        residual_layers = 2 * self.config.n_layer
        for name, weight in self.named_parameters():
            if name.endswith(("attention_out.weight", "contract.weight")):
                nn.init.normal_(weight, std=0.02 / residual_layers**0.5)
            elif weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)
            else:
                nn.init.constant_(weight, 1.0 if name.endswith("norm.weight") else 0.0)

    def embed(self, tokens: Tensor, positions: Tensor) -> Tensor:
        hidden: Tensor = self.embedding(tokens) + self.position_embedding(positions)
        return hidden

    def read(self, tokens: Tensor, positions: Tensor, attend: Callable[..., Tensor]) -> Tensor:
        """Hidden states [batch, length, width]. `attend` takes the layer's number first."""
        hidden = self.embed(tokens, positions)
        for layer, block in enumerate(self.blocks):
            hidden = block(hidden, partial(attend, layer))
        return hidden

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(hidden))
        return logits

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        pairs = zip(prompts, headlines, strict=True)
        tokens, _ = padded([[*prompt, *headline[:-1]] for prompt, headline in pairs], self.device)
        positions = torch.arange(tokens.size(1), device=self.device)
        hidden = self.read(tokens, positions, _attend_causally)

        starts = tokens.new_tensor([len(prompt) - 1 for prompt in prompts])
        wanted = starts[:, None] + positions[: max(map(len, headlines))]
        wanted = wanted.clamp(max=tokens.size(1) - 1)
        return self.logits(hidden.take_along_dim(wanted[:, :, None], dim=1))

    def packed_logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        index = torch.arange(tokens.size(1), device=self.device)
        starts = index - positions  # Where each token's text begins in its row.
        visible = ((index <= index[:, None]) & (index >= starts[:, :, None]))[:, None]

        def attend(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            return scaled_dot_product_attention(queries, keys, values, visible)

        return self.logits(self.read(tokens, positions, attend))

    def read_prompts(self, tokens: Tensor, real: Tensor, keep: Keep) -> Iterator[None]:
        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            keep(layer, keys, values)
            mixed: Tensor = self.attention(queries, keys, values, is_causal=True)
            return mixed

        *lower, top = cast(Sequence[Block], self.blocks)
        hidden = self.embed(tokens, torch.arange(tokens.size(1), device=self.device))
        for layer, block in enumerate(lower):
            hidden = block(hidden, partial(attend, layer))
            yield
        keep(len(lower), *top.project(hidden)[1:])  # Nothing reads its output for the prompt.

    def first_token(self, prompt: Sequence[int]) -> int:
        return prompt[-1]

    def read_step(self, step: Step) -> Tensor:
        return self.read(step.tokens, step.positions, step.attend)

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window - headline_tokens


def _attend_causally(_layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    return scaled_dot_product_attention(queries, keys, values, is_causal=True)
