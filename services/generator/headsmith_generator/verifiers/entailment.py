"""The entailment verifier: asking a model if the article entails a headline.

The task is known as natural language inference (NLI).
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.base import Findings
from headsmith_generator.verifiers.lexical import Comparison, Inference, compare
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.model_store.manifest import SupportWeights

_OPENING_SENTENCES = 12
_SENTENCE_CHARACTERS = 1000
_LONG_HEADLINE, _LONG_PREMISE = 80, 1100  # In characters, as are the next.
_PREMISE_PER_CHARACTER, _LEAST_PREMISE, _MOST_PREMISE = 10, 500, 1400


class NliModel(Protocol):
    """A model that says whether a premise entails a hypothesis, contradicts it, or does neither."""

    version: str
    languages: tuple[str, ...]  # Empty if it takes any.
    weights: SupportWeights
    spares: int  # How many more headlines than are wanted it has time for.
    # How much of the article it should read for a headline. It always reads the evidence.
    premise_characters: Callable[[str], int]

    async def infer(self, pairs: Sequence[tuple[str, str]], deadline: float) -> list[Inference]:
        """Each pair is a premise and a hypothesis."""


class EntailmentVerifier:
    """The `Verifier` that adds an NLI model's answer to the lexical findings."""

    def __init__(self, model: NliModel) -> None:
        self.model, self.version, self.spares = model, model.version, model.spares

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]:
        if not headlines:
            return []
        language, known = article.language.code, self.model.languages
        if known and language not in known:
            raise HeadsmithError(
                Reason.UNSUPPORTED_LANGUAGE,
                f"the article seems to be in the language '{language}', "
                f"and the verifier reads only {', '.join(known)}",
            )
        compared = await in_thread(lambda: [compare(each, article) for each in headlines])
        pairs = await in_thread(lambda: list(map(self.pair_for, compared)))
        found = zip(compared, await self.model.infer(pairs, deadline), strict=True)
        return [each.findings(self.model.weights, inference) for each, inference in found]

    def pair_for(self, comparison: Comparison) -> tuple[str, str]:
        """The hypothesis is in sentence case, so a house's capitals cannot change the verdict."""
        match = comparison.match
        hypothesis = restyle(match.text, Style(case="sentence"), match.article)
        return _premise(comparison, self.model.premise_characters(match.text)), hypothesis


def premise_for_classifier(headline: str) -> int:
    """More than the evidence helps only with a long headline, which makes several claims."""
    return _LONG_PREMISE if len(headline) > _LONG_HEADLINE else 0


def premise_for_flan(headline: str) -> int:
    """The time goes by the premise's length, so a short headline gets a short one."""
    return min(max(_PREMISE_PER_CHARACTER * len(headline), _LEAST_PREMISE), _MOST_PREMISE)


def _premise(comparison: Comparison, characters: int) -> str:
    """The evidence, and then the opening and the most relevant sentences, as far as they fit."""
    article, chosen = comparison.match.article, list(comparison.evidence or [0])
    lengths = list(map(len, article.sentences))
    room = characters - sum(lengths[at] for at in chosen)
    for at in (0, *comparison.by_relevance, *range(min(len(lengths), _OPENING_SENTENCES))):
        if lengths[at] <= room and at not in chosen:
            chosen.append(at)
            room -= lengths[at]
    return " ".join(article.without_dateline(at)[:_SENTENCE_CHARACTERS] for at in sorted(chosen))
