"""Asking a model on an engine one question about each of an article's headlines.

It reads the article's excerpt once, and each question is a branch from that. If it also wrote the
headlines, it has read the excerpt already.
"""

import re
import threading
from collections.abc import Sequence
from dataclasses import replace

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.entailment import Claim
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.family import Reading, Readout
from headsmith_shared.models.lora import Adapter
from headsmith_shared.models.prompt import Prompt, PromptTemplate
from headsmith_shared.prompts import build_prompt, excerpt_spec
from headsmith_shared.text.excerpt import Excerpt
from headsmith_shared.text.words import words_of

_QUESTION_TOKENS = 1024  # The most that a question takes, with its headline and evidence.
_PLACEHOLDER = re.compile(r"\{(evidence|headline)\}")


class Asker:
    """Builds the questions' prompt, and has the model read it."""

    def __init__(
        self, running: RunningModel, template: PromptTemplate, question: str, evidence: str
    ) -> None:
        """`question` and `evidence` are as in `VerifierSpec`."""
        self._running, self._template = running, template
        self._question, self._evidence = question, evidence
        self.excerpt_spec = excerpt_spec(template)

    def require_capacity(self, deadline: float) -> float:
        self._running.engine.require_capacity(deadline)
        return self._running.engine.reading_seconds()

    def prompt_for(self, excerpt: Excerpt, claims: Sequence[Claim], *questions: str) -> Prompt:
        """It has a branch for each claim, and then one for each further question."""
        room = self._running.model.network.prompt_room(1)
        longest = min(_QUESTION_TOKENS, room // 2)
        prompt = build_prompt(self._template, excerpt, room - longest)
        read = self._template.article_in(prompt)
        # A sentence that the model has read has no word that it has not.
        claims = [c._replace(evidence=[e for e in c.evidence if e not in read]) for c in claims]
        words = set(words_of(read) if any(each.evidence for each in claims) else ())
        branches = [self._branch(each, words, longest) for each in claims]
        branches += [self._template.branch(each, longest) for each in questions]
        return replace(prompt, branches=tuple(branches))

    async def read(
        self, prompt: Prompt, reading: Reading, deadline: float, adapter: Adapter | None = None
    ) -> Readout:
        job = Job.reading(prompt.trunk, prompt.branches, reading, prompt.system_tokens, deadline)
        return await self._running.read(replace(job, adapter=adapter))

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        if self._running.model.network.takes_branches:  # Otherwise each question is read whole.
            prompt = await in_thread(self.prompt_for, excerpt, ())
            # A search leaves a branch's last token to its first step, so only the trunk is read.
            job = Job(prompt.trunk, SearchSettings(max_tokens=1), (), branches=([0],))
            await self._running.read_ahead(replace(job, system_tokens=prompt.system_tokens), idle)

    def _branch(self, claim: Claim, read: set[str], most_tokens: int) -> list[int]:
        """It quotes, as far as it fits, the evidence for any words that the model has not read."""
        unread = set(words_of(claim.headline)) - read
        quoted = " ".join(each for each in claim.evidence if not unread.isdisjoint(words_of(each)))
        while quoted:
            branch = self._template.branch(self._filled(claim.headline, quoted), most_tokens + 1)
            if len(branch) <= most_tokens:
                return branch
            quoted = quoted[: len(quoted) * 7 // 8]
        return self._template.branch(self._filled(claim.headline, ""), most_tokens)

    def _filled(self, headline: str, sentences: str) -> str:
        values = {"headline": headline, "evidence": ""}
        if sentences:
            values["evidence"] = self._evidence.replace("{sentences}", sentences)
        return _PLACEHOLDER.sub(lambda found: values[found[1]], self._question)
