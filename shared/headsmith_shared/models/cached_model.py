"""Prefill and decoding, for every model family that uses the KV cache."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

from headsmith_shared.models.attention import Attention
from headsmith_shared.models.branches import TRUNK, BranchReader, Run, Trie, tails_of
from headsmith_shared.models.decode_step import ExactStep, Step, StepContext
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
    has_encoder: bool

    @abstractmethod
    def prefill(self, tokens: Tensor, real: Tensor, store: StoreKV) -> Iterator[object]:
        """Give `store` the keys and values of prompts [batch, length], and yield between layers."""

    def layer_outputs(
        self, tokens: Tensor, positions: Tensor, attend: Callable[..., Tensor]
    ) -> Iterator[Tensor]:
        """Each layer's hidden states [batch, length, width], in a model that `takes_branches`.

        `attend` takes the layer's number, and then its queries, keys and values.
        """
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
        whole, rests = {}, []
        for slot, trunk in trunks.items():
            length = len(trunk.tokens)
            start = length - self._tokens_read[slot]
            if start == 0 and length:
                whole[slot] = trunk
            elif start < length:
                rests.append(Run(slot, start, trunk.tokens[start:], range(start, length)))
        if whole:
            yield from self._read_whole(whole)
        yield from self._read_runs([each for each in rests if each.slot in self._trees], True)
        for slot in trunks.keys() & self._trees.keys():
            self._trunks.keep(slot, trunks[slot])
        yield from self._read_branches([e for e in prefills if e.slot in self._trees], tries)

    def _read_whole(self, trunks: dict[int, Trunk]) -> Iterator[object]:
        """Trunks of which nothing is cached go together, as one padded batch."""
        model = self._model
        trunks = {slot: trunk for slot, trunk in trunks.items() if slot in self._trees}
        if not trunks:
            return
        prompts = [trunk.tokens for trunk in trunks.values()]
        store = self._prompts.writer_for([*trunks], [*map(len, prompts)])
        segments = [(at, each.adapter) for at, each in enumerate(trunks.values()) if each.adapter]
        layers = model.prefill(*padded(prompts, model.device), store)
        yield from self._with_adapters(layers, segments, in_trunk=True)

    def _read_branches(
        self, prefills: Sequence[Prefill], tries: dict[int, Trie]
    ) -> Iterator[object]:
        model, runs, row = self._model, [], 0
        readers: dict[int, BranchReader] = {}  # By slot.
        for each in prefills:
            trie = tries[each.slot]
            if not trie.tokens:
                continue
            distances = torch.from_numpy(trie.distances[None, :TRUNK]).to(model.device)
            bias = model.attention.contiguous_bias(model.bias_at(distances))
            positions = trie.positions[:TRUNK].tolist()
            runs.append(Run(each.slot, len(each.prompt), trie.tokens, positions, bias))
            if each.read:
                rows = torch.from_numpy(row + tails_of(trie, each.read.tail)).to(model.device)
                readers[each.slot] = BranchReader(each.read, rows)
            row += len(trie.tokens)

        is_only_read = len(readers) == len(runs)
        for hidden in self._read_runs(runs, False):
            for reader in readers.values():
                reader.take(hidden[0])
            if is_only_read and all(each.is_done for each in readers.values()):
                break
            yield None
        for slot, reader in readers.items():
            if slot in self._trees:
                self._readouts[slot] = reader.readout(model.logits)

    def _read_runs(self, runs: Sequence[Run], in_trunk: bool) -> Iterator[Tensor]:
        """Each layer's hidden states [1, the runs' tokens, width]. Each run attends by itself."""
        if not runs:
            return
        model, segments = self._model, list[Segment]()
        places: list[tuple[slice, Run, list[tuple[Tensor, ...]]]] = []  # With each slot's cache.
        for run in runs:
            first = places[-1][0].stop if places else 0
            rows = slice(first, first + len(run.tokens))
            places.append((rows, run, self._rows.layers[run.slot]))
            if run.slot in self._adapters:
                segments.append(((0, rows), self._adapters[run.slot]))

        def attend(layer: int, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
            mixed = []
            for rows, run, cached in places:
                end = run.start + len(run.tokens)
                all_keys, all_values = (each[:, :, :end] for each in cached[layer])
                all_keys[:, :, run.start :] = keys[:, :, rows]
                all_values[:, :, run.start :] = values[:, :, rows]
                is_causal = run.bias is None
                own = queries[:, :, rows]
                mixed.append(model.attention(own, all_keys, all_values, run.bias, is_causal))
            return mixed[0] if len(mixed) == 1 else torch.cat(mixed, dim=2)

        tokens = [[token for run in runs for token in run.tokens]]
        positions = [[position for run in runs for position in run.positions]]
        inputs = torch.tensor([tokens, positions]).to(model.device, non_blocking=True)
        layers = model.layer_outputs(inputs[0], inputs[1], attend)
        yield from self._with_adapters(layers, segments, in_trunk)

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
