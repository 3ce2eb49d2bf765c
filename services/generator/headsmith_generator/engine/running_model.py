"""A model on its device, with its engine running."""

import asyncio

import structlog
import torch
from pydantic import ValidationError

from headsmith_generator.engine import devices, memory
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError, first_problem, invalid_setting
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.precision import prepare_for_serving

log = structlog.get_logger()


class RunningModel:
    """A loaded model and its engine, which a writer, its adapters and a verifier may share."""

    def __init__(
        self, model: LoadedModel, options: GeneratorOptions, metrics: EngineMetrics
    ) -> None:
        self.model, network, limits = model, model.network, options.limits
        self.defaults = default_settings(model, limits)
        device = devices.choose_device(options.device)
        self.precision = prepare_for_serving(model, device, options.precision)
        memory.return_freed_memory()
        longest = model.prompts.longest(network.prompt_room(self.defaults.max_tokens))
        layout, capacity = memory.plan(
            network, longest, self.defaults, limits, options.token_budget
        )
        try:
            self.engine = Engine(network, layout, capacity, metrics)
        except torch.OutOfMemoryError:
            raise invalid_setting(
                f"{device} has too little memory left for a batch of {layout.slots}. "
                "Free some, or lower --token-budget"
            ) from None
        batch = {"token_budget": capacity.token_budget, "batch_size": capacity.slots}
        log.info("engine started", model_version=model.version, **batch)

    async def run(self, job: Job) -> SearchResult:
        return await asyncio.wrap_future(self.engine.submit(job))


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
