"""The verify stage: which of a request's headlines a verifier is asked about, and which stay."""

import asyncio

from headsmith.v1.generator_pb2 import WARNING_KIND_NAME
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.verifiers.base import Verifier
from headsmith_generator.verifiers.hedges import wrong_subjects
from headsmith_generator.writers.base import Draft, WritingTask

_SPARES = 2  # So many more than are wanted are verified, so that the set has some to choose from.
_LIKELY_FALSE = 0.4  # With less support than this, a headline is worse than a gap in the set.


async def verify_all(verifier: Verifier, task: WritingTask, drafts: list[Draft]) -> list[Candidate]:
    findings = await verifier.verify(task.article, [each.text for each in drafts], task.deadline)
    for each in findings if task.rules.required else ():
        each.warnings.extend(wrong_subjects(each.match, task.rules.required))
    return list(map(Candidate, drafts, findings))


def invents_a_name(candidate: Candidate) -> bool:
    return any(each.kind == WARNING_KIND_NAME for each in candidate.findings.warnings)


async def verify_best(
    verifier: Verifier, task: WritingTask, reranker: Reranker, candidates: list[Candidate]
) -> list[Candidate]:
    """Verify the best candidates, and then others in place of any that got a warning."""
    most = 2 * task.count + _SPARES
    queue = [each.draft for each in await asyncio.to_thread(reranker.rerank, candidates, most)]
    verified, wanted = list[Candidate](), task.count + _SPARES
    while wanted > 0 and (batch := queue[len(verified) :][:wanted]):
        verified += await verify_all(verifier, task, batch)
        wanted = task.count - sum(not each.findings.warnings for each in verified)
    # If all are likely false, the editor gets the least bad one, with its warning.
    kept = [each for each in verified if each.findings.support >= _LIKELY_FALSE]
    return kept or sorted(verified, key=lambda each: each.findings.support)[-1:]
