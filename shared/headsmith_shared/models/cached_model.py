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
        # A slot keeps its last prompt after release, so the same article again needs no prefill.
        self._cached_prompts: dict[int, Sequence[int]] = {}

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        uncached = {}
        for slot, prompt, max_rows in prefills:
            if self._model.has_encoder:
                self._prompts.reserve(slot, len(prompt))
            else:
                prompt = prompt[:-1]  # The first decode step takes the last token, for its logits.
            start = 0 if self._model.has_encoder else len(prompt)
            self._rows.reserve(slot, start + max_rows)
            self._context.recurrent.reserve(slot, start + max_rows)
            self._trees[slot] = TokenTree(start)
            if slot in self._prompts.overflow or self._cached_prompts.get(slot) != prompt:
                self._cached_prompts.pop(slot, None)
                uncached[slot] = prompt
        return self._prefill({slot: prompt for slot, prompt in uncached.items() if prompt})

    def _prefill(self, prompts: dict[int, Sequence[int]]) -> Iterator[object]:
        if not prompts:
            return iter(())
        store = self._prompts.writer_for([*prompts], [*map(len, prompts.values())])
        lasting = {slot: prompts[slot] for slot in prompts.keys() - self._prompts.overflow}

        def layers() -> Iterator[object]:
            yield from self._model.prefill(*padded([*prompts.values()], self._model.device), store)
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
        tokens = torch.tensor(newest, device=self._model.device)
        return self._model.decode_step(ExactStep(self._context, trees, tokens))[0]

    def release(self, slot: int) -> None:
        del self._trees[slot]
        for cache in self._context.caches:
            cache.release(slot)

    def reset(self) -> None:
        self._trees.clear()
        self._cached_prompts.clear()
        for cache in self._context.caches:
            cache.release_all()
