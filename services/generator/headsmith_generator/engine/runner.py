"""Running the model and the search on the batch that the scheduler has chosen."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import torch

from headsmith_generator.engine.cuda.start import graph_state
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
        return graph_state(network, layout, may_fuse=network.device.type == "cuda")
    return network.decoding_state(layout)


def _search_on(device: torch.device) -> Search:
    if device.type == "cpu":
        with suppress(UnavailableError):
            return Search(partial(native_best_tokens, best_kernels()))
    return Search()


def _prefill(slot: int, job: Job) -> Prefill:
    rows = job.settings.max_rows
    return Prefill(slot, job.prompt, rows, job.adapter, job.branches, job.system_tokens, job.read)


@dataclass(eq=False)
class _Prefilling:
    """Jobs that are being prefilled together."""

    jobs: dict[int, Job]  # By slot.
    layers: Iterator[object]
    tokens: int  # Those of their prompts that the cache did not hold.

    @property
    def urgency(self) -> tuple[bool, int, int]:
        """The least goes first. A check of an article that has been read then waits for nothing."""
        jobs = self.jobs.values()
        return all(job.is_paused for job in jobs), min(job.priority for job in jobs), self.tokens


class ModelRunner:
    """Keeps the model's KV cache and the beam search in step, through prefill and decoding."""

    def __init__(self, network: HeadlineModel, layout: CacheLayout) -> None:
        self._network = network
        self._state = decoding_state(network, layout)
        self._search = _search_on(self._network.device)
        self._prefills: list[_Prefilling] = []
        self.decoding: dict[int, Job] = {}  # By slot.

    @property
    def prefilling(self) -> list[Job]:
        return [job for each in self._prefills for job in each.jobs.values()]

    @property
    def next_to_prefill(self) -> list[Job]:
        """The jobs that `prefill` would take further."""
        return list(self._most_urgent().jobs.values()) if self._prefills else []

    def start(self, jobs: Mapping[int, Job]) -> None:
        """Begin the prefill of these jobs, by slot."""
        layers = self._state.prefill([_prefill(slot, job) for slot, job in jobs.items()])
        self._prefills.append(_Prefilling(dict(jobs), layers, sum(map(self.tokens_read, jobs))))

    def tokens_read(self, slot: int) -> int:
        return self._state.tokens_read(slot)

    def prefill(self) -> dict[int, Readout | None]:
        """Prefill one more layer. After the last one, the jobs join the decoding batch.

        Those that only read, or read ahead, end there instead, and their results are returned.
        """
        batch = self._most_urgent()
        for _ in batch.layers:
            if self.decoding and self._network.device.type == "cuda":
                # Otherwise layers would only be queued, and the next step would wait for them all.
                # Waiting for the whole device would break another engine's graph capture.
                torch.cuda.current_stream(self._network.device).synchronize()
            return {}
        self._prefills.remove(batch)
        ended: dict[int, Readout | None] = {}
        for slot, job in batch.jobs.items():
            if job.read or job.idle:
                ended[slot] = self._readout(slot, job, job.read) if job.read else None
                self._state.release(slot)
            else:
                last = [each[-1] for each in job.branches] or self._network.first_token(job.prompt)
                self._search.add(slot, job.settings, last, job.end_tokens, job.constraint)
                self.decoding[slot] = job
        return ended

    def _most_urgent(self) -> _Prefilling:
        return min(self._prefills, key=lambda each: each.urgency)

    def _readout(self, slot: int, job: Job, read: Reading) -> Readout:
        """A flat prompt is read as its first decode step, which gives no hidden states."""
        if job.branches:
            logits, hidden = self._state.readout(slot)
            if read.probe:
                hidden = read.probe(hidden)
        else:
            row = torch.tensor([[self._network.first_token(job.prompt)], [-1], [slot]])
            logits, hidden = read.wanted_of(self._state.step(*row)), torch.empty(1, 0, 0, 0)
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
        for each in self._prefills:
            each.jobs.pop(slot, None)
        self._prefills = [each for each in self._prefills if each.jobs]
        self._state.release(slot)

    def reset(self) -> None:
        self._prefills, self.decoding = [], {}
        self._search = _search_on(self._network.device)
        self._state.reset()
