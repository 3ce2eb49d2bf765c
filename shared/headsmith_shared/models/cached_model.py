"""What every family that decodes from cached keys and values has in common."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from headsmith_generator.engine.cuda.graphs import Graphs
from headsmith_shared.models.attention import Attention
from headsmith_shared.models.decode_step import Context, ExactStep, Step
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill, padded
from headsmith_shared.models.kv_cache import CacheShape, KVCache, StoreKV, TokenTree


class CachedModel(HeadlineModel):
    attention: Attention
    cache_shape: CacheShape
    # What `Step.remember` keeps for a row, in a model with an encoder.
    carried: CacheShape | None = None
    # Without one, the prompt is the start of the sequence that the headline continues.
    has_encoder: bool

    @abstractmethod
    def prefill(self, tokens: Tensor, real: Tensor, keep: StoreKV) -> Iterator[object]:
        """Give `keep` the keys and values for prompts [batch, length], pausing now and then."""

    @abstractmethod
    def decode_step(self, step: Step) -> Tensor:
        """Hidden states [batch, rows, width]."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor: ...

    def bias_at(self, distances: Tensor) -> Tensor:
        """[batch, heads or 1, rows, tokens] to add to scores. A negative distance is unseen."""
        bias = self.embedding.weight.new_zeros(distances.shape)
        return bias.masked_fill_(distances < 0, -torch.inf)[:, None]

    def decoding_state(self, layout: CacheLayout) -> "KVCacheState":
        return KVCacheState(self, layout)

    def state_bytes(self, tokens: int) -> int:
        numbers = math.prod(self.cache_shape) + math.prod(self.carried or [0])
        return tokens * numbers * self.embedding.weight.itemsize


class KVCacheState:
    def __init__(self, model: CachedModel, layout: CacheLayout) -> None:
        def cache(tokens: int, shape: CacheShape = model.cache_shape) -> KVCache:
            return KVCache(model.embedding.weight, shape, layout.lanes, tokens)

        self._model = model
        if model.has_encoder:
            self._prompts, self._rows = cache(layout.prompt_tokens), cache(layout.rows)
        else:
            self._prompts = self._rows = cache(layout.prompt_tokens + layout.rows)
        carried = cache(self._rows.tokens, model.carried or CacheShape(0, 0, 0))
        self._context = Context(model.attention, model.bias_at, self._prompts, self._rows, carried)
        self._graphs = (
            Graphs(self._context, model.decode_step, layout.width) if layout.width else None
        )
        self._trees: dict[int, TokenTree] = {}
        self._held: dict[int, Sequence[int]] = {}  # What each lane has read. Rows never touch it.

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        unread = {}
        for slot, prompt, max_rows in prefills:
            if self._model.has_encoder:
                self._prompts.reserve(slot, len(prompt))
            else:
                prompt = prompt[:-1]  # The first step reads the last token, and so yields logits.
            trunk = 0 if self._model.has_encoder else len(prompt)
            self._rows.reserve(slot, trunk + max_rows)
            self._context.carried.reserve(slot, trunk + max_rows)
            self._trees[slot] = TokenTree(trunk)
            if slot in self._prompts.aside or self._held.get(slot) != prompt:
                self._held.pop(slot, None)
                unread[slot] = prompt
        return self._read({slot: prompt for slot, prompt in unread.items() if prompt})

    def _read(self, prompts: dict[int, Sequence[int]]) -> Iterator[object]:
        if not prompts:
            return iter(())
        keep = self._prompts.writer_for([*prompts], [*map(len, prompts.values())])
        in_lanes = {slot: prompts[slot] for slot in prompts.keys() - self._prompts.aside}

        def layers() -> Iterator[object]:
            yield from self._model.prefill(*padded([*prompts.values()], self._model.device), keep)
            self._held |= in_lanes

        return layers()

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        newest, parent_rows, slot_of_row = torch.stack([tokens, parents, slots]).tolist()
        trees, start = {}, 0
        for slot, run in groupby(slot_of_row):
            tree = trees[slot] = self._trees[slot]
            tree.grow(parent_rows[start : start + len(list(run))], first_row=start)
            start = tree.rows.stop
        if self._graphs and (bucket := self._graphs.bucket_for(trees)):
            return self._model.logits(self._graphs.step(bucket, trees, newest))
        return self._model.logits(
            self._model.decode_step(ExactStep(self._context, trees, tokens))[0]
        )

    def release(self, slot: int) -> None:
        del self._trees[slot]
        for cache in self._context.caches:
            cache.release(slot)

    def reset(self) -> None:
        self._trees.clear()
        self._held.clear()
        for cache in self._context.caches:
            cache.release_all()
        if self._graphs:
            self._graphs.wipe()
