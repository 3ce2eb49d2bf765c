"""Creates a study's folder, and imports the raters' returned files into it."""

from contextlib import aclosing
from functools import partial
from pathlib import Path
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.tasks.connect import connect
from headsmith_cli.tasks.systems import SystemSpec
from headsmith_cli.terminal import report
from headsmith_evaluator.scoring.articles import key_of
from headsmith_evaluator.scoring.collector import Collector, headline_of
from headsmith_evaluator.scoring.evaluation import answered_by_all
from headsmith_evaluator.scoring.predictions import Headline, System
from headsmith_evaluator.study.files import KEY, RATINGS, WORKBOOKS, StudyKey, read_study
from headsmith_evaluator.study.returns import MarkConventions, merge_ratings, read_return
from headsmith_evaluator.study.workbook import workbook_for
from headsmith_shared.bulk_client import BulkRequest, in_order
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError, invalid_setting
from headsmith_shared.storage.atomic import write_atomically, write_json
from headsmith_shared.text.article import Article


async def gather_headlines(
    first: SystemSpec, versus: System | None, collector: Collector, articles: list[Article]
) -> tuple[list[Article], System, dict[str, Headline]]:
    """Return the articles that got suggestions, the suggestions, and the scored real headlines."""
    request = first.request
    async with connect(first.target) as client:
        system = await collector.collect(client, request, None, articles, "Writing headlines")
        articles, left_out = answered_by_all([system, versus] if versus else [system], articles)
        for each in left_out:
            report(f'left out "{each["title"]}": {each["cause"]}')
        published: dict[str, Headline] = {}
        scores = in_order(articles, partial(_score_title, client, request), collector.in_flight)
        async with aclosing(scores):
            async for article, headline in scores:
                published[key_of(article)] = headline
                collector.progress("Scoring the real headlines", len(published), len(articles))
    return articles, system, published


async def _score_title(client: AsyncClient, request: BulkRequest, article: Article) -> Headline:
    answer = await request.check(client, article, article.title)
    if not isinstance(answer, pb.CheckResponse) or answer.unscored:
        return Headline(text=article.title)
    return headline_of(article.title, answer)


def require_no_study(out: Path, overwrite: bool) -> None:
    """Refuse to replace a study, whose workbooks may be with the raters or already filled in."""
    if (out / RATINGS).exists() or ((out / KEY).exists() and not overwrite):
        raise invalid_setting(
            f"{out}: already holds a study. Choose another folder, "
            "or if no workbook has gone out yet, add --overwrite"
        )


def write_study(out: Path, key: StudyKey) -> list[Path]:
    paths = [out / WORKBOOKS / f"{rater}.xlsx" for rater in key.raters]
    for path, content in zip(paths, [workbook_for(key, each) for each in key.raters], strict=True):
        write_atomically(path, content)
    write_json(out / KEY, key.model_dump())  # Written last, since it marks the study as complete.
    return paths


def import_returns(
    folder: Path, given: list[Path], conventions: MarkConventions, rater: str | None, replace: bool
) -> list[dict[str, Any]]:
    """Import each file, and return a summary of each. An unreadable file does not stop the rest."""
    key, ratings = read_study(folder)
    paths = [each for path in given or [folder / WORKBOOKS] for each in _files(path)]
    if not paths:
        raise invalid_setting("there is no file to import")
    if len(paths) > 1 and (rater or conventions != MarkConventions()):
        raise invalid_setting("--rater, --x-means and --blank-is-no go with one file at a time")
    names = {name.casefold(): name for name in (*key.raters, *ratings.raters)}
    accounts: list[dict[str, Any]] = []
    for path in paths:
        try:
            returned = read_return(path, key, conventions)
            owner = returned.rater
            returned.rater = name = names.get(rater.casefold(), rater) if rater else owner
            ratings.raters[name] = merge_ratings(
                {} if replace else ratings.raters.get(name, {}), returned
            )
            if name != owner and ratings.raters.get(owner) == returned.ratings:
                # The same file was imported earlier under its owner's name.
                del ratings.raters[owner]
                report(f"moved these ratings from {owner} to {name}")
        except HeadsmithError as error:
            accounts.append({"file": str(path), "error": error.message})
            continue
        rated = sum(None not in each.marks for each in returned.ratings.values())
        problems = [{"place": place, "cause": cause} for place, cause in returned.problems]
        account = {"file": str(path), "rater": name, "headlines": len(key.rows), "rated": rated}
        accounts.append(account | {"cells": dict(returned.readings), "problems": problems})
    write_json(folder / RATINGS, ratings.model_dump())
    return accounts


def _files(path: Path) -> list[Path]:
    """List a folder's files, without the lock files that spreadsheet programs leave there."""
    if not path.is_dir():
        return [path]
    return sorted(each for each in path.rglob("*") if each.is_file() and each.name[0] not in ".~")
