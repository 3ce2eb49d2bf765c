"""The entailment verifier: asking a model if the article entails a headline.

The task is known as natural language inference (NLI).
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.style.edits import restyle
from headsmith_generator.style.house import Style
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.base import Findings, Grading
from headsmith_generator.verifiers.lexical import Comparison, Inference, compare
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.model_store.manifest import SupportWeights
from headsmith_shared.text.excerpt import Excerpt, ExcerptSpec, excerpt_of

_OPENING_SENTENCES = 12
_SENTENCE_CHARACTERS = 1000
_LONG_HEADLINE, _LONG_PREMISE = 80, 1100  # In characters.


class Claim(NamedTuple):
    """A headline, with the sentences of the article that bear on it."""

    evidence: list[str]
    headline: str


class Scale(Protocol):
    """What turns a model's answer into findings. It is plain data, so a worker can have it."""

    @property
    def grading(self) -> Grading | None:
        """As in `Verifier`."""

    def findings(self, comparison: Comparison, answer: Any) -> Findings: ...


class NliScale(NamedTuple):
    """The `Scale` of a model that answers with an `Inference`."""

    weights: SupportWeights
    grading: None = None

    def findings(self, comparison: Comparison, answer: Inference) -> Findings:
        return comparison.findings(self.weights, answer.features)


class NliModel(Protocol):
    """A model that says whether a premise entails a hypothesis, contradicts it, or does neither."""

    version: str
    languages: tuple[str, ...]  # Empty if it takes any.
    spares: int  # How many more headlines than are wanted it has time for.
    excerpt_spec: ExcerptSpec | None  # What it reads for all the headlines, if anything.
    # How much of the article it should read for one headline. It always reads the evidence.
    premise_characters: Callable[[str], int]

    @property
    def scale(self) -> Scale: ...

    def require_capacity(self, deadline: float) -> float:
        """Raise OVERLOADED if a new request would be late. Returns the seconds to leave for it."""

    async def read_ahead(self, excerpt: Excerpt, idle: threading.Event) -> None:
        """Only for a model with an `excerpt_spec`."""

    async def infer(
        self, excerpt: Excerpt | None, claims: Sequence[Claim], deadline: float
    ) -> Sequence[object]:
        """An answer for each claim, of the kind that its `scale` takes."""


class EntailmentVerifier:
    """The `Verifier` that adds an NLI model's answer to the lexical findings."""

    def __init__(self, model: NliModel) -> None:
        self.model, self.version, self.spares = model, model.version, model.spares
        self.grading = model.scale.grading

    def require_capacity(self, deadline: float) -> float:
        return self.model.require_capacity(deadline)

    async def read_ahead(self, article: ArticleIndex, idle: threading.Event) -> None:
        if self._reads(article) and (excerpt := await in_thread(self.excerpt_for, article)):
            await self.model.read_ahead(excerpt, idle)

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]:
        if not headlines:
            return []
        if not self._reads(article):
            raise HeadsmithError(
                Reason.UNSUPPORTED_LANGUAGE,
                f"the article seems to be in the language '{article.language.code}', "
                f"and the verifier reads only {', '.join(self.model.languages)}",
            )
        compared = await in_thread(lambda: [compare(each, article) for each in headlines])
        claims = await in_thread(lambda: list(map(self.claim_for, compared)))
        excerpt = await in_thread(self.excerpt_for, article)
        found = zip(compared, await self.model.infer(excerpt, claims, deadline), strict=True)
        return [self.model.scale.findings(each, answer) for each, answer in found]

    def _reads(self, article: ArticleIndex) -> bool:
        return not self.model.languages or article.language.code in self.model.languages

    def excerpt_for(self, article: ArticleIndex) -> Excerpt | None:
        spec = self.model.excerpt_spec
        return None if spec is None else excerpt_of(article, spec)

    def claim_for(self, comparison: Comparison) -> Claim:
        return claim_for(comparison, self.model.premise_characters(comparison.match.text))


def claim_for(comparison: Comparison, premise_characters: int = 0) -> Claim:
    """The hypothesis is in sentence case, so a house's capitals cannot change the verdict."""
    match = comparison.match
    hypothesis = restyle(match.text, Style(case="sentence"), match.article)
    return Claim(_premise(comparison, premise_characters), " ".join(hypothesis.split()))


def premise_for_classifier(headline: str) -> int:
    """More than the evidence helps only with a long headline, which makes several claims."""
    return _LONG_PREMISE if len(headline) > _LONG_HEADLINE else 0


def only_the_evidence(_headline: str) -> int:
    return 0


def _premise(comparison: Comparison, characters: int) -> list[str]:
    """The evidence, and then the opening and the most relevant sentences, as far as they fit."""
    article, chosen = comparison.match.article, list(comparison.evidence or [0])
    lengths = list(map(len, article.sentences))
    room = characters - sum(lengths[at] for at in chosen)
    for at in (0, *comparison.by_relevance, *range(min(len(lengths), _OPENING_SENTENCES))):
        if lengths[at] <= room and at not in chosen:
            chosen.append(at)
            room -= lengths[at]
    return [article.without_dateline(at)[:_SENTENCE_CHARACTERS] for at in sorted(chosen)]
