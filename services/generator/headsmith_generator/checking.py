"""All that can be said of a headline without a model."""

from dataclasses import dataclass

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.facts.matching import Match
from headsmith_generator.facts.source import Source
from headsmith_generator.facts.support import Backing, backing_of
from headsmith_generator.facts.warnings import fact_warnings, warning
from headsmith_generator.rules.brief import brief_for
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.style.restyling import edits_for

_EVIDENCE_CHARACTERS = 600


@dataclass
class Findings:
    match: Match
    warnings: list[pb.Warning]
    backing: Backing
    entailment: float | None = None  # A judge's log-odds, if one was asked.

    @classmethod
    def of(cls, headline: str, source: Source) -> "Findings":
        match = Match(headline, source)
        warnings = fact_warnings(match)
        return cls(match, warnings, backing_of(match, warnings))

    @property
    def support(self) -> float:
        return self.backing.support(self.entailment)

    def write_into(self, message: pb.Suggestion | pb.CheckResponse) -> None:
        message.support = self.support
        message.warnings.extend(sorted(self.warnings, key=lambda each: (each.start, each.end)))
        for sentence in (self.match.source.sentences[at] for at in self.backing.evidence):
            is_long = len(sentence) > _EVIDENCE_CHARACTERS
            message.evidence.append(
                sentence[: _EVIDENCE_CHARACTERS - 1] + "…" if is_long else sentence
            )


def examine(
    request: pb.CheckRequest, text: str, house: HouseStyle, languages: tuple[str, ...] = ("en",)
) -> Findings:
    """A given headline, against the article's cleaned text and the rules."""
    brief = brief_for(house, request.article.brand, request.slot, request.rules)
    headline, source = request.headline, Source(text, languages)
    findings = Findings.of(headline, source)
    findings.warnings += brief.breaches(headline)
    for start, end, _, reason in edits_for(headline, brief.style, source):
        findings.warnings.append(warning(pb.WARNING_KIND_STYLE, headline, start, end, reason))
    return findings
