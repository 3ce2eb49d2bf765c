"""Suggestions and checked headlines in a terminal."""

from itertools import groupby

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.errors import shorten

_EVIDENCE_CHARACTERS = 300


def suggested_lines(response: pb.GenerateResponse, *, with_evidence: bool = False) -> list[str]:
    lines, has_several = [], len({each.slot for each in response.suggestions}) > 1
    for slot, suggestions in groupby(response.suggestions, lambda each: each.slot):
        lines += [f"  {slot}:"] * has_several
        for number, suggestion in enumerate(suggestions, 1):
            lines.append(f"  {number}. {suggestion.text}")
            lines += _findings(suggestion, with_evidence)
    return lines + [f"  ({response.shortfall})"] * bool(response.shortfall) + _verifier(response)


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


def _findings(found: pb.Suggestion | pb.CheckResponse, with_evidence: bool) -> list[str]:
    lines = list(dict.fromkeys(f"     ! {each.message}" for each in found.warnings))
    if with_evidence:
        lines += [f"     > {shorten(each, _EVIDENCE_CHARACTERS)}" for each in found.evidence]
        lines.append(f"     Support {found.support:.2f}")
    return lines
