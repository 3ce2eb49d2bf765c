"""The seam between a model family and whatever trains or serves it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

TokenLists = Sequence[Sequence[int]]


class CacheLayout(NamedTuple):
    """The memory that a decoding state sets aside at once. It takes more only as it must."""

    lanes: int = 0  # Slots with a place of their own, which also keep the last prompt read.
    prompt_tokens: int = 0  # A lane's room, with `rows`.
    rows: int = 0
    width: int = 0  # If not 0, steps have fixed shapes while no article has more rows in one.


class Prefill(NamedTuple):
    slot: int
    prompt: Sequence[int]
    max_rows: int  # The most that its beams will add, over all steps.


class DecodingState(Protocol):
    """What a family remembers about the articles in a batch. The caller numbers them by slot."""

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        """Read prompts, each once for all its beams, as the caller runs through the iterator.

        In its pauses, other slots may step and any slot may be released.
        """

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        """Next-token logits [rows, vocabulary], with the rows of a slot next to each other.

        Row i appends `tokens[i]` to row `parents[i]` of the previous step, or to the prompt in
        `slots[i]` if that is -1. A slot's first step has one row.
        """

    def release(self, slot: int) -> None: ...

    def reset(self) -> None:
        """Forget everything, whatever state a failure has left it in."""


class HeadlineModel(nn.Module, ABC):
    """A model that writes a headline after a prompt.

    Every large matrix product goes through an `nn.Linear`, so that a loader can swap its kernel.
    Its repeated layers stand in `nn.ModuleList`s, where a trainer can recompute or compile each.
    """

    config: BaseModel
    vocabulary_size: int
    end_token: int
    other_end_tokens: tuple[int, ...] = ()
    embedding: nn.Embedding
    window: int
    width: int
    # The prompt for a checkpoint that was never trained on headlines.
    untuned_template: str
    # The most of an article to read by default, for a window far longer than a headline needs.
    usual_article_tokens: int | None = None
    may_chat = False  # Whether a chat template in its folder is meant to be used.
    suits_int8 = True
    # The peak learning rate for fine-tuning a published checkpoint.
    usual_rate: float
    # Half-precision formats, the one that suits the family best first.
    half_precisions: tuple[torch.dtype, ...]
    # The endings of tensors that checkpoints may hold and that the model rightly ignores.
    redundant_tensors: tuple[str, ...]

    @classmethod
    @abstractmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A model with random weights, from the content of a Hugging Face config.json."""

    @abstractmethod
    def load_checkpoint(self, tensors: Mapping[str, Tensor]) -> None:
        """Take the weights of a Hugging Face checkpoint. A missing one is a `KeyError`."""

    @abstractmethod
    def checkpoint_tensors(self) -> dict[str, Tensor]:
        """The weights as a Hugging Face checkpoint names and shapes them."""

    @abstractmethod
    def forward(self, prompts: TokenLists, headlines: TokenLists) -> Tensor:
        """Logits [pairs, longest headline, vocabulary] for each headline token, with no cache."""

    @abstractmethod
    def decoding_state(self, layout: CacheLayout) -> DecodingState: ...

    @abstractmethod
    def first_token(self, prompt: Sequence[int]) -> int:
        """What the first `step` after this prompt must be given."""

    @abstractmethod
    def state_bytes(self, tokens: int) -> int:
        """The size of a decoding state that holds this many prompt tokens and rows."""

    @abstractmethod
    def prompt_room(self, headline_tokens: int) -> int:
        """How many prompt tokens fit the window beside a headline of this length."""

    def set_precision(self, dtype: torch.dtype) -> None:
        """Buffers stay as they are."""
        for parameter in self.parameters():
            parameter.data = parameter.data.to(dtype)

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        """By parameter name. An output layer that is not among them is tied to the embedding."""
        tied = "head.weight" not in weights
        self.load_state_dict({"head.weight": weights["embedding.weight"]} | weights, assign=True)
        if tied:
            self.get_submodule("head").weight = self.embedding.weight

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class NewModel(HeadlineModel):
    """A family that can start from nothing."""

    @abstractmethod
    def initialise(self) -> None: ...


class LanguageModel(NewModel):
    """One that can also learn from plain text."""

    @abstractmethod
    def packed_logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Next-token logits for rows of several texts, each of which begins at position 0."""


def padded(sequences: TokenLists, device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens [sequences, longest], padded on the right, and where the real ones are."""
    longest = max(map(len, sequences))
    tokens = torch.tensor([[*each, *[0] * (longest - len(each))] for each in sequences])
    real = torch.arange(longest) < torch.tensor([len(each) for each in sequences])[:, None]
    return tokens.to(device), real.to(device)
