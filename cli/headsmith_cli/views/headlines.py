"""Suggestions and checked headlines in a terminal."""

from collections.abc import Iterable
from itertools import groupby

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.terminal import hanging
from headsmith_shared.errors import shorten

_EVIDENCE_CHARACTERS = 300


def suggested_lines(
    response: pb.GenerateResponse, *, headline: str = "", with_evidence: bool = False
) -> list[str]:
    """`headline` is the editor's own, if the request had one."""
    lines = []
    if response.headline_warnings:
        lines += hanging("  Yours: ", headline)
        lines += _warnings(response.headline_warnings)
    has_several = len({each.slot for each in response.suggestions}) > 1
    for slot, suggestions in groupby(response.suggestions, lambda each: each.slot):
        if has_several:
            lines.append(f"  {slot}:")
        for number, suggestion in enumerate(suggestions, 1):
            angle = f"  [{suggestion.angle}]" if suggestion.angle else ""
            lines += hanging(f"  {number}. ", suggestion.text + angle)
            lines += _findings(suggestion, with_evidence)
    if response.shortfall:
        lines.append(f"  ({response.shortfall})")
    return lines + _verifier(response)


def checked_lines(response: pb.CheckResponse) -> list[str]:
    lines = [f"  {response.headline}", *_findings(response, with_evidence=True)]
    if response.HasField("log_probability"):
        lines.append(
            f"     Log-probability {response.log_probability:.1f}, "
            f"or {response.mean_log_probability:.2f} a token"
        )
    if not response.warnings:
        lines.append("     Nothing flagged, which does not make it true.")
    return lines + _verifier(response)


def _verifier(response: pb.GenerateResponse | pb.CheckResponse) -> list[str]:
    lines = []
    if response.unverified:
        lines.append(f"  Only words, names, numbers and quotes were checked: {response.unverified}")
    elif response.verifier_version:
        lines.append(f"  Verified by {response.verifier_version}")
    if not response.legal_checked:
        lines.append("  No legal check ran.")
    return lines


def _warnings(warnings: Iterable[pb.Warning]) -> list[str]:
    lines = []
    for message in dict.fromkeys(map(_message_of, warnings)):
        lines += hanging("     ! ", message)
    return lines


def _findings(found: pb.Suggestion | pb.CheckResponse, with_evidence: bool) -> list[str]:
    lines = _warnings(found.warnings)
    if with_evidence:
        for sentence in found.evidence:
            lines += hanging("     > ", shorten(sentence, _EVIDENCE_CHARACTERS))
        lines.append(f"     Support {found.support:.2f}")
    return lines


def _message_of(warning: pb.Warning) -> str:
    is_legal = warning.kind == pb.WARNING_KIND_LEGAL
    return f"Legal risk: {warning.message}" if is_legal else warning.message
