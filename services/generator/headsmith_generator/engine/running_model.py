"""A model on its device, with its engine running."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import nullcontext
from dataclasses import replace

import structlog
import torch
from pydantic import ValidationError

from headsmith_generator.engine import devices, memory
from headsmith_generator.engine.cores import turn_on_the_cores
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError, first_problem, invalid_setting
from headsmith_shared.freed_memory import return_freed_memory
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.models.family import Readout
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.precision import prepare_for_serving

log = structlog.get_logger()

_MOST_BRANCH_TOKENS = 1024  # In one job. Its attention mask grows with the square of this.


class RunningModel:
    """A loaded model and its engine, which a writer, its adapters and a verifier may share."""

    def __init__(
        self, model: LoadedModel, options: GeneratorOptions, metrics: EngineMetrics
    ) -> None:
        self.model, network, limits = model, model.network, options.limits
        self.defaults = default_settings(model, limits)
        device = devices.choose_device(options.device)
        is_large_on_cpu = model.is_large and device.type == "cpu"
        if is_large_on_cpu:
            memory.require_memory_for(model, options.precision)
        self.precision = prepare_for_serving(model, device, options.precision)
        return_freed_memory()
        longest = model.prompts.longest(network.prompt_room(self.defaults.max_tokens))
        layout, capacity = memory.plan(
            network,
            longest,
            self.defaults,
            limits,
            options.token_budget,
            bool(model.prompts.invocation),
        )
        self._token_budget = capacity.token_budget
        try:
            turn = turn_on_the_cores if self.precision == "int8" else nullcontext
            self.engine = Engine(network, layout, capacity, metrics, turn)
        except torch.OutOfMemoryError:
            raise invalid_setting(
                f"{device} has too little memory left for a batch of {layout.slots}. "
                "Free some, or lower --token-budget"
            ) from None
        if is_large_on_cpu:
            memory.reuse_large_buffers()
        batch = {"token_budget": capacity.token_budget, "batch_size": capacity.slots}
        log.info("engine started", model_version=model.version, **batch)

    async def run(self, job: Job) -> SearchResult:
        result: SearchResult = await asyncio.wrap_future(self.engine.submit(job))
        return result

    async def read_ahead(self, job: Job, idle: threading.Event) -> None:
        """Put the job's prompt in the cache, working only while `idle` is set."""
        await asyncio.wrap_future(self.engine.submit(replace(job, idle=idle)))

    async def read(self, job: Job) -> Readout:
        """Run a job that only reads, in as many parts as its model and the token budget need."""
        futures = []
        try:
            for part in self._parts(job):
                futures.append(asyncio.wrap_future(self.engine.submit(part)))
            parts: list[Readout] = await asyncio.gather(*futures)
        finally:
            for each in futures:
                each.cancel()
        return Readout(torch.cat([e.logits for e in parts]), torch.cat([e.hidden for e in parts]))

    def _parts(self, job: Job) -> Iterator[Job]:
        if not self.model.network.takes_branches:
            for branch in job.branches:
                flat = job.prompt + branch
                yield replace(job, prompt=flat, branches=(), system_tokens=0, future=Future())
            return
        room = min(self._token_budget - len(job.prompt) - 1, _MOST_BRANCH_TOKENS)
        part: list[list[int]] = []
        for branch in job.branches:
            if part and sum(map(len, part)) + len(branch) > room:
                yield replace(job, branches=tuple(part), future=Future())
                part = []
            part.append(branch)
        yield replace(job, branches=tuple(part), future=Future())


def default_settings(model: LoadedModel, limits: Limits) -> SearchSettings:
    fitted = {"max_tokens": min(PAPER.max_tokens, limits.max_headline_tokens)}
    try:
        values = PAPER.model_dump() | fitted | model.manifest.decoding
        defaults = SearchSettings.model_validate(values)
        # Otherwise every request that sets nothing would be refused.
        limits.require_within(defaults)
    except ValidationError as error:
        raise unusable(
            f"{model.version if model.adapter else model.folder}/{MANIFEST}",
            f"decoding.{first_problem(error)}",
        ) from None
    except HeadsmithError as error:
        message = f"the model's default settings are over this server's limits: {error}"
        raise HeadsmithError(error.reason, message) from None
    return defaults
