"""Fits the ranking's weights, and scores them by five-fold cross-validation."""

import argparse
import json
import math
from itertools import combinations
from pathlib import Path

import numpy as np
from prometheus_client import CollectorRegistry
from sklearn.linear_model import Ridge

from benchmarks.news import sample
from headsmith.v1 import generator_pb2 as pb
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.overlap import METRICS, overlap
from headsmith_generator import jobs, ranking
from headsmith_generator.checking import Findings
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.facts.source import Source
from headsmith_generator.generator import Generator
from headsmith_generator.options import GeneratorOptions
from headsmith_generator.rules.brief import Brief
from headsmith_generator.style.house import Style
from headsmith_generator.tidying import is_unclosed, tidy
from headsmith_shared.decoding.outcome import Hypothesis
from headsmith_shared.text.article import Article
from headsmith_shared.text.words import NEAR_COPY, fold, overlap_of

FOLDS = 5
Pool = dict[ranking.Candidate, float]  # With each one's ROUGE-L, in the order of the groups.


def search_all(articles: list[Article], cache: Path) -> None:
    """A line has the title, the text, and each group's headline with its mean log-probability."""
    done = (
        {json.loads(line)["key"] for line in cache.read_text().splitlines()}
        if cache.exists()
        else set()
    )
    if not (missing := [each for each in articles if key_of(each) not in done]):
        return
    generator = Generator(GeneratorOptions(), EngineMetrics(CollectorRegistry()))
    writer = generator.writer
    with cache.open("a") as file:
        for article in missing:
            request = pb.GenerateRequest(
                article=pb.Article(body=article.text), allow_any_language=True
            )
            writing = jobs.writing(writer, request, Brief(Style()), writer.defaults, math.inf)
            found = [
                (
                    writing.prompt.article.restore(writer.model.vocabulary.decode(each.tokens)),
                    each.mean_log_probability,
                )
                for each in writer.engine.submit(writing.job).result().results
                if each.finished
            ]
            line = {
                "key": key_of(article),
                "title": article.title,
                "text": writing.text,
                "found": found,
            }
            print(json.dumps(line), file=file, flush=True)
    generator.close()


def pool_of(title: str, text: str, found: list[tuple[str, float]]) -> Pool:
    source, candidates, written = Source(text, ("en",)), dict[str, ranking.Candidate](), []
    for headline, likelihood in ((tidy(each), likelihood) for each, likelihood in found):
        if fold(headline) and not (source.language.dangles(headline) or is_unclosed(headline)):
            written.append(headline)
            hypothesis = Hypothesis(0, (0,), True, 0, likelihood, 0)
            candidates.setdefault(
                fold(headline),
                ranking.Candidate(headline, hypothesis, Findings.of(headline, source)),
            )
    ranking.find_consensus(list(candidates.values()), written)
    return {
        each: overlap(each.text, title)[list(METRICS).index("rougeL")]
        for each in candidates.values()
    }


def fit(pools: list[Pool]) -> dict[str, float]:
    """On differences within an article, which are all that a ranking sees."""
    tables = [
        np.array([[*each.features.values(), score] for each, score in pool.items()])
        for pool in pools
    ]
    table = np.vstack([each - each.mean(axis=0) for each in tables])
    found = Ridge(alpha=3, fit_intercept=False).fit(table[:, :-1], table[:, -1]).coef_
    return dict(zip(next(iter(pools[0])).features, found.round(1).tolist(), strict=True))


def cross_validate(pools: list[Pool]) -> dict[str, float]:
    rows = []
    for fold_number in range(FOLDS):
        ranking.WEIGHTS.update(
            fit([each for at, each in enumerate(pools) if at % FOLDS != fold_number])
        )
        for pool in pools[fold_number::FOLDS]:
            chosen = ranking.choose(list(pool), 4)
            distinct = all(
                overlap_of(a.words, b.words) <= NEAR_COPY for a, b in combinations(chosen, 2)
            )
            scores = [pool[each] for each in chosen]
            rows.append((next(iter(pool.values())), scores[0], max(scores), 100 * distinct))
    return dict(
        zip(
            ("first_group", "first", "best", "distinct"),
            np.mean(rows, axis=0).round(2).tolist(),
            strict=True,
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="Of searches. All that it holds are used.")
    parser.add_argument("files", type=Path, nargs="*", help="Articles to search first.")
    parser.add_argument("--articles", type=int, default=900)
    arguments = parser.parse_args()
    search_all(sample(arguments.files, arguments.articles), arguments.cache)
    lines = map(json.loads, arguments.cache.read_text().splitlines())
    pools = list(
        filter(None, (pool_of(each["title"], each["text"], each["found"]) for each in lines))
    )
    print(json.dumps({"articles": len(pools), **cross_validate(pools), "weights": fit(pools)}))


if __name__ == "__main__":
    main()
