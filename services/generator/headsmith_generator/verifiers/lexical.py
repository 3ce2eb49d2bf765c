"""The lexical verifier: how well the article's words support a headline, and in which sentences."""

import math
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.analysis.clauses import leaps_in
from headsmith_generator.analysis.headline_match import HeadlineMatch
from headsmith_generator.text_threads import in_thread, stop_if_abandoned
from headsmith_generator.verifiers.base import Findings, Grading
from headsmith_generator.verifiers.hedges import (
    dropped_disputes,
    dropped_hedges,
    unsupported,
)
from headsmith_generator.verifiers.warnings import fact_warnings
from headsmith_shared.model_store.manifest import SupportWeights

# From `python -m fitting.support --fit`. They depend on no model, so they are in no manifest.
WEIGHTS = SupportWeights.model_validate_json(Path(__file__).with_suffix(".json").read_bytes())
_WORTH_A_SECOND_SENTENCE = 0.1  # The share of the headline's weight that it must add.
NOT_SAID = "The article does not seem to say this."
_UNSUPPORTED = pb.WARNING_KIND_UNSUPPORTED
_SERIOUS = (
    pb.WARNING_KIND_NUMBER,
    pb.WARNING_KIND_NAME,
    pb.WARNING_KIND_QUOTE,
    pb.WARNING_KIND_UNKNOWN_WORD,
    _UNSUPPORTED,
)


class LexicalVerifier:
    """The `Verifier` that matches words, names, numbers and quotes. It needs no model."""

    version, spares = "", 0
    grading: Grading | None = None

    def require_capacity(self, deadline: float) -> float:
        return 0

    async def read_ahead(self, article: ArticleIndex, idle: threading.Event) -> None:
        """It has no model."""

    async def verify(
        self, article: ArticleIndex, headlines: Sequence[str], deadline: float
    ) -> list[Findings]:
        return await in_thread(lambda: [compare(h, article).findings() for h in headlines])


class Inference(NamedTuple):
    """An NLI model's log-probabilities for how the article relates to a headline."""

    entailment: float
    neutral: float
    contradiction: float

    @property
    def features(self) -> dict[str, float]:
        others = math.log(math.exp(self.neutral) + math.exp(self.contradiction))
        return {"entailment": self.entailment - others, "contradiction": self.contradiction}


@dataclass(frozen=True)
class Comparison:
    """A headline's words compared with an article's, as the features that predict support."""

    match: HeadlineMatch
    warnings: list[pb.Warning]
    features: dict[str, float]
    evidence: list[int]  # The best one or two sentences, by number, in the article's order.
    by_relevance: list[int]  # All sentences that share a word with the headline, the best first.

    @property
    def best_sentence(self) -> str:
        return self.match.article.sentences[(self.by_relevance or [0])[0]]

    def findings(
        self, weights: SupportWeights = WEIGHTS, of_model: dict[str, float] | None = None
    ) -> Findings:
        """`of_model` has the features that a verifier's model adds, if one was asked."""
        features = self.features | {"intercept": 1} | (of_model or {})
        logit = sum(getattr(weights, name) * value for name, value in features.items())
        evidence = [self.match.article.sentences[at] for at in self.evidence]
        support = chance_of(logit)
        warnings = list(self.warnings)
        if support < weights.threshold and all(each.kind != _UNSUPPORTED for each in warnings):
            warnings.append(unsupported(self.match.text, NOT_SAID, self.best_sentence))
        return Findings(self.match, warnings, evidence, support, of_model is not None, self)


def chance_of(log_odds: float) -> float:
    return 1 / (1 + math.exp(-max(-30, log_odds)))


def compare(headline: str, article: ArticleIndex) -> Comparison:
    """The entailment verifier reuses what the lexical one has found."""
    if (found := article.comparisons.get(headline)) is None:
        found = article.comparisons[headline] = _compare(headline, article)
    return found


def _compare(headline: str, article: ArticleIndex) -> Comparison:
    stop_if_abandoned()
    match = HeadlineMatch(headline, article)
    warnings = fact_warnings(match)
    weights = [1.0 if word.is_figure else match.language.weight(word.key) for word in match.words]
    total = sum(weights) or 1
    held = defaultdict[int, set[int]](set)  # The headline's words that each sentence has.
    for at, sentences in enumerate(match.sentences_with):
        if weights[at]:
            for sentence in sentences:
                held[sentence].add(at)

    def weight_of(words: set[int]) -> float:
        return sum(map(weights.__getitem__, words))

    ranked = sorted(held, key=lambda sentence: (-weight_of(held[sentence]), sentence))
    found = weight_of(set().union(*held.values()))
    evidence = ranked[:1]
    if ranked:
        best = held[ranked[0]]
        second = max(
            ranked, key=lambda each: (weight_of(held[each] - best), -abs(each - ranked[0]))
        )
        if weight_of(held[second] - best) >= _WORTH_A_SECOND_SENTENCE * total:
            evidence.append(second)
        warnings += dropped_hedges(match, ranked[0])
        warnings += dropped_disputes(match, ranked[0])

    pairs = list(pairwise(match.keys))
    features = {
        "absent_share": 1 - found / total,
        "absent_words": (total - found) / 10,
        # These two are high for a headline that is stitched from several sentences.
        "beyond_one": (found - (weight_of(held[ranked[0]]) if ranked else 0)) / total,
        "leaps": math.log1p(leaps_in(match)),
        "new_pairs": sum(not article.has_pair(*pair) for pair in pairs) / (len(pairs) or 1),
        "flagged": math.log1p(sum(each.kind in _SERIOUS for each in warnings)),
        "repeats": float(any(each.kind == pb.WARNING_KIND_REPETITION for each in warnings)),
    }
    return Comparison(match, warnings, features, sorted(evidence), ranked)
