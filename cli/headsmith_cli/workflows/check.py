"""Checking a headline for every article in some files."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.views.headlines import checked_lines
from headsmith_cli.workflows.answers import answer_each
from headsmith_generator import requests
from headsmith_generator.checking import examine
from headsmith_generator.options import Limits
from headsmith_generator.style.house import read_house_style
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.readers.entries import Entry
from headsmith_shared.rpc.bulk import BulkRequest
from headsmith_shared.text.article import Article


class _Checker:
    """What a client's `check` gives with `skip_scores`, with no generator behind it."""

    def __init__(self, style: Path | None) -> None:
        self._house = read_house_style(style)

    async def check(self, article: pb.Article, timeout: float, **fields: Any) -> pb.CheckResponse:
        request = pb.CheckRequest(article=article, **fields)
        requests.given_headline(request)
        requests.check_size(article, Limits())
        response = pb.CheckResponse(
            article_id=article.id, headline=request.headline, unscored=requests.SCORES_SKIPPED
        )
        examine(request, requests.article_text(article), self._house).write_into(response)
        return response


@asynccontextmanager
async def without_a_model(style: Path | None) -> AsyncIterator[Any]:
    yield _Checker(style)


async def check_articles(
    entries: Iterator[Entry],
    connection: AbstractAsyncContextManager[Any],
    ask: BulkRequest,
    headline: str | None,
    with_scores: bool,
    as_json: bool,
) -> int:
    async def check(client: Any, article: Article) -> pb.CheckResponse | HeadsmithError:
        if headline is None and not article.title:
            return HeadsmithError(Reason.MALFORMED_REQUEST, "has no title: give --headline")
        given = article.title if headline is None else headline.encode(errors="replace").decode()
        return await ask.check(client, article, given, skip_scores=not with_scores)

    return await answer_each(entries, connection, check, checked_lines, "Checking", as_json)
