"""Prefill and decoding, for every model family that uses the KV cache."""

import math
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from itertools import groupby, islice
from typing import Any

import torch
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.branches import TRUNK, Trie, layers_read, readout_of
from headsmith_shared.models.decode_step import ExactStep, Run, Step, StepContext
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill, Readout, padded
from headsmith_shared.models.kv_cache import CacheShape, KVCache, StoreKV, TokenTree
from headsmith_shared.models.lora import Adapter, Segment
from headsmith_shared.models.trunks import HeldTrunks, Trunk


class CachedModel(HeadlineModel):
    """A model that defines its prefill and one decode step, and gets its decoding state free."""

    attention: Attention
    cache_shape: CacheShape
    # The size of what `Step.save_state` keeps for a row. Only a model with an encoder has any.
    recurrent_shape: CacheShape | None = None
    # Without an encoder, the prompt is the start of the sequence that the headline continues.
    suits_fused_kernels = False  # Whether the GPU's kernels compute its kind of attention.

    @abstractmethod
    def prefill(self, tokens: Tensor, real: Tensor | None, store: StoreKV) -> Iterator[object]:
        """Give `store` the keys and values of prompts [batch, length], and yield between layers.

        `real` is where they are not padding. One prompt without padding needs none.
        """

    def step_outputs(self, step: Step) -> Iterator[Tensor]:
        """Each layer's hidden states [batch, rows, width], in a model that `takes_branches`."""
        raise NotImplementedError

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
        self._trunks = HeldTrunks(self._prompts)
        self._tokens_read: dict[int, int] = {}
        self._readouts: dict[int, Readout] = {}

    def prefill(self, prefills: Sequence[Prefill]) -> Iterator[object]:
        trunks, tries = dict[int, Trunk](), dict[int, Trie]()
        for each in prefills:
            trunks[each.slot], tries[each.slot] = self._reserve(each)
        return self._read(prefills, trunks, tries)

    def tokens_read(self, slot: int) -> int:
        return self._tokens_read[slot]

    def readout(self, slot: int) -> Readout:
        return self._readouts[slot]

    def _reserve(self, prefill: Prefill) -> tuple[Trunk, Trie]:
        """Make room in the slot, and give it what the cache holds of its trunk."""
        slot, prompt, adapter = prefill.slot, prefill.prompt, prefill.adapter
        if self._model.has_encoder:
            self._prompts.reserve(slot, len(prompt))
            start, trie = 0, Trie(0, [[]])
        elif not prefill.branches:
            prompt = prompt[:-1]  # The first decode step takes the last token, for its logits.
            start, trie = len(prompt), Trie(len(prompt), [[]])
        else:
            end = -1 if prefill.read is None else None
            start, trie = len(prompt), Trie(len(prompt), [each[:end] for each in prefill.branches])
        for cache in (self._rows, self._context.recurrent):
            cache.reserve(slot, start + len(trie.tokens) + prefill.max_rows)
        self._trees[slot] = TokenTree(trie)
        if adapter:
            self._adapters[slot] = adapter
        trunk = Trunk(prompt, adapter if adapter and adapter.changes_prefill else None)
        reused = self._trunks.reuse(slot, trunk, prefill.system_tokens)
        self._tokens_read[slot] = len(prompt) - reused
        return trunk, trie

    def _read(
        self, prefills: Sequence[Prefill], trunks: dict[int, Trunk], tries: dict[int, Trie]
    ) -> Iterator[object]:
        """Read the trunks and then the branches. Any slot may be released between two layers."""
        unread = {
            slot: trunk
            for slot, trunk in trunks.items()
            if slot in self._trees and self._tokens_read[slot] == len(trunk.tokens) > 0
        }
        if unread:
            yield from self._read_whole(unread)
        for each in prefills:
            if each.slot in self._trees and each.slot not in unread:
                yield from self._read_rest(each.slot, trunks[each.slot])
            if each.slot in self._trees:
                self._trunks.keep(each.slot, trunks[each.slot])
                yield from self._read_branches(each, trunks[each.slot], tries[each.slot])

    def _read_whole(self, trunks: dict[int, Trunk]) -> Iterator[object]:
        """Trunks of which nothing is cached go together, as one padded batch."""
        prompts = [trunk.tokens for trunk in trunks.values()]
        store = self._prompts.writer_for([*trunks], [*map(len, prompts)])
        segments = [(at, each.adapter) for at, each in enumerate(trunks.values()) if each.adapter]
        tokens, real = padded(prompts, self._model.device)
        layers = self._model.prefill(tokens, real if len(prompts) > 1 else None, store)
        yield from self._with_adapters(layers, segments, in_trunk=True)

    def _read_rest(self, slot: int, trunk: Trunk) -> Iterator[object]:
        length = len(trunk.tokens)
        if (start := length - self._tokens_read[slot]) < length:
            run = Run(slot, start, trunk.tokens[start:], range(start, length))
            yield from self._read_run(run, trunk.adapter)

    def _read_branches(self, prefill: Prefill, trunk: Trunk, trie: Trie) -> Iterator[object]:
        if not trie.tokens:
            return
        slot, positions = prefill.slot, trie.positions[:TRUNK].tolist()
        run = Run(slot, len(trunk.tokens), trie.tokens, positions, trie.distances[:TRUNK])
        if prefill.read:
            layers = layers_read(prefill.read, self._model.cache_shape.layers)
            outputs = yield from self._read_run(run, prefill.adapter, layers)
            if slot in self._trees:
                self._readouts[slot] = readout_of(prefill.read, trie, outputs, self._model.logits)
        elif not self._trunks.reuse_branches(prefill, trunk):
            yield from self._read_run(run, prefill.adapter)
            if slot in self._trees:
                self._trunks.keep_branches(prefill, trunk, len(trie.tokens))

    def _read_run(
        self, run: Run, adapter: Adapter | None, layers: tuple[int, ...] = ()
    ) -> Generator[None, None, Sequence[Tensor]]:
        """Returns these layers' outputs [tokens, width]. If it names any, no later one runs."""
        step = ExactStep(self._context, [run], {run.slot: adapter} if adapter else {})
        segments = [((0, rows), each) for rows, each in step.adapters]
        outputs = islice(self._model.step_outputs(step), max(layers, default=None))
        in_trunk, kept = run.distances is None, {}
        for layer, hidden in enumerate(self._with_adapters(outputs, segments, in_trunk), 1):
            if layer in layers:
                kept[layer] = hidden[0].clone()  # A fused layer adds to its input in place.
            yield
        return [kept[each] for each in layers]

    def _with_adapters(
        self, layers: Iterator[Any], segments: Sequence[Segment], in_trunk: bool
    ) -> Iterator[Any]:
        """Apply these adapters only within each layer, since decode steps between have others."""
        while True:
            with self._model.adapters.applied(segments, in_trunk=in_trunk):
                output = next(layers, StopIteration)
            if output is StopIteration:
                return
            yield output

    def step(self, tokens: Tensor, parents: Tensor, slots: Tensor) -> Tensor:
        newest, parent_rows, slot_of_row = torch.stack([tokens, parents, slots]).tolist()
        runs, first = [], 0
        for slot, its_rows in groupby(slot_of_row):
            tree, end = self._trees[slot], first + len(list(its_rows))
            stored = tree.distances.shape[1]
            tree.grow(parent_rows[first:end], first)
            runs.append(Run(slot, stored, newest[first:end], tree.positions, tree.distances))
            first = end
        return self._model.logits(self._decode(runs))

    def _decode(self, runs: list[Run]) -> Tensor:
        """The hidden states [rows, width] after the runs' tokens."""
        step = ExactStep(self._context, runs, self._adapters)
        with self._model.adapters.applied([((0, rows), each) for rows, each in step.adapters]):
            return self._model.decode_step(step)[0]

    def release(self, slot: int) -> None:
        del self._trees[slot], self._tokens_read[slot]
        self._readouts.pop(slot, None)
        self._adapters.pop(slot, None)
        for cache in self._context.caches:
            cache.release(slot)

    def reset(self) -> None:
        self._trees.clear()
        self._adapters.clear()
        self._trunks.clear()
        self._tokens_read.clear()
        self._readouts.clear()
        for cache in self._context.caches:
            cache.release_all()
