"""The attention of one step over the KV cache: a search's next tokens, or a run of a prompt's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.kv_cache import KVCache
from headsmith_shared.models.lora import Adapter


class Step(Protocol):
    """What a model's layers call during a decode step. Queries are [batch, heads, rows, size]."""

    tokens: Tensor  # [batch, rows]
    positions: Tensor

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Store the keys and values, and attend to each row's ancestors and itself."""

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        """Attend to the encoder's output for each row's prompt."""

    def save_state(self, layer: int, state: Tensor) -> None:
        """Keep a recurrent state [batch, rows, width] for each row's children."""

    def parent_state(self, layer: int) -> Tensor:
        """The state that each row's parent saved, or zeros for a first row."""


@dataclass(frozen=True)
class StepContext:
    """The attention kernel and the caches, which stay the same from step to step."""

    attention: Attention
    bias_at: Callable[[Tensor], Tensor]
    prompts: KVCache
    rows: KVCache  # The same as `prompts`, unless the model has an encoder.
    recurrent: KVCache  # What `save_state` keeps. It is empty in most families.

    @property
    def caches(self) -> set[KVCache]:
        return {self.prompts, self.rows, self.recurrent}


class Run(NamedTuple):
    """Tokens to be read into one slot, after the `start` tokens that it holds already."""

    slot: int
    start: int
    tokens: Sequence[int]
    positions: Sequence[int]
    # As a `TokenTree`'s. With none, each token attends to all that is before it.
    distances: NDArray[np.int32] | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.tokens)


class Part(NamedTuple):
    """One run in a step."""

    run: Run
    rows: slice
    bias: Tensor | None
    own: Tensor  # Its slot of the cache of rows, with the axes of `KVCache.buffer`.
    prompt: Tensor  # Its slot of the cache of prompts.


class ExactStep:
    """A `Step` that attends article by article, so no result depends on the rest of the batch.

    It computes no padding. All the rows lie along the length axis of a batch of one.
    """

    def __init__(
        self, context: StepContext, runs: Sequence[Run], adapters: Mapping[int, Adapter]
    ) -> None:
        self._context = context
        tokens = [token for run in runs for token in run.tokens]
        positions = [position for run in runs for position in run.positions]
        self.tokens, self.positions = self._on_device(torch.tensor([[tokens], [positions]]))
        self.parts: list[Part] = []
        self.adapters: list[tuple[slice, Adapter]] = []  # With the rows that each is for.
        for run in runs:
            first = self.parts[-1].rows.stop if self.parts else 0
            rows = slice(first, first + len(run.tokens))
            slots = context.rows.storage[run.slot], context.prompts.storage[run.slot]
            self.parts.append(Part(run, rows, self._bias_of(run), *slots))
            if run.slot in adapters:
                self.adapters.append((rows, adapters[run.slot]))

    def attend(self, layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        mixed = []
        for run, rows, bias, own, _ in self.parts:
            all_keys, all_values = own[layer, :, :, :, : run.end]
            all_keys[:, :, run.start :] = keys[:, :, rows]
            all_values[:, :, run.start :] = values[:, :, rows]
            inputs = queries[:, :, rows], all_keys, all_values
            mixed.append(self._context.attention(*inputs, bias, is_causal=bias is None))
        return _concatenated(mixed)

    def cross_attend(self, layer: int, queries: Tensor) -> Tensor:
        attention = self._context.attention
        return _concatenated(
            [attention(queries[:, :, each.rows], *each.prompt[layer]) for each in self.parts]
        )

    def save_state(self, layer: int, state: Tensor) -> None:
        for run, rows, *_ in self.parts:
            stored = self._context.recurrent.storage[run.slot][layer, 0]
            stored[0, :, run.start : run.end] = state[:, rows]

    def parent_state(self, layer: int) -> Tensor:
        states = []
        for run, *_ in self.parts:
            stored = self._context.recurrent.storage[run.slot][layer, 0]
            if run.positions[0] and run.distances is not None:
                parents = self._on_device(torch.from_numpy((run.distances == 1).argmax(1)))
                states.append(stored[:, :, parents])
            else:
                states.append(torch.zeros_like(stored[:, :, :1]))
        return _concatenated(states)[0]

    def _bias_of(self, run: Run) -> Tensor | None:
        if run.distances is None:
            return None
        distances = self._on_device(torch.from_numpy(run.distances[None]))
        return self._context.attention.contiguous_bias(self._context.bias_at(distances))

    def _on_device(self, tensor: Tensor) -> Tensor:
        return tensor.to(self._context.rows.buffer.device, non_blocking=True)


def _concatenated(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(parts, dim=2)
