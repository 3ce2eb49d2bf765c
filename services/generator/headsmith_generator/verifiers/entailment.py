"""The entailment verifier: asking an instruction-tuned model if the article entails a headline."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.job import Job
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style
from headsmith_generator.verifiers.base import Findings
from headsmith_generator.verifiers.lexical import Comparison, compare
from headsmith_shared.decoding.constraint import LogitBias
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.transliteration import transliterate
from headsmith_shared.text.dateline import without_dateline

# One of the wordings in which FLAN models were taught entailment.
_QUESTION = (
    '\n\nBased on the paragraph above can we conclude that "{}"?'
    "\n\nOPTIONS:\n- Yes\n- It's impossible to say\n- No"
)
_ANSWERS = ("Yes", "It's impossible to say", "No")
_QUESTION_TOKENS = 160
# The time goes by the premise's length, so a short headline gets a short one.
_PREMISE_PER_CHARACTER, _LEAST_PREMISE, _MOST_PREMISE = 10, 500, 1400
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


class EntailmentVerifier:
    """The `Verifier` that adds a FLAN model's answer to the lexical findings."""

    def __init__(self, running: RunningModel) -> None:
        self.running, self._model, self.version = running, running.model, running.model.version
        self._weights = self._model.manifest.support_weights
        self._answers = [self._model.vocabulary.encode(answer)[0] for answer in _ANSWERS]
        self._constraint = _OnlyAnswers(torch.ones(self._model.network.vocabulary_size).bool())
        self._constraint.others[self._answers] = False

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]:
        language, known = article.language.code, self._model.languages
        if headlines and known and language not in known:
            raise HeadsmithError(
                Reason.UNSUPPORTED_LANGUAGE,
                f"the article seems to be in the language '{language}', "
                f"and the verifier reads only {', '.join(known)}",
            )

        async def findings(each: Comparison) -> Findings:
            log_odds = await self.entailment(premise(each), hypothesis(each), deadline)
            return each.findings(self._weights, log_odds)

        compared = await asyncio.to_thread(lambda: [compare(each, article) for each in headlines])
        return await asyncio.gather(*map(findings, compared))

    async def entailment(self, premise: str, headline: str, deadline: float) -> float:
        """The log-odds that the premise entails the headline."""
        opening, closing = self._model.vocabulary.frame
        question = self._tokens(_QUESTION.format(headline))[-_QUESTION_TOKENS:] + closing
        room = self._model.network.prompt_room(1) - len(opening) - len(question)
        prompt = opening + self._tokens(premise)[:room] + question
        end_tokens = (self._model.network.end_token,)
        job = Job(prompt, _EACH_ANSWER, end_tokens, self._constraint, deadline)
        result = await self.running.run(job)
        chances = {each.tokens[0]: each.log_probability for each in result.results}
        yes, *others = (chances.get(token, -100) for token in self._answers)
        return float(yes - np.logaddexp.reduce(others))

    def _tokens(self, text: str) -> list[int]:
        return self._model.vocabulary.encode(transliterate(text, self._model.vocabulary).text)


def premise(comparison: Comparison) -> str:
    """What the model reads: the evidence, the opening, and as many relevant sentences as fit."""
    sentences = comparison.match.article.sentences
    wanted = [*comparison.evidence, 0, *comparison.by_relevance, *range(min(len(sentences), 12))]
    most = min(
        max(_PREMISE_PER_CHARACTER * len(comparison.match.text), _LEAST_PREMISE), _MOST_PREMISE
    )
    chosen, room = list[int](), most
    for at in dict.fromkeys(wanted):
        if len(sentences[at]) <= room or not chosen:
            chosen.append(at)
            room -= len(sentences[at])
    return " ".join(without_dateline(sentences[at])[:most] for at in sorted(chosen))


def hypothesis(comparison: Comparison) -> str:
    """The headline in sentence case, so that a house's capitals cannot change the verdict."""
    return restyle(comparison.match.text, Style(case="sentence"), comparison.match.article)
