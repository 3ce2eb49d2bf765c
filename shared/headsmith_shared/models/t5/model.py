"""The T5 model and its decoding state."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, cast

import torch
from torch import Tensor, nn

from headsmith_shared.models.cache import Step, TokenTree
from headsmith_shared.models.dropout import unscaled_attention
from headsmith_shared.models.family import HeadlineModel, TokenLists, padded
from headsmith_shared.models.t5.config import T5Config
from headsmith_shared.models.t5.layers import CrossAttention, FeedForward, Stack

# Each decoder layer's keys and values for an encoded prompt.
Memory = list[tuple[Tensor, Tensor]]


class T5(HeadlineModel):
    config: T5Config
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
        self.embedding = nn.Embedding(config.vocab_size, config.d_model)
        self.encoder = Stack(config, is_decoder=False)
        self.decoder = Stack(config, is_decoder=True)
        self.head = nn.Linear(config.d_model, config.vocab_size, bias=False)
        if config.scales_output:
            self.head.weight = self.embedding.weight

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        return cls(T5Config.model_validate(config))

    def load_checkpoint(self, tensors: Mapping[str, Tensor]) -> None:
        tied = self.config.tie_word_embeddings and "lm_head.weight" not in tensors
        weights = {
            name: torch.cat([tensors[part] for part in self._checkpoint_names(name)])
            for name in self.state_dict()
            if not (tied and name == "head.weight")
        }
        weights.setdefault("head.weight", weights["embedding.weight"])
        self.load_state_dict(weights, assign=True)
        if tied:
            self.head.weight = self.embedding.weight

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        for name, weight in self.named_parameters():
            names = self._checkpoint_names(name)
            parts = weight.detach().cpu().chunk(len(names))
            tensors |= {theirs: part.clone() for theirs, part in zip(names, parts, strict=True)}
        return tensors

    def _checkpoint_names(self, name: str) -> list[str]:
        """The tensors that are stacked in one parameter, so that one product does for several."""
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

    def set_precision(self, dtype: torch.dtype) -> None:
        # The feed-forward output overflows float16, so its matrix is left as it is.
        wide = [each.contract for each in self.modules() if isinstance(each, FeedForward)]
        spared = {each.weight for each in wide} if dtype == torch.float16 else set()
        for parameter in self.parameters():
            if parameter not in spared:
                parameter.data = parameter.data.to(dtype)

    def encode(self, tokens: Tensor, real: Tensor | None = None) -> Memory:
        """Read prompts [batch, length]. `real` [batch, 1, 1, length] is false at padding."""
        bias = self.encoder.position_bias.square(tokens.size(1))
        if real is not None:
            bias = bias.masked_fill(~real, -torch.inf)
        encoded = self.encoder(self.embedding(tokens), lambda _, *qkv: self.attend(*qkv, mask=bias))
        layers = cast(Sequence[CrossAttention], self.decoder.cross_attention)
        return [layer.keys_and_values(encoded) for layer in layers]

    def decode(
        self, tokens: Tensor, attend: Callable[..., Tensor], consult: Callable[..., Tensor]
    ) -> Tensor:
        hidden = self.decoder(self.embedding(tokens), attend, consult)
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
        source, real = padded(prompts, self.device)
        real = real[:, None, None, :]
        memory = self.encode(source, real)

        start = self.config.decoder_start_token_id
        tokens, _ = padded([[start, *headline[:-1]] for headline in headlines], self.device)
        bias = self.decoder.position_bias.square(tokens.size(1))
        bias = bias + torch.full_like(bias, -torch.inf).triu(1)
        return self.decode(
            tokens,
            lambda _, *qkv: self.attend(*qkv, mask=bias),
            lambda layer, queries: self.attend(queries, *memory[layer], mask=real),
        )

    def decoding_state(self) -> "T5State":
        return T5State(self)

    def state_bytes(self, tokens: int) -> int:
        config = self.config
        numbers = config.decoder_layers * 2 * config.num_heads * config.d_kv
        return tokens * numbers * self.embedding.weight.itemsize

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window  # The headline has the decoder to itself.


class T5State:
    def __init__(self, model: T5) -> None:
        self._model = model
        self._memories: dict[int, Memory] = {}
        self._trees: dict[int, TokenTree] = {}

    def prefill(self, slot: int, prompt: Sequence[int], max_rows: int) -> int:
        model, config = self._model, self._model.config
        memory = model.encode(torch.tensor([prompt], device=model.device))
        # Every step reads these head by head, which is quicker when each head lies in one piece.
        memory = [(keys.contiguous(), values.contiguous()) for keys, values in memory]
        self._trees[slot] = TokenTree(
            model.embedding.weight, len(memory), config.num_heads, config.d_kv, 0, max_rows
        )
        self._memories[slot] = memory
        return config.decoder_start_token_id

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        step = Step(self._trees, parents, slots)
        biases = [self._bias(tree) for tree in step.trees]

        def attend(layer: int, *projections: Tensor) -> Tensor:
            return step.attend(layer, biases, 1.0, *projections)

        def consult(layer: int, queries: Tensor) -> Tensor:
            mixed = [
                self._model.attend(queries[:, :, rows], *self._memories[slot][layer])
                for slot, rows in step.rows.items()
            ]
            return torch.cat(mixed, dim=2)

        return self._model.decode(tokens[None], attend, consult)[0]

    def release(self, slot: int) -> None:
        del self._memories[slot], self._trees[slot]

    def _bias(self, tree: TokenTree) -> Tensor:
        """[1, heads, rows, stored tokens]: by distance for a row's ancestors, else -inf."""
        by_distance = self._model.decoder.position_bias.at(tree.positions - tree.position)
        return torch.where(tree.visible, by_distance[None, :, None, :], -torch.inf).contiguous()
