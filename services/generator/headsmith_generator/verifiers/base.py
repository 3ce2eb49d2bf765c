"""The Verifier seam: an article and headlines in, findings for each headline out."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from pydantic import BaseModel, ConfigDict, Field

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_shared.model_store.manifest import RankingWeights

ABOUT_FACTS = (pb.WARNING_KIND_NUMBER, pb.WARNING_KIND_NAME, pb.WARNING_KIND_QUOTE)


@dataclass(frozen=True)
class Findings:
    """What a verifier found when it held one headline against the article."""

    match: HeadlineMatch
    warnings: list[pb.Warning]
    evidence: list[str]  # The sentences to read, in the article's order.
    support: float  # From 0 to 1.
    is_deep: bool = False  # Whether a model took part, so that ranking can trust `support` more.
    source: object = None  # The comparison that it came from, held so that it can be reused.
    # The grader's chances that it states guilt, is usable, and could be published as it stands.
    guilt: float = 0
    usable: float = 0
    good: float = 0


class Grading(BaseModel):
    """How a request's headlines are chosen by the grader's findings."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    offered_support: float  # A headline with less is withheld, even if it needs no warning.
    offered_guilt: float  # So is one with a higher chance of stating guilt.
    offered_sentence_support: float  # A sentence makes more claims, so it must have more.
    sure_support: float  # If one of a set has less, the writers search again for a better one.
    ranking: RankingWeights
    # It changes with the grader's files, and so is not stored in them.
    version: str = Field(default="grader", exclude=True)

    def may_offer(self, findings: Findings, *, is_sentence: bool = False) -> bool:
        least = self.offered_sentence_support if is_sentence else self.offered_support
        return findings.support >= least and findings.guilt <= self.offered_guilt


class Verifier(Protocol):
    """Checks headlines against their article. It belongs to the server, not to a model version."""

    version: str  # The model that it asks, as name@revision. Empty if it asks none.
    spares: int  # How many more headlines than are wanted it has time for.
    # Only the grader has this. It sets the order, makes the legal check, and is trusted so far
    # that nothing which it doubts is offered.
    grading: Grading | None

    def require_capacity(self, deadline: float) -> float:
        """Raise OVERLOADED if a new request would be late. Returns the seconds to leave for it."""

    async def read_ahead(self, article: ArticleIndex, idle: threading.Event) -> None:
        """Do now what makes `verify` quicker later, working only while `idle` is set."""

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]: ...
