"""What the decoder-only families have in common."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import cast

import torch
from torch import Tensor, nn

from headsmith_shared.models.attention import Attend, merge_heads
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.decode_step import Step
from headsmith_shared.models.family import LanguageModel, TokenLists, padded
from headsmith_shared.models.kv_cache import StoreKV

# Applies positions, such as rotary ones, to queries or keys [batch, heads, length, head size].
PositionEncoder = Callable[[Tensor], Tensor]


class DecoderBlock(nn.Module, ABC):
    """One layer of a decoder-only model: self-attention, then a feed-forward network."""

    uses_positions = True  # If not, its queries and keys are left as they are.
    attention_norm: nn.Module
    attention_in: nn.Module
    attention_out: nn.Module
    feed_forward_norm: nn.Module
    expand: nn.Module
    activation: nn.Module
    contract: nn.Module

    @abstractmethod
    def project(self, hidden: Tensor) -> tuple[Tensor, ...]:
        """The queries, keys and values, each [batch, heads, length, head size]."""

    def with_positions(self, attend: Attend, encode_positions: PositionEncoder) -> Attend:
        if not self.uses_positions:
            return attend
        return lambda queries, keys, values: attend(
            encode_positions(queries), encode_positions(keys), values
        )

    def forward(self, hidden: Tensor, attend: Attend) -> Tensor:
        hidden = hidden + self.attention_out(merge_heads(attend(*self.project(hidden))))
        inner = self.activation(self.expand(self.feed_forward_norm(hidden)))
        output: Tensor = hidden + self.contract(inner)
        return output


class StepLayers(nn.Module):
    """A step's way through the layers, as a module so that the engine can fuse each in C."""

    def forward(self, decoder: "Decoder", step: Step) -> Iterator[Tensor]:
        return decoder.layer_outputs(step.tokens, step.positions, step.attend)


class Decoder(CachedModel, LanguageModel):
    """A decoder-only model, which writes a headline by continuing its prompt."""

    takes_adapters = takes_branches = suits_fused_kernels = True
    untuned_template = "{article}\n\nHeadline:"
    blocks: nn.ModuleList
    norm: nn.Module
    head: nn.Linear

    def __init__(self) -> None:
        super().__init__()
        self.step_layers = StepLayers()

    @abstractmethod
    def embed(self, tokens: Tensor, positions: Tensor) -> tuple[Tensor, PositionEncoder]: ...

    def hidden_states(
        self, tokens: Tensor, positions: Tensor, attend: Callable[..., Tensor]
    ) -> Tensor:
        """Hidden states [batch, length, width]. `attend` takes the layer's number first."""
        [hidden] = deque(self.layer_outputs(tokens, positions, attend), maxlen=1)
        return hidden

    def layer_outputs(
        self, tokens: Tensor, positions: Tensor, attend: Callable[..., Tensor]
    ) -> Iterator[Tensor]:
        """As `hidden_states`, after each layer."""
        hidden, encode_positions = self.embed(tokens, positions)
        for layer, block in enumerate(cast(Sequence[DecoderBlock], self.blocks)):
            hidden = block(hidden, block.with_positions(partial(attend, layer), encode_positions))
            yield hidden

    def step_outputs(self, step: Step) -> Iterator[Tensor]:
        outputs: Iterator[Tensor] = self.step_layers(self, step)
        return outputs

    def logits(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.head(self.norm(hidden))
        return logits

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        pairs = zip(prompts, headlines, strict=True)
        tokens, _ = padded([[*prompt, *headline[:-1]] for prompt, headline in pairs], self.device)
        positions = torch.arange(tokens.size(1), device=self.device)[None]
        hidden = self.hidden_states(
            tokens, positions, lambda _, *qkv: self.attention(*qkv, is_causal=True)
        )
        return self.headline_logits(hidden, prompts, headlines)

    def headline_logits(self, hidden: Tensor, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        """Logits for the headlines alone, from the hidden states of prompts and their headlines."""
        starts = torch.tensor([len(prompt) - 1 for prompt in prompts], device=hidden.device)
        wanted = starts[:, None] + torch.arange(max(map(len, headlines)), device=hidden.device)
        wanted = wanted.clamp(max=hidden.size(1) - 1)
        return self.logits(hidden.take_along_dim(wanted[:, :, None], dim=1))

    def packed_logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        index = torch.arange(tokens.size(1), device=self.device)
        starts = index - positions  # Where each token's text begins in its row.
        visible = ((index <= index[:, None]) & (index >= starts[:, :, None]))[:, None]
        return self.logits(
            self.hidden_states(tokens, positions, lambda _, *qkv: self.attention(*qkv, visible))
        )

    def prefill(self, tokens: Tensor, real: Tensor | None, store: StoreKV) -> Iterator[None]:
        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            store(layer, keys, values)
            mixed: Tensor = self.attention(queries, keys, values, is_causal=True)
            return mixed

        *lower, top = cast(Sequence[DecoderBlock], self.blocks)
        positions = torch.arange(tokens.size(1), device=self.device)[None]
        hidden, encode_positions = self.embed(tokens, positions)
        for output in islice(self.layer_outputs(tokens, positions, attend), len(lower)):
            hidden = output
            yield
        _, keys, values = top.project(hidden)  # Nothing reads its output for the prompt.
        store(len(lower), encode_positions(keys) if top.uses_positions else keys, values)

    def first_token(self, prompt: Sequence[int]) -> int:
        return prompt[-1]

    def decode_step(self, step: Step) -> Tensor:
        [hidden] = deque(self.step_outputs(step), maxlen=1)
        return hidden

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window - headline_tokens

    def initialise(self) -> None:
        """Large models do not converge unless what adds to the residual stream starts small."""
        residual_layers = 2 * len(self.blocks)
        for name, weight in self.named_parameters():
            if name.endswith(("attention_out.weight", "contract.weight")):
                nn.init.normal_(weight, std=0.02 / residual_layers**0.5)
            elif weight.dim() > 1:
                nn.init.normal_(weight, std=0.02)
            else:
                nn.init.constant_(weight, 1.0 if name.endswith("norm.weight") else 0.0)
