"""Fits a writer's ranking weights, and scores them by five-fold cross-validation.

The target is ROUGE-L against the published headline, or with --labelled the fitting set's marks.
"""

import argparse
import asyncio
import json
import math
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from prometheus_client import CollectorRegistry
from sklearn.linear_model import Ridge

from benchmarks.news import sample
from benchmarks.quality.entailments import CachedVerifier, index_of
from benchmarks.quality.labels import Labelled, read_lines, read_set
from headsmith.v1 import generator_pb2 as pb
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.overlap import METRICS, overlap
from headsmith_generator.analysis.article_index import ArticleIndex
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.running_model import RunningModel
from headsmith_generator.filters import Filtered, filter_drafts
from headsmith_generator.options import GeneratorOptions, Limits
from headsmith_generator.preparation import prepare
from headsmith_generator.ranking import Candidate, Reranker
from headsmith_generator.rules.resolved import ResolvedRules
from headsmith_generator.style.house import HouseStyle, Style
from headsmith_generator.verifiers.lexical import compare
from headsmith_generator.writers.base import Draft, WritingTask
from headsmith_generator.writers.local.writer import LocalWriter
from headsmith_shared.model_store.locate import LIGHT_VERIFIER, QUICK_MODEL, locate_model
from headsmith_shared.model_store.manifest import RankingWeights, manifest_of
from headsmith_shared.models.loader import open_model
from headsmith_shared.text.article import Article
from headsmith_shared.text.excerpt import excerpt_of
from headsmith_shared.text.words import has_near_copies

FOLDS = 5
FITTED = ("consensus", "likelihood", "topical", "lead", "short", "long")
POINTS = {"3": 100, "2": 60, "1 false": -25}  # For a mark. The other marks get none.


class Pool(NamedTuple):
    """One article's drafts, and the points of each distinct one, in the order of the groups."""

    drafts: list[Draft]
    points: dict[Candidate, float]

    def reranker(self, weights: RankingWeights) -> Reranker:
        return Reranker(weights, ResolvedRules(Style()), self.drafts)


def search_all(model: str, articles: list[Article], cache: Path) -> None:
    """A line has the title, the text, and each filtered draft with its mean log-probability."""
    lines = cache.read_text().splitlines() if cache.exists() else []
    done = {json.loads(line)["key"] for line in lines}
    if not (missing := [each for each in articles if key_of(each) not in done]):
        return
    metrics = EngineMetrics(CollectorRegistry())
    writer = LocalWriter(RunningModel(open_model(model), GeneratorOptions(), metrics), Limits())
    with cache.open("a") as file:
        for each in missing:
            request = pb.GenerateRequest(
                article=pb.Article(body=each.text), allow_any_language=True
            )
            article, by_slot = prepare(request, HouseStyle(), writer.languages)
            rules = by_slot[""]
            excerpts, language = (
                (excerpt_of(article, writer.excerpt_specs[0]),),
                article.language.code,
            )
            task = WritingTask(excerpts, language, "", rules, 4, writer.defaults, math.inf)
            passed = filter_drafts(
                asyncio.run(writer.write(task)).drafts, article, task, writer
            ).passed
            found = [(draft.text, draft.mean_log_probability) for draft in passed]
            line = {"key": key_of(each), "title": each.title, "text": article.text, "found": found}
            print(json.dumps(line), file=file, flush=True)
    writer.running.engine.stop()


def pool_of(title: str, text: str, found: list[tuple[str, float]]) -> Pool:
    article, rouge_l = ArticleIndex(text, ("en",)), list(METRICS).index("rougeL")
    drafts = [Draft(each, mean_log_probability=likelihood) for each, likelihood in found]
    rouge = {
        Candidate(each, compare(each.text, article).findings()): overlap(each.text, title)[rouge_l]
        for each in Filtered(drafts).distinct
    }
    return Pool(drafts, rouge)


def labelled_pool(
    article: Labelled, found: list[tuple[str, float]], verifier: CachedVerifier
) -> Pool:
    drafts = [Draft(each, mean_log_probability=likelihood) for each, likelihood in found]
    marked = [each for each in Filtered(drafts).distinct if article.mark_of(each.text)]
    compared, points = [compare(each.text, index_of(article.body)) for each in marked], {}
    for draft, each, answer in zip(marked, compared, verifier.inferences(compared), strict=True):
        candidate = Candidate(draft, each.findings(verifier.weights, answer.features))
        points[candidate] = float(POINTS.get(article.mark_of(draft.text) or "", 0))
    return Pool(drafts, points)


def fit(pools: list[Pool], weights: RankingWeights) -> RankingWeights:
    """The fit is on differences within an article, which are all that a ranking sees."""
    tables, is_verified = [], next(iter(pools[0].points)).findings.is_deep
    names = (*FITTED, "specific", "quoted", "no_verb", "deep_support") if is_verified else FITTED
    for pool in pools:
        features = map(pool.reranker(weights).features, pool.points)
        rows = [[each[name] for name in names] for each in features]
        tables.append(np.column_stack([rows, list(pool.points.values())]))
    table = np.vstack([each - each.mean(axis=0) for each in tables])
    found = Ridge(alpha=3, fit_intercept=False).fit(table[:, :-1], table[:, -1]).coef_
    return weights.model_copy(update=dict(zip(names, found.round(1).tolist(), strict=True)))


def cross_validate(pools: list[Pool], start: RankingWeights) -> dict[str, float]:
    rows = []
    for fold in range(FOLDS):
        weights = fit([each for at, each in enumerate(pools) if at % FOLDS != fold], start)
        for pool in pools[fold::FOLDS]:
            chosen = pool.reranker(weights).rerank(list(pool.points), 4)
            distinct = not has_near_copies(each.draft.text for each in chosen)
            scores = [pool.points[each] for each in chosen]
            rows.append((next(iter(pool.points.values())), scores[0], max(scores), 100 * distinct))
    names = ("first_group", "first", "best", "distinct")
    return dict(zip(names, np.mean(rows, axis=0).round(2).tolist(), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cache", type=Path, help="Of searches. All that it holds are used.")
    parser.add_argument("files", type=Path, nargs="*", help="Articles to search first.")
    parser.add_argument("--articles", type=int, default=900)
    parser.add_argument("--model", default=QUICK_MODEL)
    parser.add_argument("--labelled", type=Path, metavar="DATA", help="The folder with whole/.")
    parser.add_argument("--deep", type=Path, metavar="CACHE", help="The light verifier's answers.")
    arguments = parser.parse_args()
    labelled = read_set("fit", arguments.labelled) if arguments.labelled else []
    articles = [Article(id=a.id, title=a.title, body=a.body) for a in labelled]
    articles = articles or sample(arguments.files, arguments.articles)
    search_all(arguments.model, articles, arguments.cache)
    lines = {each["key"]: each for each in read_lines(arguments.cache) if each["found"]}
    if labelled:
        verifier = CachedVerifier(LIGHT_VERIFIER, arguments.deep)
        searches = (lines[key_of(each)]["found"] for each in articles)
        pools = list(map(partial(labelled_pool, verifier=verifier), labelled, searches))
    else:
        pools = [pool_of(each["title"], each["text"], each["found"]) for each in lines.values()]
    start = manifest_of(locate_model(arguments.model)).ranking_weights
    scores, fitted = cross_validate(pools, start), fit(pools, start).model_dump()
    print(json.dumps({"articles": len(pools), **scores, "ranking": fitted}))


if __name__ == "__main__":
    main()
