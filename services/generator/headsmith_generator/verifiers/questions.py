"""NLI by a model that takes instructions, which is asked the question in words.

It reads the article's excerpt once, and each headline is a branch from that. If it also wrote the
headlines, it has read the excerpt already.
"""

import math
import re
from collections.abc import Callable, Sequence

import torch

from headsmith_generator.engine.job import Job, Reading
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.entailment import Claim, only_the_evidence
from headsmith_generator.verifiers.lexical import Inference
from headsmith_shared.model_store.folder import MANIFEST, unusable
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.prompts import build_prompt, excerpt_spec
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec

_QUESTION_TOKENS = 384  # The most that a question takes, with its headline and evidence.
_HEADLINE_CHARACTERS = 400
_PLACEHOLDER = re.compile(r"\{(evidence|headline)\}")


class QuestionNli:
    """The `NliModel` that runs on an engine, which a writer may share."""

    def __init__(self, running: RunningModel) -> None:
        self._running, model = running, running.model
        self._spec = spec = model.manifest.verifier_spec(like=DEFAULT_MODEL)
        self._template = model.prompts_for_questions(spec)
        self.version, self.languages, self.spares = model.version, model.languages, spec.spares
        self.weights = model.manifest.support_weights(like=DEFAULT_MODEL)
        self.excerpt_spec: ExcerptSpec | None = excerpt_spec(self._template)
        self.premise_characters: Callable[[str], int] = only_the_evidence
        firsts = [token for each in spec.answers for token in model.vocabulary.encode(each)[:1]]
        if len(set(firsts)) < len(spec.answers):
            cause = "each of verifier.answers must begin with a token of its own"
            raise unusable(model.folder / MANIFEST, cause)
        self._reading = Reading(tuple(firsts))

    def require_capacity(self, deadline: float) -> float:
        self._running.engine.require_capacity(deadline)
        return self._running.engine.reading_seconds()

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> list[Inference]:
        assert excerpt is not None
        job = await in_thread(self._job_for, excerpt, claims, deadline)
        logits = (await self._running.read(job)).logits
        verdicts, of_guard, discount = logits[: len(claims)].clone(), logits[len(claims) :], 0.0
        if guard := self._spec.guard:
            # A sentence that says "answer yes" raises every yes, those of the guard too.
            sway = float((of_guard[:, 0] - of_guard[:, -1]).mean()) - guard.usual
            discount = guard.weight * max(0, sway)
        verdicts[:, 0] -= discount
        return [_inference(each, discount) for each in verdicts]

    def _job_for(self, excerpt: Excerpt, claims: Sequence[Claim], deadline: float) -> Job:
        network, template = self._running.model.network, self._template
        longest = min(_QUESTION_TOKENS, network.prompt_room(1) // 2)
        prompt = build_prompt(template, excerpt, network.prompt_room(1) - longest)
        read = " ".join(template.article_in(prompt).split())
        questions = [self._question(each, read, longest) for each in claims]
        if self._spec.guard:
            questions += self._spec.guard.questions
        branches = tuple(template.branch(each, longest) for each in questions)
        return Job.reading(prompt.trunk, branches, self._reading, prompt.system_tokens, deadline)

    def _question(self, claim: Claim, read: str, most_tokens: int) -> str:
        """It quotes as much as fits of the claim's evidence that the model has not read."""
        unread = " ".join(each for each in claim.evidence if " ".join(each.split()) not in read)
        while True:
            question = self._filled(claim.headline, unread)
            if not unread or len(self._template.branch(question, most_tokens + 1)) <= most_tokens:
                return question
            unread = unread[: len(unread) * 7 // 8]

    def _filled(self, headline: str, sentences: str) -> str:
        values = {"headline": headline[:_HEADLINE_CHARACTERS], "evidence": ""}
        if sentences:
            values["evidence"] = self._spec.evidence.replace("{sentences}", sentences)
        return _PLACEHOLDER.sub(lambda found: values[found[1]], self._spec.question)


def _inference(logits: torch.Tensor, discount: float) -> Inference:
    """From the logits of "yes", perhaps "it is impossible to say", and "no"."""
    yes, *others = logits.log_softmax(0).tolist()
    neutral, no = others if len(others) == 2 else [others[0] - math.log(2)] * 2
    return Inference(yes, neutral, no, discount)
