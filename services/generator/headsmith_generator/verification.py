"""The verify stage: which of a request's headlines a verifier is asked about, and which stay."""

from collections.abc import Sequence
from dataclasses import dataclass

from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.filters import Filtered
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.text_threads import in_thread
from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.hedges import wrong_subjects
from headsmith_generator.writers.base import Draft, WritingTask, Written

_LIKELY_FALSE = 0.5  # With less support, a headline is more likely false than true.


@dataclass(frozen=True)
class SlotDrafts:
    """What was written for one slot and passed the filter, with its lexical findings."""

    task: WritingTask
    written: Written
    filtered: Filtered
    candidates: list[Candidate]
    reranker: Reranker
    refusal: str  # Why a second search was not possible, if one was needed.

    def best(self, count: int, among: list[Candidate] | None = None) -> list[Candidate]:
        return self.reranker.rerank(among or self.candidates, count)


async def verify_all(
    verifier: Verifier, article: ArticleIndex, task: WritingTask, drafts: list[Draft]
) -> list[Candidate]:
    findings = await verifier.verify(article, [each.text for each in drafts], task.deadline)
    for each in findings if task.rules.required else ():
        each.warnings.extend(wrong_subjects(each.match, task.rules.required))
    return list(map(Candidate, drafts, findings))


async def verify_best(
    verifier: Verifier, article: ArticleIndex, slots: Sequence[SlotDrafts]
) -> list[list[Candidate]]:
    """Verify as many of each slot's best candidates as the verifier has time for, in one batch.

    Findings do not depend on the slot, so a headline that several slots have is verified once.
    """
    task = slots[0].task
    bests = await in_thread(lambda: [e.best(task.count + verifier.spares) for e in slots])
    drafts = {each.draft.text: each.draft for best in bests for each in best}
    verified = await verify_all(verifier, article, task, list(drafts.values()))
    findings = {each.draft.text: each.findings for each in verified}
    return [
        _likely_true([Candidate(each.draft, findings[each.draft.text]) for each in best])
        for best in bests
    ]


def _likely_true(verified: list[Candidate]) -> list[Candidate]:
    """If all are likely false, the editor gets the least bad one, with its warning."""
    kept = [each for each in verified if each.findings.support >= _LIKELY_FALSE]
    return kept or sorted(verified, key=lambda each: each.findings.support)[-1:]
