"""The pointer model as a family, and its decoding state."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Literal, NamedTuple, Self

import torch
from pydantic import BaseModel, ConfigDict, Field, PositiveInt, model_validator
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from headsmith_shared.models.family import (
    CacheLayout,
    HeadlineModel,
    Prefill,
    Readout,
    TokenLists,
    padded,
)
from headsmith_shared.models.pointer.decoder import HEADS, Memory, PointerDecoder, align
from headsmith_shared.models.pointer.encoder import Encoder, EncoderConfig

MODEL_TYPE = "headsmith-pointer"
# The probability of any token that the prompt lacks. It lets a rule force such a token in.
_FLOOR = 1e-11


class PointerConfig(BaseModel):
    """The config.json of a pointer model."""

    model_config = ConfigDict(extra="forbid")

    model_type: Literal["headsmith-pointer"]
    encoder: str  # The name or folder that the encoder was taken from.
    encoder_config: EncoderConfig
    encoder_layers: PositiveInt
    width: PositiveInt = Field(multiple_of=HEADS)
    dropout: float = Field(default=0.1, ge=0, lt=1)

    @model_validator(mode="after")
    def _encoder_is_deep_enough(self) -> Self:
        if self.encoder_layers > (most := self.encoder_config.num_hidden_layers):
            raise ValueError(f"encoder_layers must be at most the encoder's {most}")
        return self


class Pointer(HeadlineModel):
    """Writes by copying tokens of its prompt. It ends by copying the prompt's end token."""

    config: PointerConfig
    config_class = PointerConfig
    untuned_template = "{article}"
    only_copies = True
    suits_int8 = False  # Its encoder runs once for each request, and its decoder is small.
    usual_rate = 5e-4
    half_precisions = (torch.float16,)
    redundant_tensors = ()

    def __init__(self, config: PointerConfig) -> None:
        super().__init__()
        self.config, theirs = config, config.encoder_config
        self.encoder = Encoder(theirs, config.encoder_layers)
        self.decoder = PointerDecoder(theirs.hidden_size, config.width, config.dropout)
        self.vocabulary_size, self.end_token = theirs.vocab_size, theirs.eos_token_id
        self.window, self.width = self.encoder.window, config.width

    @property
    def embedding(self) -> nn.Embedding:  # type: ignore[override]
        return self.encoder.embedding

    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        memory = self.read(prompts, list(map(self.encode, prompts)))
        return self.by_token(memory, self.by_position(memory, headlines))

    def encode(self, prompt: Sequence[int]) -> Tensor:
        encoded: Tensor = self.encoder(torch.tensor(prompt, device=self.device))
        return encoded

    def read(self, prompts: TokenLists, encoded: list[Tensor]) -> Memory:
        tokens, real = padded(prompts, self.device)
        vectors = pad_sequence(encoded, batch_first=True).to(self.embedding.weight)
        return self.decoder.read(tokens.where(real, -1), vectors)

    def by_position(self, memory: Memory, headlines: TokenLists) -> Tensor:
        """For each headline token, the log-probabilities of the prompt's positions."""
        start = self.config.encoder_config.bos_token_id
        inputs = padded([[start, *each[:-1]] for each in headlines], self.device)[0]
        alignments = [torch.zeros(memory.tokens.shape, device=self.device)]
        for tokens in inputs.T:
            alignments.append(align(alignments[-1], memory.tokens, tokens))
        aligned = torch.stack(alignments[1:], 1)
        return self.decoder.point(memory, self.embedding(inputs), aligned, aligned.cumsum(1))[0]

    def by_token(self, memory: Memory, by_position: Tensor) -> Tensor:
        """Logits [rows, steps, vocabulary]. A token's probability is that of all its positions."""
        tokens = memory.tokens.clamp(min=0)[:, None].expand_as(by_position)
        floor = by_position.new_full((*by_position.shape[:2], self.vocabulary_size), _FLOOR)
        return floor.scatter_add_(-1, tokens, by_position.exp()).log()

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights, assign=True)

    def decoding_state(self, layout: CacheLayout) -> "PointerState":
        return PointerState(self)

    def first_token(self, prompt: Sequence[int]) -> int:
        return self.config.encoder_config.bos_token_id

    def state_bytes(self, tokens: int) -> int:
        return tokens * 2 * self.width * self.embedding.weight.itemsize

    def prompt_room(self, headline_tokens: int) -> int:
        return self.window


class _Beams(NamedTuple):
    """One slot's rows of the last step."""

    first_row: int  # In that step's batch.
    alignment: Tensor  # [rows, prompt length], as is the next.
    coverage: Tensor
    state: Tensor  # [1, rows, width]


class PointerState:
    """The `DecodingState` of a pointer model. It is too small to be worth preallocating."""

    def __init__(self, model: Pointer) -> None:
        self._model = model
        self._memories: dict[int, Memory] = {}
        self._beams: dict[int, _Beams] = {}

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[None]:
        model = self._model
        for slot, prompt, *_ in prefills:
            nothing = torch.zeros(1, len(prompt), device=model.device)
            state = model.embedding.weight.new_zeros(1, 1, model.width)
            self._beams[slot] = _Beams(-1, nothing, nothing, state)

        def articles() -> Iterator[None]:
            for slot, prompt, *_ in prefills:
                if slot in self._beams:  # Or it has been released meanwhile.
                    self._memories[slot] = model.read([prompt], [model.encode(prompt)])
                yield

        return articles()

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        logits, start, device = [], 0, self._model.device
        tokens, parents = (each.to(device, non_blocking=True) for each in (tokens, parents))
        for slot, run in groupby(slots.tolist()):
            rows = slice(start, start + len(list(run)))
            logits.append(self._step(slot, tokens[rows], parents[rows], start))
            start = rows.stop
        return torch.cat(logits)

    def _step(self, slot: int, tokens: Tensor, parents: Tensor, first_row: int) -> Tensor:
        model, memory, last = self._model, self._memories[slot], self._beams[slot]
        parents = parents - last.first_row
        alignment = align(last.alignment[parents], memory.tokens, tokens)
        coverage = last.coverage[parents] + alignment
        inputs = (each[:, None] for each in (model.embedding(tokens), alignment, coverage))
        embedded, aligned, covered = inputs
        by_position, state = model.decoder.point(
            memory, embedded, aligned, covered, last.state[:, parents]
        )
        self._beams[slot] = _Beams(first_row, alignment, coverage, state)
        return model.by_token(memory, by_position)[:, 0]

    def salience(self, slot: int) -> list[float]:
        """For each prompt token, the probability that the published headline has its word."""
        return self._memories[slot].salience[0].sigmoid().tolist()

    def tokens_read(self, slot: int) -> int:
        return self._beams[slot].coverage.size(1)

    def readout(self, slot: int) -> Readout:
        raise NotImplementedError("a pointer model takes no branches")

    def release(self, slot: int) -> None:
        del self._beams[slot]
        self._memories.pop(slot, None)

    def reset(self) -> None:
        self._beams.clear()
        self._memories.clear()
