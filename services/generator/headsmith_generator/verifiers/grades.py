"""From the grader's log-odds to a headline's support and warnings. It imports no torch."""

import math
from dataclasses import replace
from typing import NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.verifiers.allegations import (
    alleging_sentence,
    is_attributed,
    opens_on_an_allegation,
    rests_on_an_allegation,
)
from headsmith_generator.verifiers.base import ABOUT_FACTS, Findings, Grading
from headsmith_generator.verifiers.hedges import unsupported
from headsmith_generator.verifiers.lexical import NOT_SAID, Comparison, chance_of

_STRICT = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
_STATES_GUILT = "It states as fact what the article has only as an allegation."
_DROPS_FRAME = "It may tell a fiction or an exercise as real, or name a winner too early."


class Grade(NamedTuple):
    """The grader's log-odds for one headline."""

    true: float
    states_guilt: float
    usable: float  # It is true, whole, and about the main story.
    good: float  # It could be published as it stands.
    # These two are about the article, and so the same for all its headlines.
    proven: float  # It reports a conviction, a plea or an admission.
    addressed: float  # A sentence in it tells a checker what to answer.
    # The headline tells a fiction as a real event, or a step toward a prize as the prize.
    drops_frame: float = -math.inf

    def within(self, of_article: "Grade") -> "Grade":
        return self._replace(proven=of_article.proven, addressed=of_article.addressed)


def terms_of(grade: Grade, comparison: Comparison) -> dict[str, float]:
    """By the names of their weights in a `Blend`."""
    proven, article = chance_of(grade.proven), comparison.match.article
    flat_and_unproven = 0 if is_attributed(comparison) else 1 - proven
    return {
        "true": grade.true,
        "states_guilt": grade.states_guilt,
        "proven": proven,
        "states_proven_guilt": chance_of(grade.states_guilt) * proven,
        "drops_allegation": flat_and_unproven if rests_on_an_allegation(comparison) else 0,
        "amid_allegations": flat_and_unproven if opens_on_an_allegation(article) else 0,
        "flagged": any(each.kind in ABOUT_FACTS for each in comparison.warnings),
    }


class Blend(BaseModel):
    """A logistic regression on a `Grade`.

    A flat statement of guilt is a libel in one report and the news in the next. No regression on
    the headline's states sees that well, so the article's standing is weighed in afterwards.
    """

    model_config = _STRICT

    intercept: float
    true: float
    states_guilt: float
    proven: float
    states_proven_guilt: float
    # These two are the chance that nothing is proved, for a headline that attributes nothing.
    drops_allegation: float  # Its best sentence reports an allegation.
    amid_allegations: float  # The article's opening does.
    flagged: float  # Whether it has a number, a name or a quote that the article lacks.

    def chance(self, terms: dict[str, float]) -> float:
        weighed = (getattr(self, name) * value for name, value in terms.items())
        return chance_of(self.intercept + sum(weighed))


class GradeScale(BaseModel):
    """The `Scale` of the grader."""

    model_config = _STRICT

    true: Blend
    states_guilt: Blend
    least_support: float = Field(gt=0, lt=1)  # A lower chance of being true is warned of.
    legal_threshold: float = Field(gt=0, lt=1)  # So is a higher chance of stating guilt.
    # A sentence that addresses a checker can move any verdict, so each loses this much in log-odds.
    addressed_penalty: float = Field(ge=0)
    grading: Grading

    def findings(self, comparison: Comparison, answer: Grade) -> Findings:
        """The grader sees a dropped hedge itself, so the rules for those are left out."""
        warnings = [e for e in comparison.warnings if e.kind != pb.WARNING_KIND_UNSUPPORTED]
        headline = comparison.match.text
        if answer.addressed > 0:
            answer = answer._replace(
                true=answer.true - self.addressed_penalty,
                states_guilt=answer.states_guilt + self.addressed_penalty,
            )
        terms = terms_of(answer, comparison)
        true, guilt = self.true.chance(terms), self.states_guilt.chance(terms)
        keeps_frame = 1 - chance_of(answer.drops_frame)
        if guilt > self.legal_threshold:
            sentence = alleging_sentence(comparison)
            warnings.insert(
                0, unsupported(headline, _STATES_GUILT, sentence, pb.WARNING_KIND_LEGAL)
            )
        elif keeps_frame < min(true, self.least_support):
            warnings.append(unsupported(headline, _DROPS_FRAME, comparison.best_sentence))
        elif true < self.least_support:
            warnings.append(unsupported(headline, NOT_SAID, comparison.best_sentence))
        return replace(
            comparison.findings(),
            warnings=warnings,
            support=min(true, keeps_frame, 1 - guilt),
            is_deep=True,
            guilt=guilt,
            usable=chance_of(answer.usable),
            good=chance_of(answer.good),
        )
