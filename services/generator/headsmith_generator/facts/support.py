"""How well an article's words back a headline, and the sentences that do."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.facts.clauses import leaps_in
from headsmith_generator.facts.matching import Match

# Logistic regressions, from `python -m benchmarks.support --fit`. docs/facts.md says on what.
WEIGHTS = {
    "": 3.35,
    "absent_share": -4.12,
    "beyond_one": -1.55,
    "leaps": -0.86,
    "new_pairs": -3.25,
    "flagged": -0.43,
    "repeats": -0.47,
}
DEEP_WEIGHTS = {
    "": 2.93,
    "entailment": 0.5,
    "absent_share": -3.44,
    "beyond_one": -1.39,
    "leaps": -0.93,
    "new_pairs": -3.39,
    "flagged": -0.5,
    "repeats": -0.31,
}

_WORTH_A_SECOND_SENTENCE = 0.1  # Of the headline's weight.
_PREMISE_CHARACTERS = 1100
_SERIOUS = (
    pb.WARNING_KIND_NUMBER,
    pb.WARNING_KIND_NAME,
    pb.WARNING_KIND_QUOTE,
    pb.WARNING_KIND_UNKNOWN_WORD,
)


@dataclass(frozen=True)
class Backing:
    features: dict[str, float]
    evidence: list[int]  # Sentences, in the article's order.
    by_relevance: list[int]

    def support(self, entailment: float | None = None) -> float:
        """`entailment` is a judge's log-odds that the article entails the headline."""
        weights = WEIGHTS if entailment is None else DEEP_WEIGHTS
        features = self.features | {"": 1, "entailment": entailment or 0}
        logit = sum(weight * features[name] for name, weight in weights.items())
        return 1 / (1 + math.exp(-max(-30, logit)))


def backing_of(match: Match, warnings: list[pb.Warning]) -> Backing:
    weights = [1.0 if word.is_figure else match.language.weight(word.key) for word in match.words]
    total = sum(weights) or 1
    held = defaultdict[int, set[int]](set)  # The headline's words that each sentence has.
    for at, places in enumerate(match.places):
        for sentence in places if weights[at] else ():
            held[sentence].add(at)

    def weight_of(words: set[int]) -> float:
        return sum(weights[at] for at in words)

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

    pairs = [(one.key, other.key) for one, other in pairwise(match.words)]
    features = {
        "absent_share": 1 - found / total,
        # These two are high for a headline that is stitched from several sentences.
        "beyond_one": (found - (weight_of(held[ranked[0]]) if ranked else 0)) / total,
        "leaps": math.log1p(leaps_in(match)),
        "new_pairs": sum(" ".join(pair) not in match.source.pairs for pair in pairs)
        / (len(pairs) or 1),
        "flagged": math.log1p(sum(each.kind in _SERIOUS for each in warnings)),
        "repeats": float(any(each.kind == pb.WARNING_KIND_REPETITION for each in warnings)),
    }
    return Backing(
        features, sorted(evidence), evidence + [at for at in ranked if at not in evidence]
    )


def premise(match: Match, backing: Backing) -> str:
    """What a judge reads: the evidence, the opening, and as much else of relevance as fits."""
    sentences = match.source.sentences
    wanted = [*backing.evidence, 0, *backing.by_relevance, *range(min(len(sentences), 12))]
    chosen, room = list[int](), _PREMISE_CHARACTERS
    for at in dict.fromkeys(wanted):
        if len(sentences[at]) <= room or not chosen:
            chosen.append(at)
            room -= len(sentences[at])
    return " ".join(sentences[at][:_PREMISE_CHARACTERS] for at in sorted(chosen))
