"""The grader: a small adapter on a model's middle layers, and regressions on their hidden states.

`python -m fitting.grader` fits both on labels. They see more than the model's own yes or no does,
and need only its lower layers. The adapter acts only after the article, so the trunk is shared.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import rms_norm

from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.asker import Asker
from headsmith_generator.verifiers.entailment import Claim, only_the_evidence
from headsmith_generator.verifiers.grader_files import GraderFiles, GraderSpec
from headsmith_generator.verifiers.grades import Grade
from headsmith_shared.model_store.folder import unusable
from headsmith_shared.models.adapter_files import adapter_from
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.family import Reading
from headsmith_shared.models.lora import Adapter
from headsmith_shared.models.prompt import Prompt
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec

PLACES = 2  # In each layer: the mean over the headline, and the token after it.


def pooled(hidden: Tensor, lengths: Sequence[int]) -> Tensor:
    """From the branches' last states [branches, layers, tail, width] to those at the PLACES.

    `lengths` are the headlines'.
    """
    return _at_places(_scaled(hidden), lengths)


def _scaled(hidden: Tensor) -> Tensor:
    """Each state is scaled to one size, as the model's layers do it."""
    return rms_norm(hidden.float(), hidden.shape[-1:])


def _at_places(by_token: Tensor, lengths: Sequence[int]) -> Tensor:
    """From [branches, layers, tail, any] to [branches, layers, PLACES, any]."""
    tail = by_token.size(2)
    shares = np.zeros((len(lengths), 1, PLACES, tail), np.float32)
    shares[:, :, 1, -1] = 1
    for branch, length in enumerate(lengths):
        first = max(0, tail - 1 - length)
        shares[branch, :, 0, first:-1] = 1 / (tail - 1 - first)
    return torch.from_numpy(shares).to(by_token.device) @ by_token


class GraderPrompts:
    """Builds the prompt whose hidden states a grader reads."""

    def __init__(self, running: RunningModel, spec: GraderSpec) -> None:
        self._vocabulary = running.model.vocabulary
        template = running.model.prompts_for_questions(spec.prompt)
        self.asker = Asker(running, template, spec.question, spec.evidence)
        self._closing, self._proven_question = template.closing_tokens, spec.proven_question

    def prompt_for(self, excerpt: Excerpt, claims: Sequence[Claim]) -> tuple[Prompt, list[int]]:
        """A branch for each claim and one about the article, with the tokens in each one's text.

        A branch ends one token after its text, since the rest of the turn adds nothing.
        """
        prompt = self.asker.prompt_for(excerpt, claims, self._proven_question)
        branches = tuple(each[: len(each) - self._closing + 1] for each in prompt.branches)
        texts = [*(f" {each.headline}" for each in claims), self._proven_question]
        return replace(prompt, branches=branches), [len(self._vocabulary.encode(e)) for e in texts]


def adapter_of(running: RunningModel, files: GraderFiles) -> Adapter:
    network = running.model.network
    adapter = adapter_from(network, files.spec.adapter, files.adapter, files.folder)
    adapter.changes_prefill = False
    return adapter.requires_grad_(False).to(network.device)


class Grader:
    """The `NliModel` that answers with a `Grade`. A writer may share its engine."""

    def __init__(self, running: RunningModel, files: GraderFiles) -> None:
        model, spec, network = running.model, files.spec, running.model.network
        shape = (len(Grade._fields), len(spec.layers), PLACES, network.width)
        fits = isinstance(network, Decoder) and max(spec.layers) <= len(network.blocks)
        if not fits or files.weights.shape != shape:
            raise unusable(files.folder, f"was not fitted for a model such as {model.version}")
        self._prompts, self._files = GraderPrompts(running, spec), files
        self._adapter = adapter_of(running, files)
        # [layers, width, PLACES × the fields of Grade]
        self._weights = files.weights.permute(1, 3, 2, 0).flatten(2).to(network.device)
        self.version, self.languages = model.version, model.languages
        self.scale, self.spares = spec.scale, spec.spares
        self.excerpt_spec: ExcerptSpec | None = self._prompts.asker.excerpt_spec
        self.premise_characters: Callable[[str], int] = only_the_evidence

    def require_capacity(self, deadline: float) -> float:
        return self._prompts.asker.require_capacity(deadline)

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        await self._prompts.asker.read_ahead(excerpt, idle)

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> list[Grade]:
        assert excerpt is not None
        prompt, lengths = await in_thread(self._prompts.prompt_for, excerpt, claims)
        reading = Reading((), self._files.spec.layers, max(lengths) + 1, self._terms)
        terms = (await self._prompts.asker.read(prompt, reading, deadline, self._adapter)).hidden
        # Of each place's mean, only the terms with that place's weights count.
        by_place = _at_places(terms, lengths).unflatten(-1, (PLACES, -1))
        log_odds = torch.einsum("blppg->bg", by_place) + self._files.biases
        *of_headlines, of_article = (Grade(*each) for each in log_odds.tolist())
        return [each.within(of_article) for each in of_headlines]

    def _terms(self, hidden: Tensor) -> Tensor:
        """What each token's state would add to the log-odds, at either place."""
        return torch.einsum("bltw,lwg->bltg", _scaled(hidden), self._weights)
