"""Prefill in a few padded lengths, each captured as a CUDA graph when it is first needed."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from headsmith_generator.engine.cuda.adapter_bank import AdapterBank
from headsmith_generator.engine.cuda.graphs import size_for
from headsmith_generator.engine.cuda.recorder import Recorder, Replay
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.decode_step import Run
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.kv_cache import KVCache

_NEW_TOKENS = (32, 64, 128, 192, 256, 384, 512, 640, 768, 1024, 1536, 2048)
_EARLIER_TOKENS = (256, 512, 1024, 1536, 2048)
_ADAPTED_TOGETHER = 16  # The bank's kernels take the rows in groups of this many.


class PrefillGraphs:
    """A graph can name no slot, so it works in a stage, from which its keys and values are copied.

    The new tokens come first in the stage, and then a copy of those that they follow. Attention
    does not mind the order, since keys already carry their positions.
    """

    def __init__(
        self, model: CachedModel, recorder: Recorder, bank: AdapterBank, most_tokens: int
    ) -> None:
        self._model, self._recorder, self._bank = model, recorder, bank
        self._most_new = size_for(min(most_tokens, _NEW_TOKENS[-1]), _NEW_TOKENS)
        self._most_earlier = 0
        if not model.has_encoder:
            self._most_earlier = size_for(min(most_tokens, _EARLIER_TOKENS[-1]), _EARLIER_TOKENS)
        tokens = self._most_new + self._most_earlier
        self._stage = KVCache(model.embedding.weight, model.cache_shape, 1, tokens).buffer
        self._graphs: dict[object, tuple[list[Tensor], Replay]] = {}

    def reset(self) -> None:
        self._stage.zero_()

    def fits(self, new: int, earlier: int = 0) -> bool:
        return new <= self._most_new and earlier <= self._most_earlier

    def encode(self, prompt: Sequence[int], storage: Tensor, places: Sequence[int]) -> None:
        """Give a slot's `storage` the keys and values of an encoder's prompt."""
        size = size_for(len(prompt), _NEW_TOKENS)
        arrays = [_places(places, size), _padded(prompt, size), np.array(len(prompt))]
        self._replay(self._encoded, (size, len(places)), arrays)
        storage.copy_(self._stage.narrow(4, 0, len(prompt)))

    def read(
        self, run: Run, storage: Tensor, places: Sequence[int], layers: tuple[int, ...]
    ) -> Tensor:
        """Add a run to a slot's `storage`. Returns these layers' outputs, until the next replay."""
        count, earlier = len(run.tokens), size_for(run.start, _EARLIER_TOKENS)
        size = size_for(count, _NEW_TOKENS)
        sees = np.tri(size, dtype=bool)
        if run.distances is not None:
            sees[:count, :count] = run.distances[:, run.start :] >= 0
        padded = [_padded(each, size) for each in (run.tokens, run.positions)]
        arrays = [_places(places, size), *padded, sees, np.array(run.start)]
        self._stage.narrow(4, size, run.start).copy_(storage.narrow(4, 0, run.start))
        function = partial(self._outputs, earlier, layers)
        outputs = self._replay(function, (size, earlier, layers, len(places)), arrays)
        storage.narrow(4, run.start, count).copy_(self._stage.narrow(4, 0, count))
        return outputs[:, :count]

    def _replay(
        self, function: Callable[..., Tensor], shape: object, arrays: list[np.ndarray]
    ) -> Tensor:
        if shape not in self._graphs:
            inputs = [torch.tensor(each, device=self._model.device) for each in arrays]
            self._graphs[shape] = inputs, self._recorder.record(function, inputs)
        inputs, replay = self._graphs[shape]
        for fixed, array in zip(inputs, arrays, strict=True):
            fixed.copy_(torch.from_numpy(array), non_blocking=True)
        return replay()

    def _encoded(self, places: Tensor, tokens: Tensor, length: Tensor) -> Tensor:
        real = torch.arange(tokens.size(1), device=tokens.device)[None] < length
        with self._bank.applied(places):
            for _ in self._model.prefill(tokens, real, self._store):
                pass
        return real

    def _outputs(
        self,
        earlier: int,
        layers: tuple[int, ...],
        places: Tensor,
        tokens: Tensor,  # [1, new tokens], as is the next.
        positions: Tensor,
        sees: Tensor,  # [new tokens, new tokens]
        start: Tensor,
    ) -> Tensor:
        model, size = self._model, tokens.size(1)
        assert isinstance(model, Decoder)
        is_held = torch.arange(earlier, device=tokens.device) < start
        visible = torch.cat([sees, is_held.expand(size, -1)], dim=1)
        bias = self._stage.new_zeros(visible.shape).masked_fill(~visible, -torch.inf)[None, None]

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            self._store(layer, keys, values)
            mixed: Tensor = model.attention(
                queries, *self._stage[layer, :, :, :, : size + earlier], bias
            )
            return mixed

        with self._bank.applied(places):
            outputs = model.layer_outputs(tokens, positions, attend)
            wanted = layers or (model.cache_shape.layers,)
            kept = {at: e for at, e in enumerate(islice(outputs, max(wanted)), 1) if at in wanted}
        return torch.cat([kept[each] for each in wanted])

    def _store(self, layer: int, keys: Tensor, values: Tensor) -> None:
        for stage, made in zip(self._stage[layer], (keys, values), strict=True):
            stage[:, :, : made.size(2)] = made


def _padded(values: Sequence[int], size: int) -> np.ndarray:
    padded = np.zeros((1, size), np.int64)
    padded[0, : len(values)] = values
    return padded


def _places(places: Sequence[int], size: int) -> np.ndarray:
    """[passes, groups of rows], all of which have the same adapter."""
    return np.array(places, np.int32)[:, None].repeat(size // _ADAPTED_TOGETHER, axis=1)
