"""Checking a headline for every article in some files."""

from collections.abc import Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.tasks.answers import answer_each
from headsmith_cli.views.headlines import checked_lines
from headsmith_generator.options import Limits
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import read_house_style
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.readers.entries import Entry
from headsmith_shared.text.article import Article


class PipelineClient:
    """Takes the client's `check` call straight to the generator's pipeline, with no model."""

    def __init__(self, style: Path | None) -> None:
        self._pipeline = Pipeline(read_house_style(style), Limits())

    async def check(self, article: pb.Article, timeout: float, **fields: Any) -> pb.CheckResponse:
        return await self._pipeline.check(pb.CheckRequest(article=article, **fields), writer=None)


async def check_articles(
    entries: Iterator[Entry],
    connection: AbstractAsyncContextManager[Any],
    request: BulkRequest,
    headline: str | None,
    with_scores: bool,
    as_json: bool,
) -> int:
    async def check(client: Any, article: Article) -> pb.CheckResponse | HeadsmithError:
        if headline is None and not article.title:
            return HeadsmithError(Reason.MALFORMED_REQUEST, "has no title: give --headline")
        given = article.title if headline is None else headline.encode(errors="replace").decode()
        return await request.check(client, article, given, skip_scores=not with_scores)

    return await answer_each(entries, connection, check, checked_lines, "Checking", as_json)
