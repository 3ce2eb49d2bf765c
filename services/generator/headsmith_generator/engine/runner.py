"""Running the model and the search on the batch that the scheduler has chosen."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch

from headsmith_generator.engine.cuda.graphs import GraphState
from headsmith_generator.engine.job import Job
from headsmith_shared.cpu.candidates import native_best_tokens
from headsmith_shared.cpu.library import UnavailableError, best_kernels
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.search import Search
from headsmith_shared.models.cached_model import CachedModel
from headsmith_shared.models.family import (
    CacheLayout,
    DecodingState,
    HeadlineModel,
    Prefill,
    Reading,
    Readout,
)
from headsmith_shared.models.pointer.model import PointerState


def decoding_state(network: HeadlineModel, layout: CacheLayout) -> DecodingState:
    if layout.graph_rows and isinstance(network, CachedModel):
        return GraphState(network, layout)
    return network.decoding_state(layout)


def _search_on(device: torch.device) -> Search:
    if device.type == "cpu":
        with suppress(UnavailableError):
            return Search(partial(native_best_tokens, best_kernels()))
    return Search()


def _prefill(slot: int, job: Job) -> Prefill:
    rows = job.settings.max_rows
    return Prefill(slot, job.prompt, rows, job.adapter, job.branches, job.system_tokens, job.read)


class ModelRunner:
    """Keeps the model's KV cache and the beam search in step, through prefill and decoding."""

    def __init__(self, network: HeadlineModel, layout: CacheLayout) -> None:
        self._network = network
        self._state = decoding_state(network, layout)
        self._search = _search_on(self._network.device)
        self._layers: Iterator[object] = iter(())
        self.prefilling: dict[int, Job] = {}  # By slot, as is the next.
        self.decoding: dict[int, Job] = {}

    def start(self, jobs: Mapping[int, Job]) -> None:
        """Begin the prefill of these jobs, by slot. No other prefill may be under way."""
        self.prefilling = dict(jobs)
        self._layers = self._state.prefill([_prefill(slot, job) for slot, job in jobs.items()])

    def tokens_read(self, slot: int) -> int:
        return self._state.tokens_read(slot)

    def prefill(self) -> dict[int, Readout]:
        """Prefill one more layer. After the last one, the jobs join the decoding batch.

        Those that only read end there instead, and their slots' results are returned.
        """
        for _ in self._layers:
            if self.decoding and self._network.device.type == "cuda":
                # Otherwise layers would only be queued, and the next step would wait for them all.
                # Waiting for the whole device would break another engine's graph capture.
                torch.cuda.current_stream(self._network.device).synchronize()
            return {}
        readouts = {}
        for slot, job in self.prefilling.items():
            if job.read:
                readouts[slot] = self._readout(slot, job, job.read)
                self._state.release(slot)
            else:
                last = [each[-1] for each in job.branches] or self._network.first_token(job.prompt)
                self._search.add(slot, job.settings, last, job.end_tokens, job.constraint)
                self.decoding[slot] = job
        self.prefilling = {}
        return readouts

    def _readout(self, slot: int, job: Job, read: Reading) -> Readout:
        """A flat prompt is read as its first decode step, which gives no hidden states."""
        if job.branches:
            logits, hidden = self._state.readout(slot)
        else:
            row = torch.tensor([[self._network.first_token(job.prompt)], [-1], [slot]])
            logits, hidden = self._state.step(*row)[:, list(read.tokens)], torch.empty(1, 0, 0, 0)
        return Readout(logits.float().cpu(), hidden.float().cpu())

    def decode(self) -> tuple[int, dict[int, SearchResult]]:
        """Add a token to each live beam. Returns the rows computed, and finished slots' results."""
        logits = self._state.step(*self._search.frontier())
        results = self._search.advance(logits)
        for slot, result in results.items():
            if isinstance(self._state, PointerState):
                results[slot] = replace(result, salience=self._state.salience(slot))
            del self.decoding[slot]
            self._state.release(slot)
        return len(logits), results

    def drop(self, slot: int) -> None:
        if self.decoding.pop(slot, None):
            self._search.drop(slot)
        else:
            del self.prefilling[slot]
        self._state.release(slot)
        if not self.prefilling:
            self._layers = iter(())

    def reset(self) -> None:
        self._layers, self.prefilling, self.decoding = iter(()), {}, {}
        self._search = _search_on(self._network.device)
        self._state.reset()
