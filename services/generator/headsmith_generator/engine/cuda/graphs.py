"""Decoding steps in a few fixed shapes, each recorded once as a CUDA graph and then replayed."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from headsmith_shared.models.decode_step import Context, PaddedStep, Step
from headsmith_shared.models.kv_cache import UNSEEN, TokenTree

# Runs a function again on whatever its input tensors hold by then.
Replay = Callable[[], Tensor]
_LEAST_ROWS = 8
_TOKENS_APART = 256


class Bucket(NamedTuple):
    lanes: int
    rows: int
    tokens: int


class Recorder:
    """On a CPU there is nothing to record, so a replay is a plain call."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        # One pool serves all the graphs, since each result is used up before the next replay.
        self._pool = torch.cuda.graph_pool_handle() if device.type == "cuda" else None

    def record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Replay:
        if self._pool is None:
            return lambda: function(*inputs)
        with torch.cuda.device(self._device):
            function(*inputs)  # Libraries set themselves up on a first call, which no graph can.
            graph = torch.cuda.CUDAGraph()
            # Another model's engine may be at work on its own thread.
            with torch.cuda.graph(graph, pool=self._pool, capture_error_mode="thread_local"):
                output = function(*inputs)

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


class Graphs:
    def __init__(self, context: Context, decode: Callable[[Step], Tensor], width: int) -> None:
        """`width` is the most rows that an article may have in a step."""
        self._context, cache = context, context.rows
        self._device = cache.lanes.device
        self._sizes = (
            _doubling(1, cache.lanes.size(2)),
            _doubling(_LEAST_ROWS, width),
            [*range(_TOKENS_APART, cache.tokens, _TOKENS_APART), cache.tokens],
        )
        self.wipe()
        recorder = Recorder(self._device)
        self._recorded: dict[Bucket, tuple[list[Tensor], Replay]] = {}
        # Largest first, so that the rest fit in the memory that it leaves in the pool.
        for bucket in sorted(map(Bucket._make, product(*self._sizes)), reverse=True):
            inputs = [torch.from_numpy(each).to(self._device) for each in self._padding(bucket)]
            replay = recorder.record(lambda *given: decode(PaddedStep(context, *given)), inputs)
            self._recorded[bucket] = inputs, replay

    def wipe(self) -> None:
        """A mask hides any number, but not the NaN of fresh memory or of a failed request."""
        for cache in self._context.caches:
            cache.lanes.zero_()

    def bucket_for(self, trees: Mapping[int, TokenTree]) -> Bucket | None:
        """The smallest that holds these slots, if any does."""
        if any(cache.aside & trees.keys() for cache in self._context.caches):
            return None
        rows, tokens = np.max([tree.distances.shape for tree in trees.values()], axis=0)
        needs = zip((max(trees) + 1, rows, tokens), self._sizes, strict=True)
        sizes = [next((size for size in sizes if size >= need), 0) for need, sizes in needs]
        return Bucket(*sizes) if all(sizes) else None

    def step(self, bucket: Bucket, trees: Mapping[int, TokenTree], newest: list[int]) -> Tensor:
        """The hidden states [rows, width] after each row's `newest` token."""
        tokens, positions, homes, distances, prompt_lengths = arrays = self._padding(bucket)
        real: list[int] = []
        for slot, tree in trees.items():
            rows, stored = tree.distances.shape
            tokens[slot, :rows], positions[slot, :rows] = newest[tree.rows], tree.position
            homes[slot, :rows] = range(stored - rows, stored)
            distances[slot, :rows, :stored] = tree.distances
            prompt_lengths[slot] = self._context.prompts.of[slot][0][0].size(2)
            real += range(slot * bucket.rows, slot * bucket.rows + rows)
        inputs, replay = self._recorded[bucket]
        wanted = torch.tensor(real, device=self._device)
        for fixed, array in zip(inputs, arrays, strict=True):
            fixed.copy_(torch.from_numpy(array))
        return replay().flatten(0, 1)[wanted]

    def _padding(self, bucket: Bucket) -> list[np.ndarray]:
        """`FixedStep`'s inputs, for rows that see a lane's first token and write past its end."""
        grid = np.zeros(bucket[:2], np.int64)
        distances = np.full(bucket, UNSEEN, np.int32)
        distances[:, :, 0] = 0
        homes = grid + self._context.rows.tokens
        return [grid, grid.copy(), homes, distances, np.ones(bucket.lanes, np.int64)]


def _doubling(least: int, most: int) -> list[int]:
    return [*(least << power for power in range(most.bit_length()) if least << power < most), most]
