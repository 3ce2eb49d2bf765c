"""The seam between a model family and whatever trains or serves it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import torch
from pydantic import BaseModel
from torch import Tensor, nn

from headsmith_shared.models.lora import Adapter, AdapterHooks

TokenLists = Sequence[Sequence[int]]


class CacheLayout(NamedTuple):
    """The memory that a decoding state preallocates. A larger article gets more on demand."""

    slots: int = 0  # How many articles have a preallocated place.
    prompt_tokens: int = 0  # A slot has room for this many prompt tokens,
    rows: int = 0  # and for this many generated ones, over all beams and steps.
    graph_rows: int = 0  # The most beams of an article that a CUDA graph takes. 0 is no graphs.


class Reading(NamedTuple):
    """What is wanted from each branch of a prompt that is only read."""

    tokens: Sequence[int]  # The next tokens whose logits are wanted. Give many as a range.
    # After how many layers hidden states are wanted. With no `tokens`, no later layer is run.
    layers: tuple[int, ...] = ()
    tail: int = 1  # For how many of the branch's last tokens. A shorter one repeats its first.
    # What the engine makes of each hidden state, on the device, so that less goes to the host.
    probe: Callable[[Tensor], Tensor] | None = None

    def wanted_of(self, logits: Tensor) -> Tensor:
        if isinstance(self.tokens, range):
            return logits[:, self.tokens.start : self.tokens.stop : self.tokens.step]
        return logits[:, list(self.tokens)]


class Prefill(NamedTuple):
    """A prompt to prefill, and the KV cache slot that it goes to.

    With `branches`, the prompt is their trunk. Each is read up to its last token, which the first
    step takes. With `read`, they are read whole instead, for `DecodingState.readout`.
    """

    slot: int
    prompt: Sequence[int]
    max_rows: int  # The most tokens that its beams will add, over all steps.
    adapter: Adapter | None = None
    branches: TokenLists = ()  # Only for a model that `takes_branches`. None is empty.
    system_tokens: int = 0  # How many of the first tokens are the same for every article.
    read: Reading | None = None


class Readout(NamedTuple):
    """What a model makes of each branch that it has read."""

    logits: Tensor  # [branches, the reading's tokens]
    hidden: Tensor  # [branches, the reading's layers, its tail, width]


class DecodingState(Protocol):
    """What a model keeps about a batch of articles while it decodes. Each article has a slot."""

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        """Prefill prompts, each once for all its beams, as the caller runs through the iterator.

        Between its items, other slots may step and any slot may be released.
        """

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        """Next-token logits [rows, vocabulary], with the rows of a slot next to each other.

        Row i appends `tokens[i]` to row `parents[i]` of the previous step. In a slot's first step,
        its prompt is row -1, or its n branches are the rows from -n. All three may be on the host.
        """

    def tokens_read(self, slot: int) -> int:
        """How many tokens of its prompt the slot's prefill does not find in the cache."""

    def readout(self, slot: int) -> Readout:
        """The result of a prefill that had `read`."""

    def release(self, slot: int) -> None: ...

    def reset(self) -> None:
        """Forget everything, whatever state a failure has left it in."""


class HeadlineModel(nn.Module, ABC):
    """A model that writes a headline after a prompt.

    Every large matrix product goes through an `nn.Linear`, so that a loader can swap its kernel.
    Its repeated layers stand in `nn.ModuleList`s, where a trainer can recompute or compile each.
    """

    config: BaseModel
    config_class: type[BaseModel]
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
    has_encoder = False  # Whether other layers read the prompt than write the headline.
    only_copies = False  # Whether it can write nothing but tokens of its prompt.
    suits_int8 = True
    takes_adapters = False
    takes_branches = False  # Whether a prompt can go on in several ways from what is cached.
    # The peak learning rate for fine-tuning a published checkpoint.
    usual_rate: float
    # Half-precision formats, the one that suits the family best first.
    half_precisions: tuple[torch.dtype, ...]
    # The endings of tensors that checkpoints may hold and that the model rightly ignores.
    redundant_tensors: tuple[str, ...]

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """A model with random weights, from the content of a Hugging Face config.json."""
        return cls(cls.config_class.model_validate(dict(config)))

    def load_checkpoint(
        self, tensors: Mapping[str, Tensor], skipped: Container[str] = (), device: str = "cpu"
    ) -> None:
        """Take the weights of a Hugging Face checkpoint. A missing one is a `KeyError`.

        Each goes to the device in its parameter's precision before the next is read. The `skipped`
        parameters are read and checked, but keep only their shapes.
        """
        self.tie_weights(tensors)
        weights = {}
        for name, parameter in self.named_parameters():
            place = "meta" if name in skipped else device
            weights[name] = self.checkpoint_weight(name, tensors).to(place, parameter.dtype)
        self.take_weights(weights)

    def checkpoint_weight(self, name: str, tensors: Mapping[str, Tensor]) -> Tensor:
        """One parameter, from a checkpoint."""
        parts = [tensors[each] for each in self.checkpoint_names(name)]
        return torch.cat(parts) if len(parts) > 1 else parts[0]

    def tie_weights(self, names: Container[str]) -> None:
        """Share weights as a checkpoint with these tensors does, if the config cannot tell."""

    def checkpoint_tensors(self) -> dict[str, Tensor]:
        """Copies of the weights, as a Hugging Face checkpoint names and shapes them."""
        tensors: dict[str, Tensor] = {}
        for name, weight in self.named_parameters():
            names = self.checkpoint_names(name)
            parts = self.unstack(weight.detach().cpu(), len(names))
            tensors |= {theirs: part.clone() for theirs, part in zip(names, parts, strict=True)}
        return tensors

    def checkpoint_names(self, name: str) -> list[str]:
        """The checkpoint's tensors that one parameter stacks, for a single matrix product."""
        return [name]

    def unstack(self, weight: Tensor, parts: int) -> Sequence[Tensor]:
        return weight.chunk(parts)

    def is_in_prefill(self, layer: str) -> bool:
        """Whether this layer's weights affect what a prefill leaves in the KV cache."""
        return True

    @cached_property
    def adapters(self) -> AdapterHooks:
        return AdapterHooks(self)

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
        """Convert the parameters, but not the buffers, to `dtype`."""
        for parameter in self.parameters():
            parameter.data = parameter.data.to(dtype)

    def take_weights(self, weights: dict[str, Tensor]) -> None:
        """Adopt weights by parameter name. A missing output layer is tied to the embedding."""
        tied = "head.weight" not in weights
        self.load_state_dict({"head.weight": weights["embedding.weight"]} | weights, assign=True)
        if tied:
            self.get_submodule("head").weight = self.embedding.weight

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device


class NewModel(HeadlineModel):
    """A model family that can be trained from random weights."""

    @abstractmethod
    def initialise(self) -> None: ...


class LanguageModel(NewModel):
    """A model family that can also be pre-trained on plain text."""

    @abstractmethod
    def packed_logits(self, tokens: Tensor, positions: Tensor) -> Tensor:
        """Next-token logits for rows of several texts, each of which begins at position 0."""


def padded(sequences: TokenLists, device: torch.device) -> tuple[Tensor, Tensor]:
    """Tokens [sequences, longest], padded on the right, and where the real ones are."""
    longest = max(map(len, sequences))
    tokens = torch.tensor([[*each, *[0] * (longest - len(each))] for each in sequences])
    real = torch.arange(longest) < torch.tensor([len(each) for each in sequences])[:, None]
    return tokens.to(device), real.to(device)
