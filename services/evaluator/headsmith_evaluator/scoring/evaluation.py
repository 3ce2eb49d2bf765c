"""Systems' scores on the same articles, by brand, and the differences between them."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from headsmith_evaluator.scoring.articles import key_of, positions_by_brand
from headsmith_evaluator.scoring.measures import MEASURES, lengths, measure
from headsmith_evaluator.scoring.overlap import corpus_scores
from headsmith_evaluator.scoring.predictions import FIRST_SENTENCE, System, first_sentences
from headsmith_evaluator.stats.bootstrap import means, paired_p_values
from headsmith_evaluator.stats.estimate import Estimate, Floats
from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.text.article import Article

FORMAT_VERSION = 1
_NOT_APPLICABLE = "no article has what this measure needs"


@dataclass(frozen=True)
class Difference:
    """The mean paired difference between two systems on one measure, with its p-value."""

    estimate: Estimate
    p_value: float | None

    def as_json(self) -> dict[str, Any]:
        return asdict(self.estimate) | {"p_value": self.p_value}


def paired(differences: Floats) -> list[Difference]:
    """The mean and the p-value of each column of `differences`, which is [articles, measures]."""
    return list(map(Difference, means(differences, _NOT_APPLICABLE), paired_p_values(differences)))


def answered_by_all(
    systems: list[System], articles: list[Article]
) -> tuple[list[Article], list[dict[str, str]]]:
    """The articles on which the systems can be compared, and why the others are left out."""
    failures = {key: cause for system in systems for key, cause in system.failures.items()}
    kept = [each for each in articles if key_of(each) not in failures]
    left_out = [
        {"id": each.id, "title": each.title, "cause": failures[key_of(each)]}
        for each in articles
        if key_of(each) in failures
    ]
    if not kept:
        first = left_out[0]
        raise invalid_setting(
            f'no article could be scored. "{shorten(first["title"], 60)}": {first["cause"]}'
        )
    return kept, left_out


class SystemScores:
    """One system's scores for each article, and their means overall and by brand."""

    def __init__(
        self, system: System, articles: list[Article], brands: dict[str, list[int]]
    ) -> None:
        self.system = system
        self.values = measure(system, articles)
        self.overall = _means(self.values)
        self.brands = {brand: _means(self.values[rows]) for brand, rows in brands.items()}
        firsts = list(map(system.first_suggestion, articles))
        self.pooled = corpus_scores(firsts, [each.title for each in articles])
        seconds = self.column("seconds")
        timed = seconds[~np.isnan(seconds)]
        self.latency = {
            f"seconds_p{p}": float(np.percentile(timed, p)) if len(timed) else None
            for p in (50, 95)
        }

    def column(self, name: str) -> Floats:
        return self.values[:, MEASURES.index(name)]

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.system.name,
            **_flat(self.overall),
            **self.pooled,
            **self.latency,
            "notes": self.system.notes,
            "system": self.system.about,
            "brands": {brand: _flat(each) for brand, each in self.brands.items()},
        }


class Comparison:
    """The first system's scores minus the second's, overall and by brand."""

    def __init__(
        self, first: SystemScores, second: SystemScores, brands: dict[str, list[int]]
    ) -> None:
        self.first, self.second = first, second
        gaps = first.values - second.values
        self.overall = dict(zip(MEASURES, paired(gaps), strict=True))
        self.brands = {
            brand: dict(zip(MEASURES, paired(gaps[rows]), strict=True))
            for brand, rows in brands.items()
        }

    def as_json(self) -> dict[str, Any]:
        def listed(differences: dict[str, Difference]) -> dict[str, Any]:
            return {name: each.as_json() for name, each in differences.items()}

        return {
            "first": self.first.system.name,
            "second": self.second.system.name,
            "differences": listed(self.overall),
            "brands": {brand: listed(each) for brand, each in self.brands.items()},
        }


class Evaluation:
    """Scores and compares a system, an optional second one and the first-sentence baseline."""

    def __init__(self, system: System, versus: System | None, articles: list[Article]) -> None:
        systems = [system, *filter(None, [versus])]
        self.articles, self.left_out = answered_by_all(systems, articles)
        self.brands = positions_by_brand(each.brand for each in self.articles)
        if all(each.name != FIRST_SENTENCE for each in systems):
            systems.append(first_sentences(self.articles))
        self.scored = [SystemScores(each, self.articles, self.brands) for each in systems]
        self.versus = self.scored[1] if versus else None
        self.baseline = next(each for each in self.scored if each.system.name == FIRST_SENTENCE)
        self.comparisons = [
            Comparison(self.scored[0], each, self.brands) for each in self.scored[1:]
        ]
        published = np.mean([lengths(each.title) for each in self.articles], axis=0)
        self.published = {"words": float(published[0]), "characters": float(published[1])}

    def as_json(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "articles": len(self.articles),
            "articles_by_brand": {brand: len(rows) for brand, rows in self.brands.items()},
            **self.scored[0].as_json(),
            "baseline": self.baseline.as_json(),
            "versus": self.versus and self.versus.as_json(),
            "comparisons": [each.as_json() for each in self.comparisons],
            "published": self.published,
            "left_out": self.left_out,
        }


def _means(values: Floats) -> dict[str, Estimate]:
    return dict(zip(MEASURES, means(values, _NOT_APPLICABLE), strict=True))


def _flat(estimates: dict[str, Estimate]) -> dict[str, Any]:
    return {
        **{name: each.value for name, each in estimates.items()},
        "intervals": {
            name: None if each.low is None else [each.low, each.high]
            for name, each in estimates.items()
        },
    }
