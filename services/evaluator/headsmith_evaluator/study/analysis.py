"""The statistics of Koppatz and others (2022), for real and generated headlines separately."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from headsmith_evaluator.scoring.articles import positions_by_brand
from headsmith_evaluator.scoring.overlap import bleu2
from headsmith_evaluator.stats.agreement import correlation, fleiss_kappa
from headsmith_evaluator.stats.bootstrap import means
from headsmith_evaluator.stats.estimate import Estimate, Floats
from headsmith_evaluator.stats.rates import clustered_rate
from headsmith_evaluator.study.files import (
    CRITERIA,
    Origin,
    Rating,
    Ratings,
    Source,
    StudyArticle,
    StudyKey,
)
from headsmith_shared.errors import invalid_setting

FORMAT_VERSION = 1
PREDICTORS = {
    "score": "Score",
    "log_probability": "Log-probability",
    "mean_log_probability": "Mean log-probability",
    "entropy": "Entropy",
    "bleu2": "BLEU-2",
}
ByCriterion = dict[str, Estimate]
_NO_VOTE = "no such headline has a majority of all the raters"


@dataclass(frozen=True)
class RatedHeadline:
    """One real or generated headline in the study, with each rater's marks."""

    number: int  # The number of its article.
    article: StudyArticle
    row: str
    origin: Origin
    ratings: list[Rating]

    def predictor(self, name: str) -> float | None:
        if name != "bleu2":
            value: float | None = getattr(self.origin, name)
            return value
        return None if self.origin.source == "real" else bleu2(self.origin.text, self.article.title)


@dataclass(frozen=True)
class Findings:
    """The study's statistics for the headlines of one source, real or generated."""

    headlines: int
    rated_by_all: int
    ties: int
    raters: dict[str, ByCriterion]
    kappa: ByCriterion
    majority: ByCriterion
    given_previous: ByCriterion
    any_in_set: ByCriterion
    brands: dict[str, ByCriterion]
    correlations: dict[str, ByCriterion]


class Analysis:
    """Joins a study's ratings to its key, and computes the findings for each source."""

    def __init__(self, key: StudyKey, ratings: Ratings) -> None:
        self.key = key
        self.raters = [
            rater
            for rater, rated in ratings.raters.items()
            if any(mark is not None for each in rated.values() for mark in each.marks)
        ]
        if not self.raters:
            raise invalid_setting("the study has no ratings yet: run study import first")
        self.awaited = [rater for rater in key.raters if rater not in self.raters]
        self.items = [
            RatedHeadline(
                number,
                article,
                row.id,
                origin,
                [ratings.raters[each].get(row.id, Rating()) for each in self.raters],
            )
            for number, article in enumerate(key.articles, 1)
            for row in article.rows
            for origin in row.origins
        ]
        sources: list[Source] = ["real", "generated"]
        if key.versus:
            sources.append("versus")
        self.difference = _paired_difference(self.items, len(key.articles)) if key.versus else {}
        self.findings = {
            source: _findings(
                [each for each in self.items if each.origin.source == source], self.raters
            )
            for source in sources
        }

    def as_json(self) -> dict[str, Any]:
        compared: dict[str, Any] = {}
        if self.key.versus:
            compared["versus_system"] = self.key.versus
            compared["difference"] = {
                part: {name: asdict(each) for name, each in its.items()}
                for part, its in self.difference.items()
            }
        return {
            **compared,
            "format_version": FORMAT_VERSION,
            "system": self.key.system,
            "articles": len(self.key.articles),
            "raters": self.raters,
            "awaited": self.awaited,
            **{source: asdict(each) for source, each in self.findings.items()},
        }


def _paired_difference(items: list[RatedHeadline], articles: int) -> dict[str, ByCriterion]:
    """The second system's share of yes marks less the first's, on the same articles and raters."""
    difference = {}
    for part in ("first", "all"):
        # [yeses and marks, systems, articles, raters, criteria]
        sums = np.zeros((2, 2, articles, len(items[0].ratings), len(CRITERIA)))
        for item in items:
            if item.origin.source != "real" and (part == "all" or item.origin.is_first):
                marks = np.array([each.marks for each in item.ratings], float)
                system = int(item.origin.source == "versus")
                sums[:, system, item.number - 1] += [np.nan_to_num(marks), ~np.isnan(marks)]
        with np.errstate(invalid="ignore"):
            old, new = sums[0] / sums[1]
            by_article = np.nansum(new - old, axis=1) / np.isfinite(new - old).sum(1)
        found = means(by_article, "no rater has marked both systems' headlines for an article")
        difference[part] = dict(zip(CRITERIA, found, strict=True))
    return difference


def _findings(items: list[RatedHeadline], raters: list[str]) -> Findings:
    listed = [[rating.marks for rating in item.ratings] for item in items]
    marks = np.array(listed, float).reshape(len(items), len(raters), len(CRITERIA))
    articles = np.array([item.number for item in items], float)
    yes = marks.sum(1)  # NaN where any rater skipped that criterion.
    complete, ties = ~np.isnan(yes), 2 * yes == len(raters)
    votes = np.where(complete & ~ties, 2 * yes > len(raters), np.nan)
    previous = np.column_stack([np.ones(len(items)), votes[:, :-1]])

    def rates(answers: Floats, of: Floats = articles, undefined: str = _NO_VOTE) -> ByCriterion:
        return {
            name: clustered_rate(answers[:, at], of, undefined) for at, name in enumerate(CRITERIA)
        }

    def kappa(at: int) -> Estimate:
        counts = np.column_stack([yes[:, at], len(raters) - yes[:, at]])
        return fleiss_kappa(counts[complete[:, at]], articles[complete[:, at]])

    def correlations(predictor: str) -> ByCriterion:
        values = np.array([item.predictor(predictor) for item in items], float)
        return {
            name: correlation(values, votes[:, at], articles) for at, name in enumerate(CRITERIA)
        }

    numbers = np.unique(articles)
    # A set with an undecided headline is left out even if another has a yes. Leaving out only the
    # sets without a yes would bias the rate upwards.
    best = np.array([votes[articles == each].max(0) for each in numbers]).reshape(-1, len(CRITERIA))
    brands = positions_by_brand(item.article.brand for item in items)
    return Findings(
        headlines=len(items),
        rated_by_all=int(complete.all(1).sum()),
        ties=int(ties.sum()),
        raters={
            name: rates(marks[:, at], undefined="the rater marked none")
            for at, name in enumerate(raters)
        },
        kappa={name: kappa(at) for at, name in enumerate(CRITERIA)},
        majority=rates(votes),
        given_previous=rates(
            np.where(previous == 1, votes, np.nan),
            undefined="no headline met the previous criterion",
        ),
        any_in_set=rates(best, numbers, "no article has a majority on each of its headlines"),
        brands={brand: rates(votes[rows], articles[rows]) for brand, rows in brands.items()},
        correlations={predictor: correlations(predictor) for predictor in PREDICTORS},
    )
