"""The running batch: a model's decoding state and the search, kept in step."""

from collections.abc import Iterator, Mapping

import torch

from headsmith_generator.engine.job import Job
from headsmith_shared.decoding.outcome import Outcome
from headsmith_shared.decoding.search import Search
from headsmith_shared.models.family import CacheLayout, HeadlineModel, Prefill


class Runner:
    def __init__(self, network: HeadlineModel, layout: CacheLayout) -> None:
        self._network = network
        self._state = network.decoding_state(layout)
        self._search = Search(network.device)
        self._prefill: Iterator[object] = iter(())
        self.joining: dict[int, Job] = {}  # Those whose prompts are being read, by slot.
        self.searching: dict[int, Job] = {}

    def start(self, jobs: Mapping[int, Job]) -> None:
        """Only when nobody is joining. `read` does the work."""
        self.joining = dict(jobs)
        self._prefill = self._state.prefill(
            [Prefill(slot, job.prompt, job.settings.max_rows) for slot, job in jobs.items()]
        )

    def read(self) -> None:
        """A little more of the prompts. After the last of it, their searches begin."""
        for _ in self._prefill:
            if self.searching and self._network.device.type == "cuda":
                # Or the reading would only be queued, and the next step would wait for all of it.
                torch.cuda.synchronize(self._network.device)
            return
        for slot, job in self.joining.items():
            first_token = self._network.first_token(job.prompt)
            self._search.add(slot, job.settings, first_token, job.end_tokens, job.constraint)
        self.searching |= self.joining
        self.joining = {}

    def step(self) -> tuple[int, dict[int, Outcome]]:
        """One token for every live hypothesis. Returns the model's rows and the finished slots."""
        frontier = self._search.frontier()
        logits = self._state.step(frontier.tokens, frontier.parents, frontier.slots)
        outcomes = self._search.advance(frontier, logits.float().log_softmax(-1))
        for slot in outcomes:
            del self.searching[slot]
            self._state.release(slot)
        return len(logits), outcomes

    def drop(self, slot: int) -> None:
        if self.searching.pop(slot, None):
            self._search.drop(slot)
        else:
            del self.joining[slot]
        self._state.release(slot)
        if not self.joining:
            self._prefill = iter(())

    def reset(self) -> None:
        self._prefill, self.joining, self.searching = iter(()), {}, {}
        self._search = Search(self._network.device)
        self._state.reset()
