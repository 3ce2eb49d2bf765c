"""Decode steps in a few fixed shapes, each captured once as a CUDA graph and then replayed."""

from collections.abc import Callable, Mapping
from copy import copy
from itertools import product
from typing import NamedTuple
from weakref import WeakSet

import numpy as np
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.padded_step import PaddedStep
from headsmith_generator.engine.devices import CAPTURING
from headsmith_shared.models.branches import MASKED
from headsmith_shared.models.cached_model import CachedModel, KVCacheState
from headsmith_shared.models.family import CacheLayout
from headsmith_shared.models.kv_cache import TokenTree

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

    stream: torch.cuda.Stream

    def __init__(self, device: torch.device) -> None:
        self._device = device
        if device.type == "cuda":
            # One pool serves all the graphs, since each result is used up before the next replay.
            self._pool = torch.cuda.graph_pool_handle()
            # Freeing a graph frees the cuBLAS workspace of the stream that it was captured on
            # (pytorch/pytorch#193402), so models must not share one. torch reuses its 32 in turn.
            with CAPTURING:
                taken = {each.stream.cuda_stream for each in _RECORDERS}
                streams = (torch.cuda.Stream(device) for _ in range(32))
                self.stream = next(each for each in streams if each.cuda_stream not in taken)
                _RECORDERS.add(self)

    def record(self, function: Callable[..., Tensor], inputs: list[Tensor]) -> Replay:
        if self._device.type != "cuda":
            return lambda: function(*inputs)
        # `torch.cuda.graph` is not used, since it waits for the whole device, where another model's
        # engine may be at work on its own thread.
        usual = torch.cuda.current_stream(self._device)
        self.stream.wait_stream(usual)
        with CAPTURING, torch.cuda.device(self._device), torch.cuda.stream(self.stream):
            function(*inputs)  # Libraries set themselves up on a first call, which no graph can.
            self.stream.synchronize()
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                output = function(*inputs)
            finally:
                graph.capture_end()

        def replay() -> Tensor:
            graph.replay()
            return output

        return replay


_RECORDERS = WeakSet[Recorder]()  # Those of the loaded models.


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
        self._recorder = recorder = Recorder(model.device)
        context = self._context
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
        """The articles that fit a graph run in one, and only the others run eagerly."""
        fitting = {slot: tree for slot, tree in trees.items() if self._fits(slot, tree)}
        if not fitting:
            return super()._decode(trees, newest)
        hidden = self._replay(fitting, newest)
        if len(fitting) == len(trees):
            return hidden
        others, their_tokens = {}, list[int]()
        for slot in sorted(trees.keys() - fitting.keys()):
            others[slot] = tree = copy(trees[slot])
            their_tokens += newest[tree.rows]
            tree.rows = slice(len(their_tokens) - len(tree.distances), len(their_tokens))
        rows = np.concatenate([np.r_[trees[slot].rows] for slot in (*fitting, *others)])
        order = torch.from_numpy(rows.argsort()).to(hidden.device, non_blocking=True)
        return torch.cat([hidden, super()._decode(others, their_tokens)])[order]

    def _replay(self, trees: dict[int, TokenTree], newest: list[int]) -> Tensor:
        bucket = self._bucket_for(trees)
        tokens, positions, cache_positions, distances, lengths = arrays = self._padding(bucket)
        real: list[int] = []
        for slot, tree in trees.items():
            rows, stored = tree.distances.shape
            tokens[slot, :rows], positions[slot, :rows] = newest[tree.rows], tree.positions
            cache_positions[slot, :rows] = range(stored - rows, stored)
            distances[slot, :rows, :stored] = tree.distances
            lengths[slot] = self._prompts.storage[slot].size(4)
            real += range(slot * bucket.rows, slot * bucket.rows + rows)
        inputs, replay = self._graphs[bucket]
        wanted = torch.tensor(real).to(self._model.device, non_blocking=True)
        for fixed, array in zip(inputs, arrays, strict=True):
            fixed.copy_(torch.from_numpy(array), non_blocking=True)
        return replay().flatten(0, 1)[wanted]

    def _fits(self, slot: int, tree: TokenTree) -> bool:
        """The graphs hold only the base's layers, and the caches' own slots."""
        overflows = any(slot in cache.overflow for cache in self._context.caches)
        is_narrow = len(tree.distances) <= self._sizes[1][-1]
        return is_narrow and not overflows and slot not in self._adapters

    def _bucket_for(self, trees: Mapping[int, TokenTree]) -> Bucket:
        rows, tokens = np.max([tree.distances.shape for tree in trees.values()], axis=0)
        needs = zip((max(trees) + 1, rows, tokens), self._sizes, strict=True)
        return Bucket(*(next(size for size in sizes if size >= need) for need, sizes in needs))

    def _padding(self, bucket: Bucket) -> list[np.ndarray]:
        """`PaddedStep`'s inputs, with rows that see a slot's first token and write past its end."""
        grid = np.zeros(bucket[:2], np.int64)
        distances = np.full(bucket, MASKED, np.int32)
        distances[:, :, 0] = 0
        past_the_end = grid + self._rows.tokens
        return [grid, grid.copy(), past_the_end, distances, np.ones(bucket.slots, np.int64)]


def _doubling(least: int, most: int) -> list[int]:
    return [*(least << power for power in range(most.bit_length()) if least << power < most), most]
