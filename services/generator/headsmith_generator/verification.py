"""The verify stage: which of a request's headlines a verifier is asked about, and which stay."""

import asyncio

from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.hedges import wrong_subjects
from headsmith_generator.writers.base import Draft, WritingTask

_LIKELY_FALSE = 0.5  # With less support, a headline is more likely false than true.


async def verify_all(verifier: Verifier, task: WritingTask, drafts: list[Draft]) -> list[Candidate]:
    findings = await verifier.verify(task.article, [each.text for each in drafts], task.deadline)
    for each in findings if task.rules.required else ():
        each.warnings.extend(wrong_subjects(each.match, task.rules.required))
    return list(map(Candidate, drafts, findings))


async def verify_best(
    verifier: Verifier, task: WritingTask, reranker: Reranker, candidates: list[Candidate]
) -> list[Candidate]:
    """Verify as many of the best candidates as the verifier has time for, in one batch."""
    best = await asyncio.to_thread(reranker.rerank, candidates, task.count + verifier.spares)
    verified = await verify_all(verifier, task, [each.draft for each in best])
    # If all are likely false, the editor gets the least bad one, with its warning.
    kept = [each for each in verified if each.findings.support >= _LIKELY_FALSE]
    return kept or sorted(verified, key=lambda each: each.findings.support)[-1:]
