"""NLI by a model that takes instructions, which is asked in words and answers yes or no."""

import math
import threading
from collections.abc import Callable, Sequence

import torch

from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.asker import Asker
from headsmith_generator.verifiers.entailment import Claim, NliScale, only_the_evidence
from headsmith_generator.verifiers.lexical import Inference
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.model_store.locate import QUICK_MODEL
from headsmith_shared.models.family import Reading
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec

_HEADLINE_CHARACTERS = 400  # A longer one would crowd the question out of a T5's window.


class QuestionNli:
    """The `NliModel` that runs on an engine, which a writer may share."""

    def __init__(self, running: RunningModel) -> None:
        model = running.model
        spec = model.manifest.verifier_spec(like=QUICK_MODEL)
        prompt = model.prompts.spec
        if spec.news_characters:
            prompt = prompt.model_copy(update={"news_characters": spec.news_characters})
        self._asker = Asker(
            running, model.prompts_for_questions(prompt), spec.question, spec.evidence
        )
        self.version, self.languages, self.spares = model.version, model.languages, spec.spares
        self.scale = NliScale(model.manifest.support_weights(like=QUICK_MODEL))
        self.excerpt_spec: ExcerptSpec | None = self._asker.excerpt_spec
        self.premise_characters: Callable[[str], int] = only_the_evidence
        firsts = [token for each in spec.answers for token in model.vocabulary.encode(each)[:1]]
        if len(set(firsts)) < len(spec.answers):
            cause = "each of verifier.answers must begin with a token of its own"
            raise unusable(model.folder / MANIFEST, cause)
        self._reading = Reading(tuple(firsts))

    def require_capacity(self, deadline: float) -> float:
        return self._asker.require_capacity(deadline)

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        await self._asker.read_ahead(excerpt, idle)

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> list[Inference]:
        assert excerpt is not None
        claims = [each._replace(headline=each.headline[:_HEADLINE_CHARACTERS]) for each in claims]
        prompt = await in_thread(self._asker.prompt_for, excerpt, claims)
        return list(
            map(_inference, (await self._asker.read(prompt, self._reading, deadline)).logits)
        )


def _inference(logits: torch.Tensor) -> Inference:
    """From the logits of "yes", perhaps "it is impossible to say", and "no"."""
    yes, *others = logits.log_softmax(0).tolist()
    neutral, no = others if len(others) == 2 else [others[0] - math.log(2)] * 2
    return Inference(yes, neutral, no)
