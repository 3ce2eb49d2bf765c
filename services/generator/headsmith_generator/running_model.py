"""A model on its device, with its engine running."""

import torch
from pydantic import ValidationError

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator import requests
from headsmith_generator.engine import devices, memory
from headsmith_generator.engine.loop import Engine
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.precision import place
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.rules.masks import TokenMasks
from headsmith_generator.rules.pieces import Pieces
from headsmith_shared.decoding.settings import PAPER, SearchSettings
from headsmith_shared.errors import HeadsmithError, first_problem, invalid_setting
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.models.loader import LoadedModel


class RunningModel:
    def __init__(
        self, model: LoadedModel, options: GeneratorOptions, metrics: EngineMetrics
    ) -> None:
        self.model, network, limits = model, model.network, options.limits
        self.defaults = _default_settings(model, limits)
        device = devices.choose_device(options.device)
        self.precision = place(model, device, options.precision)
        memory.return_freed_memory()
        self.masks = TokenMasks(model.vocabulary, network)
        self.pieces = Pieces(self.masks.pieces)
        longest = model.prompts.longest(network.prompt_room(self.defaults.max_tokens))
        layout, self.capacity = memory.plan(
            network, longest, self.defaults, limits, options.token_budget
        )
        try:
            self.engine = Engine(network, layout, self.capacity, metrics)
        except torch.OutOfMemoryError:
            raise invalid_setting(
                f"{device} has too little memory left for a batch of {layout.lanes}. "
                "Free some, or lower --token-budget"
            ) from None


def _default_settings(model: LoadedModel, limits: Limits) -> SearchSettings:
    fitted = {"max_tokens": min(PAPER.max_tokens, limits.max_headline_tokens)}
    try:
        values = PAPER.model_dump() | fitted | model.manifest.decoding
        defaults = SearchSettings.model_validate(values)
        # Otherwise every request that sets nothing would be refused.
        requests.search_settings(pb.Decoding(), 1, defaults, limits)
    except ValidationError as error:
        raise unusable(model.folder / MANIFEST, f"decoding.{first_problem(error)}") from None
    except HeadsmithError as error:
        message = f"the model's default settings are over this server's limits: {error}"
        raise HeadsmithError(error.reason, message) from None
    return defaults
