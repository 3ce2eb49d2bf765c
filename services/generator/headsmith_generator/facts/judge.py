"""The deep check: asking an instruction-tuned model whether the article entails a headline."""

import asyncio
import re
from dataclasses import dataclass

import numpy as np
from torch import Tensor

from headsmith_generator.engine.job import Job
from headsmith_generator.running_model import RunningModel
from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.models.loader import LoadedModel
from headsmith_shared.models.transliteration import transliterate

# One of the wordings in which FLAN models were taught entailment.
_QUESTION = (
    '\n\nBased on the paragraph above can we conclude that "{}"?'
    "\n\nOPTIONS:\n- Yes\n- It's impossible to say\n- No"
)
_ANSWERS = ("Yes", "It's impossible to say", "No")
_QUESTION_TOKENS = 160
# One step, in which each group is driven to another answer. So we learn the odds of all three.
_EACH_ANSWER = SearchSettings(groups=len(_ANSWERS), diversity=100, max_tokens=1)


@dataclass(frozen=True)
class _OnlyAnswers:
    others: Tensor

    def logit_bias(self) -> LogitBias:
        return LogitBias(self.others)

    def after(self, token: int) -> "_OnlyAnswers":
        return self


def can_judge(model: LoadedModel) -> bool:
    """Fine-tuning on headlines makes a model forget how, and the smallest FLAN-T5 never knew."""
    source = model.manifest.source
    origin = source["base"] if source.keys() == {"base"} else model.version  # An untrained copy.
    return bool(re.match(r"google/flan-t5-(?!small)", str(origin).lower()))


class Judge:
    def __init__(self, running: RunningModel) -> None:
        self.running, self._model = running, running.model
        self._answers = [self._model.vocabulary.encode(answer)[0] for answer in _ANSWERS]
        self._rule = _OnlyAnswers(running.masks.all_but(self._answers))

    async def entailment(self, premise: str, headline: str, deadline: float) -> float:
        """The log-odds of yes."""
        opening, closing = self._model.vocabulary.frame
        question = self._tokens(_QUESTION.format(headline))[-_QUESTION_TOKENS:] + closing
        room = self._model.network.prompt_room(1) - len(opening) - len(question)
        prompt = opening + self._tokens(premise)[:room] + question
        job = Job(prompt, _EACH_ANSWER, (self._model.network.end_token,), self._rule, deadline)
        outcome = await asyncio.wrap_future(self.running.engine.submit(job))
        chances = {each.tokens[0]: each.log_probability for each in outcome.results}
        yes, *others = (chances.get(token, -100) for token in self._answers)
        return float(yes - np.logaddexp.reduce(others))

    def _tokens(self, text: str) -> list[int]:
        return self._model.vocabulary.encode(transliterate(text, self._model.vocabulary).text)
