"""Choosing a set from the candidates: the likeliest pick first, then other angles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from rapidfuzz.distance import Indel

from headsmith_generator.checking import Findings
from headsmith_generator.facts.clauses import is_label
from headsmith_shared.decoding.outcome import Hypothesis
from headsmith_shared.text.words import NEAR_COPY, overlap_of, words_of

# In points of ROUGE-L. docs/decoding.md says how `benchmarks/ranking.py` fitted them.
WEIGHTS = {
    "consensus": 22.2,
    "likelihood": 2.4,
    "topical": 14.1,
    "lead": 7.3,
    "short": 2.0,
    "long": -2.0,
}
# These are set by judgement: ROUGE cannot tell what truth is worth.
_SUPPORT, _DEEP_SUPPORT = 5, 30
_LABEL = 5  # The cost of having no verb. Such a headline shares words with any, and says nothing.
_FLUENCY = 10  # On the likelihood of a steered headline, which is what shows a forced word.
_LIKENESS = 20  # The cost of sharing every word with a headline that is already chosen.


@dataclass(eq=False)
class Candidate:
    text: str
    hypothesis: Hypothesis
    findings: Findings
    is_steered: bool = False  # The search pushed words into it.
    consensus: float = 0

    @cached_property
    def words(self) -> list[str]:
        return words_of(self.text)

    @property
    def features(self) -> dict[str, float]:
        match = self.findings.match
        found = [
            (match.language.weight(word.key), at)
            for word, at in zip(match.words, match.places, strict=True)
        ]
        total = sum(weight for weight, _ in found) or 1
        return {
            "consensus": self.consensus,
            "likelihood": self.hypothesis.mean_log_probability,
            # Its words are those that the article keeps coming back to, and opens with.
            "topical": sum(weight * math.log1p(len(at)) for weight, at in found)
            / max(8, len(self.words)),
            "lead": sum(weight for weight, at in found if 0 in at) / total,
            "short": max(0, 9 - len(self.words)) / 5,
            "long": max(0, len(self.words) - 12) / 5,
        }

    @property
    def merit(self) -> float:
        features, findings = self.features, self.findings
        truth = _SUPPORT if findings.entailment is None else _DEEP_SUPPORT
        fitted = sum(weight * features[name] for name, weight in WEIGHTS.items())
        fitted -= _LABEL * is_label(findings.match)
        return (
            fitted + truth * findings.support + _FLUENCY * self.is_steered * features["likelihood"]
        )


def find_consensus(candidates: Sequence[Candidate], written: Sequence[str]) -> None:
    """What most beams say is likelier to be right than what one says (minimum Bayes risk)."""
    others = [words_of(text) for text in written]
    for each in candidates:
        likeness = sum(Indel.normalized_similarity(each.words, other) for other in others)
        each.consensus = (likeness - 1) / max(1, len(others) - 1)  # It is one of them itself.


def choose(
    candidates: Sequence[Candidate], count: int, avoided: Sequence[str] = ()
) -> list[Candidate]:
    merits = {each: each.merit for each in candidates}
    taken, chosen = list(map(words_of, avoided)), list[Candidate]()

    def standing(candidate: Candidate) -> tuple[bool, bool, float]:
        likeness = max((overlap_of(candidate.words, other) for other in taken), default=0)
        is_sound = not candidate.findings.warnings
        # The first must be sound. After it, another angle with a warning beats a mere rewording.
        order = (likeness <= NEAR_COPY, is_sound) if chosen else (is_sound, likeness <= NEAR_COPY)
        return *order, merits[candidate] - _LIKENESS * likeness

    while merits and len(chosen) < count:
        chosen.append(best := max(merits, key=standing))
        taken.append(best.words)
        del merits[best]
    return sorted(chosen, key=lambda each: bool(each.findings.warnings))
