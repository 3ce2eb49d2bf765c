"""Decode steps in a few fixed shapes, each captured once as a CUDA graph and then replayed."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.padded_step import PaddedStep
from headsmith_shared.models.cached_model import CachedModel, KVCacheState
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.kv_cache import MASKED, TokenTree

# Runs a captured function again, on whatever its input tensors hold by then.
Replay = Callable[[], Tensor]
_LEAST_ROWS = 8
_TOKENS_APART = 256


class Bucket(NamedTuple):
    """The shape that one graph is captured for. A step is padded up to the smallest that fits."""

    slots: int
    rows: int
    tokens: int


class Recorder:
    """Captures functions as CUDA graphs. On a CPU, where the tests run, a replay is a call."""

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


class GraphState(KVCacheState):
    """A decoding state that replays a CUDA graph for each step that fits a bucket."""

    def __init__(self, model: CachedModel, layout: CacheLayout) -> None:
        super().__init__(model, layout)
        self._sizes = (
            _doubling(1, layout.slots),
            _doubling(_LEAST_ROWS, layout.graph_rows),
            [*range(_TOKENS_APART, self._rows.tokens, _TOKENS_APART), self._rows.tokens],
        )
        self.reset()
        recorder, context = Recorder(model.device), self._context
        self._graphs: dict[Bucket, tuple[list[Tensor], Replay]] = {}
        # Largest first, so that the rest fit in the memory that it leaves in the pool.
        for bucket in sorted(map(Bucket._make, product(*self._sizes)), reverse=True):
            inputs = [torch.from_numpy(each).to(model.device) for each in self._padding(bucket)]
            replay = recorder.record(lambda *x: model.decode_step(PaddedStep(context, *x)), inputs)
            self._graphs[bucket] = inputs, replay

    def reset(self) -> None:
        super().reset()
        # A mask hides any number, but not the NaN of fresh memory or of a failed request.
        for cache in self._context.caches:
            cache.buffer.zero_()

    def _decode(self, trees: dict[int, TokenTree], newest: list[int]) -> Tensor:
        if not (bucket := self._bucket_for(trees)):
            return super()._decode(trees, newest)
        tokens, positions, cache_positions, distances, lengths = arrays = self._padding(bucket)
        real: list[int] = []
        for slot, tree in trees.items():
            rows, stored = tree.distances.shape
            tokens[slot, :rows], positions[slot, :rows] = newest[tree.rows], tree.position
            cache_positions[slot, :rows] = range(stored - rows, stored)
            distances[slot, :rows, :stored] = tree.distances
            lengths[slot] = self._prompts.storage[slot].size(4)
            real += range(slot * bucket.rows, slot * bucket.rows + rows)
        inputs, replay = self._graphs[bucket]
        wanted = torch.tensor(real, device=self._model.device)
        for fixed, array in zip(inputs, arrays, strict=True):
            fixed.copy_(torch.from_numpy(array))
        return replay().flatten(0, 1)[wanted]

    def _bucket_for(self, trees: Mapping[int, TokenTree]) -> Bucket | None:
        if any(cache.overflow & trees.keys() for cache in self._context.caches):
            return None
        if self._adapters.keys() & trees.keys():  # The graphs hold the base's layers alone.
            return None
        rows, tokens = np.max([tree.distances.shape for tree in trees.values()], axis=0)
        needs = zip((max(trees) + 1, rows, tokens), self._sizes, strict=True)
        sizes = [next((size for size in sizes if size >= need), 0) for need, sizes in needs]
        return Bucket(*sizes) if all(sizes) else None

    def _padding(self, bucket: Bucket) -> list[np.ndarray]:
        """`PaddedStep`'s inputs, with rows that see a slot's first token and write past its end."""
        grid = np.zeros(bucket[:2], np.int64)
        distances = np.full(bucket, MASKED, np.int32)
        distances[:, :, 0] = 0
        past_the_end = grid + self._rows.tokens
        return [grid, grid.copy(), past_the_end, distances, np.ones(bucket.slots, np.int64)]


def _doubling(least: int, most: int) -> list[int]:
    return [*(least << power for power in range(most.bit_length()) if least << power < most), most]
