"""Decode steps in a few fixed shapes, each captured once as a CUDA graph and then replayed."""

from collections.abc import Sequence
from itertools import accumulate, product
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.padded_step import PaddedStep
from headsmith_generator.engine.cuda.recorder import Recorder, Replay
from headsmith_shared.models.branches import MASKED
from headsmith_shared.models.cached_model import CachedModel, KVCacheState
from headsmith_shared.models.decode_step import Run
from headsmith_shared.models.family import CacheLayout

_LEAST_ROWS = 8
_TOKENS_APART = 256
NO_ADAPTER = -1


class Bucket(NamedTuple):
    """The shape that one graph is captured for. A step is padded up to the smallest that fits."""

    slots: int
    rows: int
    tokens: int
    passes: int = 0  # Through the adapter bank, for each linear layer.


class GraphState(KVCacheState):
    """A decoding state that replays a CUDA graph for each step that fits a bucket."""

    def __init__(self, model: CachedModel, layout: CacheLayout) -> None:
        super().__init__(model, layout)
        self._sizes = (
            doubling(1, layout.slots),
            doubling(_LEAST_ROWS, layout.graph_rows),
            self._token_sizes(),
        )
        self._recorder = Recorder(model.device)
        self._graphs: dict[Bucket, tuple[list[Tensor], Replay]] = {}
        self._places: dict[int, Sequence[int]] = {}  # Of each slot's adapter, in the bank.

    def capture(self, most_passes: int = 0) -> None:
        """Capture the usual graphs now, so that no request waits for one."""
        self.reset()
        buckets = map(Bucket._make, product(*self._sizes, range(most_passes + 1)))
        # Largest first, so that the rest fit in the memory that it leaves in the pool.
        for bucket in sorted(buckets, reverse=True):
            self._graph_for(bucket)

    def reset(self) -> None:
        super().reset()
        self._places.clear()
        # A mask hides any number, but not the NaN of fresh memory or of a failed request.
        for cache in self._context.caches:
            cache.buffer.zero_()

    def _token_sizes(self) -> list[int]:
        return [*range(_TOKENS_APART, self._rows.tokens, _TOKENS_APART), self._rows.tokens]

    def _step(self, _places: Tensor, *inputs: Tensor) -> Tensor:
        """What a graph holds."""
        return self._model.decode_step(PaddedStep(self._context, *inputs))

    def _decode(self, runs: list[Run]) -> Tensor:
        """The articles that fit a graph run in one, and only the others run eagerly."""
        fitting, others = list[Run](), list[Run]()
        for run in runs:
            (fitting if self._fits(run) else others).append(run)
        if not fitting:
            return super()._decode(runs)
        hidden = self._replay(fitting)
        if not others:
            return hidden
        ends = accumulate(len(each.tokens) for each in runs)
        rows = {e.slot: range(end - len(e.tokens), end) for e, end in zip(runs, ends, strict=True)}
        order = np.argsort([row for each in (*fitting, *others) for row in rows[each.slot]])
        on_device = torch.from_numpy(order).to(hidden.device, non_blocking=True)
        return torch.cat([hidden, super()._decode(others)])[on_device]

    def _replay(self, runs: list[Run]) -> Tensor:
        bucket, longest = self._bucket_for(runs), max(each.end for each in runs)
        arrays = self._padding(bucket, self._tokens_to_send(bucket, longest))
        places, tokens, positions, cache_positions, distances, lengths = arrays
        real: list[int] = []
        for run in runs:
            slot, rows = run.slot, len(run.tokens)
            tokens[slot, :rows], positions[slot, :rows] = run.tokens, run.positions
            cache_positions[slot, :rows] = range(run.start, run.end)
            distances[slot, :rows, : run.end] = run.distances
            lengths[slot] = self._prompts.storage[slot].size(4)
            if own := self._places.get(slot):
                places[: len(own), slot] = own
            real += range(slot * bucket.rows, slot * bucket.rows + rows)
        inputs, replay = self._graph_for(bucket)
        wanted = torch.tensor(real).to(self._model.device, non_blocking=True)
        for fixed, array in zip(inputs, arrays, strict=True):
            fixed[..., : array.shape[-1]].copy_(torch.from_numpy(array), non_blocking=True)
        return replay().flatten(0, 1)[wanted]

    def _tokens_to_send(self, bucket: Bucket, _longest: int) -> int:
        """For how many of a slot's tokens a step reads the distances."""
        return bucket.tokens

    def _fits(self, run: Run) -> bool:
        """The graphs hold only the caches' own slots, and the adapters that are in the bank."""
        overflows = run.slot in self._rows.overflow or run.slot in self._prompts.overflow
        is_narrow = len(run.tokens) <= self._sizes[1][-1]
        has_its_adapter = run.slot not in self._adapters or run.slot in self._places
        return is_narrow and has_its_adapter and not overflows

    def _bucket_for(self, runs: list[Run]) -> Bucket:
        needs = (
            max(each.slot for each in runs) + 1,
            max(len(each.tokens) for each in runs),
            max(each.end for each in runs),
        )
        slots, rows, tokens = map(size_for, needs, self._sizes)
        passes = max(len(self._places.get(each.slot, ())) for each in runs)
        return Bucket(slots, rows, tokens, passes)

    def _graph_for(self, bucket: Bucket) -> tuple[list[Tensor], Replay]:
        if bucket not in self._graphs:
            arrays = self._padding(bucket, bucket.tokens)
            inputs = [torch.from_numpy(each).to(self._model.device) for each in arrays]
            self._graphs[bucket] = inputs, self._recorder.record(self._step, inputs)
        return self._graphs[bucket]

    def _padding(self, bucket: Bucket, tokens: int) -> list[np.ndarray]:
        """`_step`'s inputs, with rows that see a slot's first token and write past its end."""
        grid = np.zeros(bucket[:2], np.int64)
        distances = np.full((*grid.shape, tokens), MASKED, np.int32)
        distances[:, :, 0] = 0
        places = np.full((bucket.passes, bucket.slots), NO_ADAPTER, np.int32)
        past_the_end, lengths = grid + self._rows.tokens, np.ones(bucket.slots, np.int64)
        return [places, grid, grid.copy(), past_the_end, distances, lengths]


def doubling(least: int, most: int) -> list[int]:
    return [*(least << power for power in range(most.bit_length()) if least << power < most), most]


def size_for(need: int, sizes: Sequence[int]) -> int:
    return next(each for each in sizes if each >= need)
