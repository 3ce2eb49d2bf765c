"""Checking a headline for every article in some files."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from typing import Any

from prometheus_client import CollectorRegistry

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.tasks.answers import answer_each
from headsmith_cli.views.headlines import checked_lines
from headsmith_generator.options import NO_VERIFIER, GeneratorOptions
from headsmith_generator.pipeline import Pipeline
from headsmith_generator.style.house import read_house_style
from headsmith_shared.bulk_client import BulkRequest
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.logs import configure_logs
from headsmith_shared.readers.entries import Entry
from headsmith_shared.text.article import Article


class _PipelineClient:
    """Takes the client's `check` call straight to the generator's pipeline, with no writer."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline

    async def check(self, article: pb.Article, timeout: float, **fields: Any) -> pb.CheckResponse:
        return await self._pipeline.check(pb.CheckRequest(article=article, **fields), writer=None)


@asynccontextmanager
async def without_writer(options: GeneratorOptions) -> AsyncIterator[Any]:
    pipeline = Pipeline(read_house_style(options.style), options.limits)
    with ExitStack() as on_close:
        if options.verifier != NO_VERIFIER:
            from headsmith_generator.versions.model_pool import ModelPool  # It imports torch.

            configure_logs("warning")
            pool = ModelPool(options, pipeline, CollectorRegistry())
            on_close.callback(pool.close)
            await pool.load_verifiers(languages=())  # A default waits for an article to need it.
        yield _PipelineClient(pipeline)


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
