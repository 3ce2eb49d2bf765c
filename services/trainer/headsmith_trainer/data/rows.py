"""Datasets that present shards as numbered rows, and the order in which a run visits them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.pointer.model import Pointer
from headsmith_trainer.data.batches import (
    Batch,
    ExtractBatch,
    PackedBatch,
    PairBatch,
    PreferenceBatch,
)
from headsmith_trainer.data.prompt_cache import PromptCache
from headsmith_trainer.data.shards import Shard, open_shards
from headsmith_trainer.recipes.recipe import Recipe

Numbers = NDArray[np.int64]  # Row numbers.
_BUCKET_BATCHES = 50  # Rows are sorted by length within buckets of this many batches.
_CACHED_PROMPTS = 12_000  # 2 GB of the encoder's output.


class Rows(ABC):
    """A dataset of tokenised examples, from which batches are built by row number."""

    def __init__(self, shards: list[Shard], lengths: Sequence[Numbers]) -> None:
        self._shards = shards
        self._firsts = np.cumsum([0, *map(len, lengths)])
        self.lengths = np.concatenate([np.empty(0, np.int64), *lengths])

    def __len__(self) -> int:
        return len(self.lengths)

    @abstractmethod
    def batch(self, numbers: Numbers) -> Batch: ...

    def in_batches(self, size: int, seed: int, first_step: int = 0) -> Iterator[Numbers]:
        """Yield the row numbers of each batch, epoch after epoch, from `first_step` on.

        The order depends only on the seed, so a run can resume from its step number alone.
        """
        first_epoch, done = divmod(first_step, math.ceil(len(self) / size))
        for epoch in count(first_epoch):
            random = np.random.default_rng([seed, epoch])
            order = random.permutation(len(self))
            buckets = (self.by_length(each) for each in cut(order, size * _BUCKET_BATCHES))
            batches = [batch for bucket in buckets for batch in cut(bucket, size)]
            yield from (batches[at] for at in random.permutation(len(batches))[done:])
            done = 0

    def by_length(self, numbers: Numbers) -> Numbers:
        return numbers[np.argsort(-self.lengths[numbers], kind="stable")]

    def _locate(self, number: int) -> tuple[Shard, int]:
        shard = int(np.searchsorted(self._firsts, number, side="right")) - 1
        return self._shards[shard], number - self._firsts[shard]


class PackedRows(Rows):
    """Pre-training rows of a fixed length, with texts packed end to end across them."""

    def __init__(self, shards: list[Shard], row_tokens: int, end_token: int) -> None:
        left = [np.arange(len(shard.tokens) - 1, 0, -row_tokens) for shard in shards]
        super().__init__(shards, [np.minimum(each, row_tokens) for each in left])
        self._row_tokens, self._end_token = row_tokens, end_token

    def row(self, number: int) -> list[int]:
        shard, at = self._locate(number)
        return list(shard.tokens[at * self._row_tokens : (at + 1) * self._row_tokens + 1].tolist())

    def batch(self, numbers: Numbers) -> Batch:
        return PackedBatch.of(list(map(self.row, numbers)), self._end_token)


class PairRows(Rows):
    """Fine-tuning rows, each of which is a prompt and its headline."""

    _PIECES = 2  # Token sequences in each row. The prompt is the first.

    def __init__(self, shards: list[Shard], cache: PromptCache | None = None) -> None:
        self._cache = cache
        # Rows are bucketed by the prompt's length alone. Most prompts are truncated to the same
        # length, so adding the headline's would fill a batch with only short or only long
        # headlines, and each step would bias their length.
        lengths = [np.diff(each.ends, prepend=0)[:: self._PIECES] for each in shards]
        super().__init__(shards, lengths)

    def batch(self, numbers: Numbers) -> PairBatch:
        return PairBatch(*self._columns(numbers), cache=self._cache)

    def _columns(self, numbers: Numbers) -> list[list[list[int]]]:
        columns: list[list[list[int]]] = [[] for _ in range(self._PIECES)]
        for shard, at in map(self._locate, numbers):
            for piece, column in enumerate(columns, self._PIECES * at):
                start = shard.ends[piece - 1] if piece else 0
                column.append(shard.tokens[start : shard.ends[piece]].tolist())
        return columns


class PreferenceRows(PairRows):
    """DPO rows, each of which is a prompt, a chosen headline and one that was passed over."""

    _PIECES = 3

    def __init__(
        self, shards: list[Shard], recipe: Recipe, cache: PromptCache | None = None
    ) -> None:
        super().__init__(shards, cache)
        # [pairs], set by the workers before the first step.
        self.reference = torch.zeros(len(self))
        self._weights = recipe.preference_beta, recipe.likelihood_weight

    def batch(self, numbers: Numbers) -> PreferenceBatch:
        prompts, chosen, passed_over = self._columns(numbers)
        reference = self.reference[numbers]
        return PreferenceBatch(
            prompts, chosen, passed_over, reference, *self._weights, cache=self._cache
        )


class ExtractRows(PairRows):
    """A pointer model's rows, each of which is a prompt, an extract and the salient tokens."""

    _PIECES = 3

    def __init__(self, shards: list[Shard]) -> None:
        super().__init__(shards)
        # The encoder does not learn, and it takes nine tenths of a step's time.
        self._encode = lru_cache(_CACHED_PROMPTS)(_encoded)

    def count_extracts(self) -> int:
        lengths = (np.diff(each.ends, prepend=0)[1 :: self._PIECES] for each in self._shards)
        return int(sum(map(np.count_nonzero, lengths)))

    def batch(self, numbers: Numbers) -> ExtractBatch:
        prompts, extracts, salient = self._columns(numbers)
        return ExtractBatch(prompts, extracts, salient, self._encode)


def _encoded(network: Pointer, prompt: tuple[int, ...]) -> torch.Tensor:
    return network.encode(prompt).to("cpu", torch.float16)


def open_rows(
    folder: Path, recipe: Recipe, network: HeadlineModel, cache: PromptCache | None = None
) -> Rows:
    shards = open_shards(folder)
    if recipe.stage == "pretrain":
        return PackedRows(shards, recipe.row_tokens, network.end_token)
    if recipe.stage == "preferences":
        return PreferenceRows(shards, recipe, cache)
    return ExtractRows(shards) if network.only_copies else PairRows(shards, cache)


def cut(numbers: Numbers, size: int) -> list[Numbers]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
