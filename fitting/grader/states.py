"""The model's hidden states for each labelled headline, kept in a folder between runs."""

import asyncio
import hashlib
import math
from functools import cached_property
from pathlib import Path

import torch
from prometheus_client import CollectorRegistry
from safetensors.torch import load_file, save_file
from torch import Tensor

from fitting.grader.labels import Example
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.verifiers.entailment import claim_for
from headsmith_generator.verifiers.grader import StateReader
from headsmith_generator.verifiers.grader_files import GraderSpec
from headsmith_generator.verifiers.lexical import compare
from headsmith_shared.models.loader import open_model
from headsmith_shared.prompts import excerpt_spec
from headsmith_shared.storage.atomic import commit, staged
from headsmith_shared.text.excerpt import excerpt_of


class StateCache:
    """Each article has a file, which is named by all that the model is shown."""

    def __init__(self, options: GeneratorOptions, spec: GraderSpec, folder: Path) -> None:
        self._options, self._spec, self._folder = options, spec, folder
        self._model = open_model(options.model)
        self._excerpt_spec = excerpt_spec(self._model.prompts_for_questions(spec.prompt))
        shown = spec.model_dump_json(exclude={"scale", "spares"}, exclude_none=True)
        self._setting = (self._model.version, options.precision, shown)

    def states_of(self, example: Example) -> Tensor:
        """As `StateReader.states` gives them, in float16."""
        excerpt = excerpt_of(example.article, self._excerpt_spec)
        claims = [claim_for(compare(each.text, example.article)) for each in example.headlines]
        name = hashlib.sha256(repr((self._setting, excerpt, claims)).encode()).hexdigest()[:20]
        path = self._folder / f"{name}.safetensors"
        if not path.exists():
            states = asyncio.run(self._reader.states(excerpt, claims, math.inf))
            with staged(path) as new:
                save_file({"states": states.to(torch.float16)}, new)
                commit(new, path)
        return load_file(path)["states"]

    @cached_property
    def _reader(self) -> StateReader:
        running = RunningModel(self._model, self._options, EngineMetrics(CollectorRegistry()))
        return StateReader(running, self._spec)
