"""The grader: logistic regressions on a model's hidden states, as it reads a headline.

`python -m fitting.grader` fits them on labels. They see more than the model's own yes or no does,
and need only its lower layers.
"""

from collections.abc import Callable, Sequence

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
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.family import Reading
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec

PLACES = 3  # In each layer: the headline's mean, the token after it, and the question's last.


class StateReader:
    """Gives the hidden states that a grader is fitted on, and then reads when it serves."""

    def __init__(self, running: RunningModel, spec: GraderSpec) -> None:
        self._vocabulary, self._layers = running.model.vocabulary, spec.layers
        template = running.model.prompts_for_questions(spec.prompt)
        self.asker = Asker(running, template, spec.question, spec.evidence)
        self._closing, self._proven_question = template.closing_tokens, spec.proven_question

    async def states(self, excerpt: Excerpt, claims: Sequence[Claim], deadline: float) -> Tensor:
        """[each claim and then the question about the article, layers, PLACES, width]"""
        prompt = await in_thread(self.asker.prompt_for, excerpt, claims, self._proven_question)
        headlines = (f" {each.headline}" for each in claims)
        lengths = [len(self._vocabulary.encode(e)) for e in (*headlines, self._proven_question)]
        reading = Reading((), self._layers, tail=max(lengths) + self._closing)
        hidden = (await self.asker.read(prompt, reading, deadline)).hidden
        return await in_thread(self._pooled, hidden, lengths)

    def _pooled(self, hidden: Tensor, lengths: list[int]) -> Tensor:
        """Each state is first scaled to one size, as the model's own layers do."""
        end, pooled = hidden.size(2) - self._closing, []
        for states, length in zip(rms_norm(hidden, hidden.shape[-1:]), lengths, strict=True):
            headline = states[:, end - length : end].mean(1)
            pooled.append(torch.stack([headline, states[:, end], states[:, -1]], dim=1))
        return torch.stack(pooled)


class Grader:
    """The `NliModel` that answers with a `Grade`. A writer may share its engine."""

    def __init__(self, running: RunningModel, files: GraderFiles) -> None:
        model, spec, network = running.model, files.spec, running.model.network
        shape = (len(Grade._fields), len(spec.layers), PLACES, network.width)
        fits = isinstance(network, Decoder) and max(spec.layers) <= len(network.blocks)
        if not fits or files.weights.shape != shape:
            raise unusable(files.folder, f"was not fitted for a model such as {model.version}")
        self._reader, self._files = StateReader(running, spec), files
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
        states = await self._reader.states(excerpt, claims, deadline)
        log_odds = states.flatten(1) @ self._files.weights.flatten(1).T + self._files.biases
        *of_headlines, of_article = (Grade(*each) for each in log_odds.tolist())
        return [
            e._replace(proven=of_article.proven, addressed=of_article.addressed)
            for e in of_headlines
        ]
