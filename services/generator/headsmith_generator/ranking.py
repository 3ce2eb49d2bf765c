"""The rank stage: reranking the candidates into a set, the likeliest pick first."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.clauses import lacks_verb
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.angles import angle_of
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.verifiers.base import ABOUT_FACTS, Findings
from headsmith_generator.writers.base import Draft
from headsmith_shared.model_store.manifest import RankingWeights
from headsmith_shared.text.word_spans import words_in
from headsmith_shared.text.words import NEAR_COPY, fold, overlap_of, words_of

# For having all of the editor's words. It outweighs the liking of the others for the usual lead.
_ASKED_POINTS = 80
_FULLEST_POINTS = 30  # For the longest steered text. A much shorter one has often lost the news.
_USUAL_WORDS = 10  # A steered text has the length that was asked for, so it counts as this long.
_QUOTES = tuple("'\"‘“«„")


@dataclass(frozen=True, eq=False)
class Candidate:
    """A headline that has passed the filter and been verified."""

    draft: Draft
    findings: Findings

    @property
    def invents_a_name(self) -> bool:
        return any(each.kind == pb.WARNING_KIND_NAME for each in self.findings.warnings)

    def repeats_a_fact_of(self, warnings: Sequence[pb.Warning]) -> bool:
        """Whether it has a number, a name or a quote that is flagged in another headline."""
        flagged = {(each.kind, fold(each.text)) for each in warnings if each.kind in ABOUT_FACTS}
        return any((each.kind, fold(each.text)) in flagged for each in self.findings.warnings)


class Reranker:
    """Scores one request's candidates with a linear model, and picks a varied set greedily."""

    def __init__(
        self, weights: RankingWeights, rules: ResolvedRules, drafts: Sequence[Draft]
    ) -> None:
        """`drafts` are all that passed the filter, repeats included."""
        self._weights, self._rules = weights, rules
        self._drafts = [words_of(each.text) for each in drafts]
        self._longest = max((len(each.text) for each in drafts), default=1)
        self._asked = {e.key for e in words_in(f"{rules.own_headline} {rules.instructions}")}

    def rerank(self, candidates: Sequence[Candidate], count: int) -> list[Candidate]:
        """The best `count`, each unlike those before it. Those with warnings come last."""
        scores = {each: self.score(each) for each in candidates}
        angles = {each: angle_of(each.findings.match) for each in candidates}
        taken, chosen = list(map(words_of, self._rules.avoided)), list[Candidate]()

        def priority(candidate: Candidate) -> tuple[bool, bool, bool, float]:
            words = words_of(candidate.draft.text)
            overlap = max((overlap_of(words, other) for other in taken), default=0)
            is_sound, is_new = not candidate.findings.warnings, overlap <= NEAR_COPY
            # The first should have no warning. After it, a new angle with one beats a rewording,
            # unless it has a name that the article lacks.
            order = (is_new, is_sound) if chosen else (is_sound, is_new)
            points = scores[candidate] + self._weights.overlap * overlap
            if chosen and all(angles[candidate] != angles[each] for each in chosen):
                points += self._weights.new_angle
            return not candidate.invents_a_name, *order, points

        while scores and len(chosen) < count:
            chosen.append(best := max(scores, key=priority))
            taken.append(words_of(best.draft.text))
            del scores[best]
        return sorted(chosen, key=lambda each: bool(each.findings.warnings))

    def score(self, candidate: Candidate) -> float:
        features = self.features(candidate)
        points = sum(getattr(self._weights, name) * value for name, value in features.items())
        if self._rules.is_steered:
            points += _FULLEST_POINTS * features["characters"] / self._longest
        return float(points + _ASKED_POINTS * self._share_of_asked(candidate.findings.match))

    def _share_of_asked(self, match: HeadlineMatch) -> float:
        """How much it has of the story's words that the editor's headline and instructions have."""
        article, language = match.article, match.language
        asked = {key: language.weight(key) for key in self._asked if article.sentences_having(key)}
        kept = (w for key, w in asked.items() if any(article.same(key, e) for e in match.keys))
        return sum(kept) / (sum(asked.values()) or 1)

    def features(self, candidate: Candidate) -> dict[str, float]:
        """By the names of their weights, which `RankingWeights` explains."""
        draft, findings, match = candidate.draft, candidate.findings, candidate.findings.match
        words = words_of(draft.text)
        length = _USUAL_WORDS if self._rules.is_steered else len(words)
        agreement = sum(Indel.normalized_similarity(words, other) for other in self._drafts)
        weights = [match.language.weight(word.key) for word in match.words]
        found = list(zip(weights, match.sentences_with, strict=True))
        return {
            # The sum includes its similarity of 1 to itself.
            "consensus": (agreement - 1) / max(1, len(self._drafts) - 1),
            "likelihood": draft.mean_log_probability,
            "topical": sum(w * math.log1p(len(at)) for w, at in found) / max(8, len(words)),
            "lead": sum(w for w, at in found if 0 in at) / (sum(weights) or 1),
            "short": max(0, 9 - length) / 5,
            "long": max(0, length - 12) / 5,
            "specific": math.log1p(sum(weights)),
            "quoted": draft.text.startswith(_QUOTES),
            "no_verb": lacks_verb(match),
            "salience": draft.salience,
            "log_probability": draft.log_probability,
            "characters": len(draft.text),
            "deep_support" if findings.is_deep else "support": findings.support,
            "usable": findings.usable,
            "good": findings.good,
            "fluency": draft.mean_log_probability if self._rules.required else 0,
        }
