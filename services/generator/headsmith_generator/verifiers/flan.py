"""NLI by an instruction-tuned FLAN model, which is asked the question in words."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.verifiers.entailment import premise_for_flan
from headsmith_generator.verifiers.lexical import Inference
from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.model_store.locate import DEFAULT_MODEL
from headsmith_shared.models.transliteration import transliterate

# One of the wordings in which FLAN models were taught entailment.
_QUESTION = (
    '\n\nBased on the paragraph above can we conclude that "{}"?'
    "\n\nOPTIONS:\n- Yes\n- It's impossible to say\n- No"
)
_ANSWERS = ("Yes", "It's impossible to say", "No")
_QUESTION_TOKENS = 160
# One step in which each group is pushed to a different answer, which gives the odds of all three.
_EACH_ANSWER = SearchSettings(groups=len(_ANSWERS), diversity=100, max_tokens=1)


@dataclass(frozen=True)
class _OnlyAnswers:
    """The constraint that masks every token but the first of each answer."""

    others: torch.Tensor

    def logit_bias(self) -> LogitBias:
        return LogitBias(self.others)

    def after(self, token: int) -> "_OnlyAnswers":
        return self


class FlanNli:
    """The `NliModel` that runs on a writer's engine, where each headline costs a prefill."""

    spares = 2

    def __init__(self, running: RunningModel) -> None:
        self._running, self._model = running, running.model
        self.version, self.languages = running.model.version, running.model.languages
        self.weights = self._model.manifest.support_weights(like=DEFAULT_MODEL)
        self._answers = [self._model.vocabulary.encode(answer)[0] for answer in _ANSWERS]
        self._constraint = _OnlyAnswers(torch.ones(self._model.network.vocabulary_size).bool())
        self._constraint.others[self._answers] = False
        self.premise_characters: Callable[[str], int] = premise_for_flan

    async def infer(self, pairs: Sequence[tuple[str, str]], deadline: float) -> list[Inference]:
        return await asyncio.gather(*(self._ask(*pair, deadline) for pair in pairs))

    async def _ask(self, premise: str, headline: str, deadline: float) -> Inference:
        opening, closing = self._model.vocabulary.frame
        question = self._tokens(_QUESTION.format(headline))[-_QUESTION_TOKENS:] + closing
        room = self._model.network.prompt_room(1) - len(opening) - len(question)
        prompt = opening + self._tokens(premise)[:room] + question
        end_tokens = (self._model.network.end_token,)
        job = Job(prompt, _EACH_ANSWER, end_tokens, self._constraint, deadline)
        result = await self._running.run(job)
        chances = {each.tokens[0]: each.log_probability for each in result.results}
        answers = torch.tensor([float(chances.get(token, -100)) for token in self._answers])
        return Inference(*answers.log_softmax(0).tolist())

    def _tokens(self, text: str) -> list[int]:
        return self._model.vocabulary.encode(transliterate(text, self._model.vocabulary).text)
