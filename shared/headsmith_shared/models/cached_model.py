"""Prefill and decoding, for every model family that uses the KV cache."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from itertools import groupby

import torch
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.decode_step import ExactStep, Step, StepContext
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill, padded
from headsmith_shared.models.kv_cache import CacheShape, KVCache, StoreKV, TokenTree
from headsmith_shared.models.lora import Adapter

# All that decides a prefill's result: the prompt, and the adapter if it takes part.
_PrefillKey = tuple[Sequence[int], Adapter | None]


class CachedModel(HeadlineModel):
    """A model that defines its prefill and one decode step, and gets its decoding state free."""

    attention: Attention
    cache_shape: CacheShape
    # The size of what `Step.save_state` keeps for a row. Only a model with an encoder has any.
    recurrent_shape: CacheShape | None = None
    # Without an encoder, the prompt is the start of the sequence that the headline continues.
    has_encoder: bool

    @abstractmethod
    def prefill(self, tokens: Tensor, real: Tensor, store: StoreKV) -> Iterator[object]:
        """Give `store` the keys and values of prompts [batch, length], and yield between layers."""

    @abstractmethod
    def decode_step(self, step: Step) -> Tensor:
        """The hidden states [batch, rows, width] after each row's newest token."""

    @abstractmethod
    def logits(self, hidden: Tensor) -> Tensor: ...

    def bias_at(self, distances: Tensor) -> Tensor:
        """An attention bias [batch, heads or 1, rows, tokens] that masks negative distances."""
        bias = self.embedding.weight.new_zeros(distances.shape)
        return bias.masked_fill_(distances < 0, -torch.inf)[:, None]

    def decoding_state(self, layout: CacheLayout) -> "KVCacheState":
        return KVCacheState(self, layout)

    def state_bytes(self, tokens: int) -> int:
        numbers = math.prod(self.cache_shape) + math.prod(self.recurrent_shape or [0])
        return tokens * numbers * self.embedding.weight.itemsize


class KVCacheState:
    """The `DecodingState` of a `CachedModel`: its KV caches, and each slot's tree of beams."""

    def __init__(self, model: CachedModel, layout: CacheLayout) -> None:
        def cache(tokens: int, shape: CacheShape = model.cache_shape) -> KVCache:
            return KVCache(model.embedding.weight, shape, layout.slots, tokens)

        self._model = model
        if model.has_encoder:
            self._prompts, self._rows = cache(layout.prompt_tokens), cache(layout.rows)
        else:
            self._prompts = self._rows = cache(layout.prompt_tokens + layout.rows)
        recurrent = cache(self._rows.tokens, model.recurrent_shape or CacheShape(0, 0, 0))
        self._context = StepContext(
            model.attention, model.bias_at, self._prompts, self._rows, recurrent
        )
        self._trees: dict[int, TokenTree] = {}
        self._adapters: dict[int, Adapter] = {}
        # A slot keeps its last prompt after release, so the same article again needs no prefill.
        self._cached_prompts: dict[int, _PrefillKey] = {}

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        uncached = {}
        for slot, prompt, max_rows, adapter in prefills:
            if self._model.has_encoder:
                self._prompts.reserve(slot, len(prompt))
            else:
                prompt = prompt[:-1]  # The first decode step takes the last token, for its logits.
            start = 0 if self._model.has_encoder else len(prompt)
            self._rows.reserve(slot, start + max_rows)
            self._context.recurrent.reserve(slot, start + max_rows)
            self._trees[slot] = TokenTree(start)
            if adapter:
                self._adapters[slot] = adapter
            key = (prompt, adapter if adapter and adapter.changes_prefill else None)
            if not self._reuse_prefill(slot, key) and prompt:
                uncached[slot] = key
        return self._prefill(uncached)

    def _reuse_prefill(self, slot: int, key: _PrefillKey) -> bool:
        """Give the slot this prefill if it or any other slot has it, and return whether one had."""
        holders = [each for each, held in self._cached_prompts.items() if held == key]
        self._cached_prompts.pop(slot, None)
        if not holders or slot in self._prompts.overflow:
            return False
        if slot not in holders:
            self._prompts.copy(holders[0], slot, len(key[0]))
        self._cached_prompts[slot] = key
        return True

    def _prefill(self, keys: dict[int, _PrefillKey]) -> Iterator[object]:
        if not keys:
            return iter(())
        model, prompts = self._model, [prompt for prompt, _ in keys.values()]
        store = self._prompts.writer_for([*keys], [*map(len, prompts)])
        lasting = {slot: keys[slot] for slot in keys.keys() - self._prompts.overflow}
        segments = [(at, adapter) for at, (_, adapter) in enumerate(keys.values()) if adapter]

        def layers() -> Iterator[object]:
            remaining = model.prefill(*padded(prompts, model.device), store)
            while True:
                with model.adapters.applied(segments):  # Decode steps between layers have others.
                    if next(remaining, StopIteration) is StopIteration:
                        break
                yield None
            self._cached_prompts |= lasting

        return layers()

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        newest, parent_rows, slot_of_row = torch.stack([tokens, parents, slots]).tolist()
        trees, start = {}, 0
        for slot, run in groupby(slot_of_row):
            tree = trees[slot] = self._trees[slot]
            tree.grow(parent_rows[start : start + len(list(run))], first_row=start)
            start = tree.rows.stop
        return self._model.logits(self._decode(trees, newest))

    def _decode(self, trees: dict[int, TokenTree], newest: list[int]) -> Tensor:
        """The hidden states [rows, width] after each row's `newest` token."""
        tokens = torch.tensor(newest).to(self._model.device, non_blocking=True)
        step = ExactStep(self._context, trees, tokens, self._adapters)
        with self._model.adapters.applied([((0, rows), each) for rows, each in step.adapters]):
            return self._model.decode_step(step)[0]

    def release(self, slot: int) -> None:
        del self._trees[slot]
        self._adapters.pop(slot, None)
        for cache in self._context.caches:
            cache.release(slot)

    def reset(self) -> None:
        self._trees.clear()
        self._adapters.clear()
        self._cached_prompts.clear()
        for cache in self._context.caches:
            cache.release_all()
