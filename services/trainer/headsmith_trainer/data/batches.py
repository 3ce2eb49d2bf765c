"""The kinds of micro-batch, each of which computes its own loss."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid

from headsmith_shared.models.family import HeadlineModel, LanguageModel, padded
from headsmith_shared.models.pointer.model import Pointer
from headsmith_trainer.data.cross_entropy import IGNORED, summed_cross_entropy
from headsmith_trainer.data.prompt_cache import PromptCache


class Batch(Protocol):
    """What the training step needs from any micro-batch: its size and its loss."""

    @property
    def tokens(self) -> int:
        """The number of tokens that the model reads, without padding."""

    @property
    def targets(self) -> int:
        """The number of terms in the loss."""

    def loss(self, network: HeadlineModel, smoothing: float) -> Tensor:
        """Return the loss as a scalar, summed over the targets."""


@dataclass(frozen=True)
class PairBatch:
    """A fine-tuning batch of prompts and their headlines.

    Only headline tokens count in the loss, because a model that also learns its prompts recites
    articles.
    """

    prompts: list[list[int]]
    headlines: list[list[int]]
    cache: PromptCache | None = field(default=None, kw_only=True)

    @property
    def tokens(self) -> int:
        return sum(map(len, self.prompts)) + self.targets

    @property
    def targets(self) -> int:
        return sum(map(len, self.headlines))

    def loss(self, network: HeadlineModel, smoothing: float) -> Tensor:
        labels, real = padded(self.headlines, network.device)
        logits = self._logits(network, self.headlines)
        return summed_cross_entropy(logits, labels.where(real, IGNORED), smoothing)

    def _logits(self, network: HeadlineModel, headlines: list[list[int]]) -> Tensor:
        """[headlines, length, vocabulary]. Further headlines reuse the prompts in turn."""
        if self.cache:
            return self.cache.logits(network, self.prompts, headlines)
        logits: Tensor = network(self.prompts * (len(headlines) // len(self.prompts)), headlines)
        return logits


@dataclass(frozen=True)
class PreferenceBatch(PairBatch):
    """A batch for DPO (Rafailov and others, 2023), in which `headlines` are the chosen ones.

    DPO alone may make both headlines less likely, so the chosen one's negative log-likelihood is
    added to the loss (Pang and others, 2024).
    """

    passed_over: list[list[int]]
    reference: Tensor  # [pairs]: the starting model's margins.
    beta: float
    likelihood_weight: float

    @property
    def tokens(self) -> int:
        return sum(map(len, (*self.prompts, *self.prompts, *self.headlines, *self.passed_over)))

    @property
    def targets(self) -> int:
        return len(self.prompts)

    def margins(self, network: HeadlineModel) -> tuple[Tensor, Tensor]:
        """Return log p(chosen) - log p(passed over), and log p(chosen) per token.

        Both are [pairs].
        """
        both = self.headlines + self.passed_over
        labels, real = padded(both, network.device)
        log_probs = self._logits(network, both).float().log_softmax(-1)
        of_labels = log_probs.gather(-1, labels[..., None])[..., 0]  # [2 * pairs, length]
        chosen, other = of_labels.where(real, 0).sum(1).chunk(2)
        return chosen - other, chosen / real[: len(chosen)].sum(1)

    def loss(self, network: HeadlineModel, smoothing: float) -> Tensor:
        """Here `smoothing` is the probability that a preference is labelled the wrong way round."""
        margins, likelihoods = self.margins(network)
        rewards = self.beta * (margins - self.reference.to(margins))
        fit = (1 - smoothing) * logsigmoid(rewards) + smoothing * logsigmoid(-rewards)
        return -(fit + self.likelihood_weight * likelihoods).sum()


@dataclass(frozen=True)
class ExtractBatch(PairBatch):
    """A pointer model's batch. Its `headlines` are extracts, and an article may have an empty one.

    The loss is taken over the prompt's positions, which are far fewer than the vocabulary.
    """

    salient: list[list[int]]  # For each prompt token, 1 if the published headline has its word.
    encode: Callable[[Pointer, tuple[int, ...]], Tensor]

    @property
    def targets(self) -> int:
        return sum(len(each) or 1 for each in self.headlines)

    def loss(self, network: HeadlineModel, smoothing: float) -> Tensor:
        assert isinstance(network, Pointer)
        encoded = [self.encode(network, tuple(each)) for each in self.prompts]
        memory = network.read(self.prompts, encoded)
        labels, is_target = padded(self.headlines, network.device)
        # [rows, longest extract, longest prompt]
        by_position = network.by_position(memory, self.headlines)[:, : labels.size(1)]
        is_source = memory.tokens[:, None] == labels[..., None]
        copying = by_position[is_target].where(is_source[is_target], -torch.inf).logsumexp(-1)

        salient, in_prompt = padded(self.salient, network.device)
        salience = binary_cross_entropy_with_logits(
            memory.salience[in_prompt].float(), salient[in_prompt].float()
        )
        return salience * self.targets - copying.sum()


@dataclass(frozen=True)
class PackedBatch:
    """A pre-training batch whose rows hold several texts end to end."""

    inputs: Tensor  # `inputs`, `positions` and `labels` are [rows, length].
    positions: Tensor
    labels: Tensor
    tokens: int
    targets: int

    @classmethod
    def of(cls, rows: list[list[int]], end_token: int) -> "PackedBatch":
        """Each of `rows` has one more token than the model reads, to serve as its last label."""
        tokens, real = padded(rows, torch.device("cpu"))
        inputs, index = tokens[:, :-1], torch.arange(tokens.size(1) - 1)
        ends = inputs == end_token
        # Each token's position counts from the start of its text, or of its row.
        starts = (index * ends.roll(1, dims=1)).cummax(1).values
        is_target = real[:, 1:] & ~ends  # The token after a text's end cannot be predicted.
        labels = tokens[:, 1:].where(is_target, IGNORED)
        return cls(inputs, index - starts, labels, int(real[:, 1:].sum()), int(is_target.sum()))

    def loss(self, network: HeadlineModel, smoothing: float) -> Tensor:
        assert isinstance(network, LanguageModel)
        inputs, positions, labels = (
            each.to(network.device) for each in (self.inputs, self.positions, self.labels)
        )
        return summed_cross_entropy(network.packed_logits(inputs, positions), labels, smoothing)
