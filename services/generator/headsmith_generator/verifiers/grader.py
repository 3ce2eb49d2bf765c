"""The grader: a small adapter on a model's middle layers, and regressions on their hidden states.

`python -m fitting.grader` fits both on labels. They see more than the model's own yes or no does,
and need only its lower layers. The adapter acts only after the article, so the trunk is shared.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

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

    `lengths` are the headlines'. Each state is first scaled to one size, as the model's layers do.
    """
    places = []
    for states, length in zip(rms_norm(hidden, hidden.shape[-1:]), lengths, strict=True):
        places.append(torch.stack([states[:, -1 - length : -1].mean(1), states[:, -1]], dim=1))
    return torch.stack(places)


class StateReader:
    """Gives the hidden states that a grader reads."""

    def __init__(self, running: RunningModel, spec: GraderSpec) -> None:
        self._vocabulary, self._layers = running.model.vocabulary, spec.layers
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

    async def states(
        self, excerpt: Excerpt, claims: Sequence[Claim], adapter: Adapter, deadline: float
    ) -> Tensor:
        """[each claim and then the question about the article, layers, PLACES, width]"""
        prompt, lengths = await in_thread(self.prompt_for, excerpt, claims)
        reading = Reading((), self._layers, tail=max(lengths) + 1)
        hidden = (await self.asker.read(prompt, reading, deadline, adapter)).hidden
        return await in_thread(pooled, hidden, lengths)


class Grader:
    """The `NliModel` that answers with a `Grade`. A writer may share its engine."""

    def __init__(self, running: RunningModel, files: GraderFiles) -> None:
        model, spec, network = running.model, files.spec, running.model.network
        shape = (len(Grade._fields), len(spec.layers), PLACES, network.width)
        fits = isinstance(network, Decoder) and max(spec.layers) <= len(network.blocks)
        if not fits or files.weights.shape != shape:
            raise unusable(files.folder, f"was not fitted for a model such as {model.version}")
        self._reader, self._files = StateReader(running, spec), files
        adapter = adapter_from(network, spec.adapter, files.adapter, files.folder)
        adapter.changes_prefill = False
        self._adapter = adapter.requires_grad_(False).to(network.device)
        self.version, self.languages = model.version, model.languages
        self.scale, self.spares = spec.scale, spec.spares
        self.excerpt_spec: ExcerptSpec | None = self._reader.asker.excerpt_spec
        self.premise_characters: Callable[[str], int] = only_the_evidence

    def require_capacity(self, deadline: float) -> float:
        return self._reader.asker.require_capacity(deadline)

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> list[Grade]:
        assert excerpt is not None
        states = await self._reader.states(excerpt, claims, self._adapter, deadline)
        log_odds = states.flatten(1) @ self._files.weights.flatten(1).T + self._files.biases
        *of_headlines, of_article = (Grade(*each) for each in log_odds.tolist())
        return [
            e._replace(proven=of_article.proven, addressed=of_article.addressed)
            for e in of_headlines
        ]
