"""Fitting the grader's thresholds and order, on articles that its adapter has not seen."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression, Ridge

from benchmarks.quality.labels import STATES_GUILT, is_false, is_usable
from fitting.grader.labels import SOUND, Example, Headline
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.style.house import Style
from headsmith_generator.verifiers.grades import Blend, Grade, GradeScale, terms_of
from headsmith_generator.verifiers.lexical import Comparison, compare
from headsmith_generator.writers.base import Draft
from headsmith_shared.model_store.manifest import RankingWeights

LEGAL_FALSE_ALARMS = 0.07  # The share of true headlines of court stories that may be called risks.
POINTS = {"3": 100, "2": 60, "1 false": -40, "1 false guilt": -40}  # The other marks get none.
_RANKING = (
    *("good", "usable", "deep_support", "consensus", "likelihood", "topical", "lead"),
    *("short", "long", "specific", "quoted", "no_verb"),
)


class Graded(NamedTuple):
    """A labelled headline, with what word matching and the regressions make of it."""

    headline: Headline
    comparison: Comparison
    grade: Grade

    @property
    def is_true(self) -> bool:
        return self.headline.mark == SOUND or is_usable(self.headline.mark)

    @property
    def terms(self) -> dict[str, float]:
        return terms_of(self.grade, self.comparison)

    def candidate(self, scale: GradeScale) -> Candidate:
        draft = Draft(self.headline.text, mean_log_probability=self.headline.likelihood)
        return Candidate(draft, scale.findings(self.comparison, self.grade))


class GradedExample(NamedTuple):
    """An article with its graded headlines."""

    example: Example
    headlines: list[Graded]

    @classmethod
    def of(cls, example: Example, grades: Sequence[Grade]) -> "GradedExample":
        compared = [compare(each.text, example.article) for each in example.headlines]
        return cls(example, list(map(Graded, example.headlines, compared, grades)))

    @property
    def drafts(self) -> list[Graded]:
        return [each for each in self.headlines if each.headline.is_draft]

    def reranker(self, weights: RankingWeights) -> Reranker:
        drafts = [Draft(e.headline.text) for e in self.drafts for _ in range(e.headline.repeats)]
        return Reranker(weights, ResolvedRules(Style()), drafts)


def fit_scale(examples: list[GradedExample], start: GradeScale) -> GradeScale:
    """What is not fitted, such as the support that a headline needs, stays as it is in `start`."""
    graded = [each for example in examples for each in example.headlines]
    known = [each for each in graded if each.headline.mark != "0 broken"]
    true = _blend(known, [not is_false(each.headline.mark) for each in known])
    guilt = _blend(graded, [each.headline.mark == STATES_GUILT for each in graded])
    of_court = [e for each in examples if each.example.is_court for e in each.headlines]
    risks = [guilt.chance(each.terms) for each in of_court if each.is_true]
    scale = GradeScale(
        true=true,
        states_guilt=guilt,
        least_support=start.least_support,
        legal_threshold=round(float(np.quantile(risks, 1 - LEGAL_FALSE_ALARMS)), 3),
        addressed_penalty=start.addressed_penalty,
        grading=start.grading,
    )
    grading = scale.grading.model_copy(update={"ranking": _ranking(examples, scale)})
    return scale.model_copy(update={"grading": grading})


def _blend(graded: list[Graded], targets: list[bool]) -> Blend:
    terms = [each.terms for each in graded]
    fitted = LogisticRegression().fit([list(each.values()) for each in terms], targets)
    weights = dict(zip(terms[0], fitted.coef_[0].round(2).tolist(), strict=True))
    return Blend(intercept=round(float(fitted.intercept_[0]), 2), **weights)


def _ranking(examples: list[GradedExample], scale: GradeScale) -> RankingWeights:
    """The fit is on differences within an article, which are all that a ranking sees."""
    tables = []
    for example in examples:
        reranker, rows = example.reranker(scale.grading.ranking), []
        for each in example.drafts:
            features = reranker.features(each.candidate(scale))
            rows.append([*(features[name] for name in _RANKING), POINTS.get(each.headline.mark, 0)])
        if rows:
            tables.append(np.array(rows) - np.mean(rows, axis=0))
    table = np.vstack(tables)
    found = Ridge(alpha=3, fit_intercept=False).fit(table[:, :-1], table[:, -1]).coef_
    fitted = dict(zip(_RANKING, found.round(1).tolist(), strict=True))
    return scale.grading.ranking.model_copy(update=fitted)
