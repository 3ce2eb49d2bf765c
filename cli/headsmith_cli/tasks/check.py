"""Checking a headline for every article in some files."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from typing import Any

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.tasks.answers import answer_each
from headsmith_cli.views.headlines import checked_lines
from headsmith_generator.options import NO_VERIFIER, NOT_ENGLISH, GeneratorOptions
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import read_house_style
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.logs import configure_logs
from headsmith_shared.readers.entries import Entry
from headsmith_shared.text.article import Article
from headsmith_shared.text.language import foreign_language


class _PipelineClient:
    """Takes the client's `check` call straight to the generator's pipeline, with no writer.

    The verifier takes seconds to load, so that waits for an article that it can read.
    """

    def __init__(self, options: GeneratorOptions, on_close: ExitStack) -> None:
        self._options, self._on_close, self._loading = options, on_close, asyncio.Lock()
        self._pipeline = Pipeline(read_house_style(options.style), options.limits)
        self._is_loaded = options.verifier == NO_VERIFIER
        self._pipeline.no_verifier = "" if self._is_loaded else NOT_ENGLISH

    async def check(self, article: pb.Article, timeout: float, **fields: Any) -> pb.CheckResponse:
        is_english = not foreign_language(f"{article.lead} {article.body}", ["en"])
        async with self._loading:
            if not self._is_loaded and (
                is_english or self._options.verifier or fields["deep_check"]
            ):
                await self._load_verifier()
        return await self._pipeline.check(pb.CheckRequest(article=article, **fields), writer=None)

    async def _load_verifier(self) -> None:
        from headsmith_generator.versions.model_pool import ModelPool  # It imports torch.

        configure_logs("warning")
        pool = ModelPool(self._options, self._pipeline, CollectorRegistry())
        self._on_close.callback(pool.close)
        await pool.ensure_verifier(("en",))
        self._is_loaded = True


@asynccontextmanager
async def without_writer(options: GeneratorOptions) -> AsyncIterator[Any]:
    with ExitStack() as on_close:
        yield _PipelineClient(options, on_close)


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
