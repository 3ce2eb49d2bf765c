"""The respond stage: from the pipeline's plain data to the messages of the API."""

import uuid
from collections.abc import Iterable

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.angles import angle_of
from headsmith_generator.verifiers.base import Findings
from headsmith_generator.writers.base import Draft, Writer, Written

_EVIDENCE_CHARACTERS = 600
_WARNING_ORDER = (
    pb.WARNING_KIND_LEGAL,
    pb.WARNING_KIND_NUMBER,
    pb.WARNING_KIND_NAME,
    pb.WARNING_KIND_QUOTE,
    pb.WARNING_KIND_UNKNOWN_WORD,
    pb.WARNING_KIND_UNSUPPORTED,
    pb.WARNING_KIND_REPETITION,
    pb.WARNING_KIND_BANNED,
    pb.WARNING_KIND_MISSING,
    pb.WARNING_KIND_LENGTH,
    pb.WARNING_KIND_STYLE,
)


def generate_response(
    request: pb.GenerateRequest,
    writer: Writer,
    written: Written,
    suggestions: Iterable[pb.Suggestion],
) -> pb.GenerateResponse:
    return pb.GenerateResponse(
        generation_id=str(uuid.uuid4()),
        model_version=writer.version,
        article_id=request.article.id,
        truncated=written.truncated,
        prompt_ids=written.prompt_ids,
        suggestions=suggestions,
    )


def suggestion(draft: Draft, findings: Findings | None = None, slot: str = "") -> pb.Suggestion:
    message = pb.Suggestion(
        id=str(uuid.uuid4()),
        text=draft.text,
        score=draft.score,
        token_ids=draft.token_ids,
        slot=slot,
        writer=draft.writer,
    )
    _add_scores(message, draft)
    if findings:
        _add_findings(message, findings, [])
        message.angle = angle_of(findings.match)
    return message


def check_response(
    request: pb.CheckRequest, findings: Findings, style: list[pb.Warning], scored: Written | str
) -> pb.CheckResponse:
    """`style` has the warnings about rules and style, and `scored` is from `Writer.score`."""
    response = pb.CheckResponse(article_id=request.article.id, headline=request.headline)
    if isinstance(scored, str):
        response.unscored = scored
    else:
        response.truncated = scored.truncated
        _add_scores(response, scored.drafts[0])
    _add_findings(response, findings, style)
    return response


def most_specific_first(warnings: Iterable[pb.Warning]) -> list[pb.Warning]:
    """A wrong number says what to mend, where the verifier's doubt says only to read again."""
    return sorted(warnings, key=lambda w: (_WARNING_ORDER.index(w.kind), w.start, w.end))


def _add_scores(message: pb.Suggestion | pb.CheckResponse, draft: Draft) -> None:
    message.log_probability = draft.log_probability
    message.mean_log_probability = draft.mean_log_probability
    message.entropy = draft.entropy


def _add_findings(
    message: pb.Suggestion | pb.CheckResponse, findings: Findings, others: list[pb.Warning]
) -> None:
    message.support = findings.support
    message.warnings.extend(most_specific_first(findings.warnings + others))
    for sentence in findings.evidence:
        is_long = len(sentence) > _EVIDENCE_CHARACTERS
        message.evidence.append(sentence[: _EVIDENCE_CHARACTERS - 1] + "…" if is_long else sentence)
