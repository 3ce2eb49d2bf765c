"""Shards as numbered rows, and the order in which a run meets them."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from headsmith_trainer.data.batches import Batch, PackedBatch, PairBatch, PreferenceBatch
from headsmith_trainer.data.shards import Shard, open_shards
from headsmith_trainer.recipes.recipe import Recipe

Numbers = NDArray[np.int64]
_BUCKET_BATCHES = 50  # Rows are sorted by length among this many batches, and no further.


class Rows(ABC):
    def __init__(self, shards: list[Shard], lengths: Sequence[Numbers]) -> None:
        self._shards = shards
        self._firsts = np.cumsum([0, *map(len, lengths)])
        self.lengths = np.concatenate([np.empty(0, np.int64), *lengths])

    def __len__(self) -> int:
        return len(self.lengths)

    @abstractmethod
    def batch(self, numbers: Numbers) -> Batch: ...

    def in_batches(self, size: int, seed: int, first_step: int = 0) -> Iterator[Numbers]:
        """Without end. It depends on nothing else, so a step's number is its place in the data."""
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
    """Texts run on from row to row, so that only a shard's last row is short."""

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
    _PIECES = 2  # In a row, with the prompt first.

    def __init__(self, shards: list[Shard]) -> None:
        # The prompt's alone. Most are cut to one length, so with the headline's a batch would hold
        # only short headlines or only long ones, and each step would pull their length one way.
        lengths = [np.diff(each.ends, prepend=0)[:: self._PIECES] for each in shards]
        super().__init__(shards, lengths)

    def batch(self, numbers: Numbers) -> PairBatch:
        return PairBatch(*self._columns(numbers))

    def _columns(self, numbers: Numbers) -> list[list[list[int]]]:
        columns: list[list[list[int]]] = [[] for _ in range(self._PIECES)]
        for shard, at in map(self._locate, numbers):
            for piece, column in enumerate(columns, self._PIECES * at):
                start = shard.ends[piece - 1] if piece else 0
                column.append(shard.tokens[start : shard.ends[piece]].tolist())
        return columns


class PreferenceRows(PairRows):
    _PIECES = 3

    def __init__(self, shards: list[Shard], recipe: Recipe) -> None:
        super().__init__(shards)
        self.reference = torch.zeros(len(self))  # The workers fill it in before their first step.
        self._weights = recipe.preference_beta, recipe.likelihood_weight

    def batch(self, numbers: Numbers) -> PreferenceBatch:
        prompts, chosen, passed_over = self._columns(numbers)
        reference = self.reference[numbers]
        return PreferenceBatch(prompts, chosen, passed_over, reference, *self._weights)


def open_rows(folder: Path, recipe: Recipe, end_token: int) -> Rows:
    shards = open_shards(folder)
    if recipe.stage == "pretrain":
        return PackedRows(shards, recipe.row_tokens, end_token)
    return PairRows(shards) if recipe.stage == "finetune" else PreferenceRows(shards, recipe)


def cut(numbers: Numbers, size: int) -> list[Numbers]:
    return [numbers[start : start + size] for start in range(0, len(numbers), size)]
