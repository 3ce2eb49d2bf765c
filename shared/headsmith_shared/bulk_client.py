"""Calling a generator for many articles: several at a time, with retries on overload."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from headsmith.v1 import generator_pb2 as pb
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.article import MAX_LABEL_CHARACTERS, Article
from headsmith_shared.threads import in_daemon_thread

if TYPE_CHECKING:  # It imports gRPC, which --help has no use for.
    from headsmith_shared.client import AsyncClient

BATCHABLE = 8  # Enough calls in flight for the generator to batch them.
_RETRY_SECONDS = 0.5
# Any other failure would strike every article alike, so it ends the run.
ABOUT_ONE_ARTICLE = {
    Reason.EMPTY_ARTICLE,
    Reason.ARTICLE_TOO_LARGE,
    Reason.NOT_TEXT,
    Reason.UNSUPPORTED_LANGUAGE,
    Reason.MALFORMED_REQUEST,
    Reason.INTERNAL,
}

Item = TypeVar("Item")
Answer = TypeVar("Answer")


@dataclass(frozen=True)
class BulkRequest:
    """The settings with which each of many articles is sent to a generator.

    An error that concerns only one article is returned. Any other is raised.
    """

    count: int | None
    decoding: pb.Decoding
    allow_any_language: bool
    timeout: float
    purpose: str = "evaluation"
    rules: pb.Rules | None = None
    slot: str = ""
    deep_check: bool = False
    recent_headlines: tuple[str, ...] = ()
    slots: tuple[str, ...] = ()
    headline: str = ""
    instructions: str = ""

    async def generate(
        self, client: "AsyncClient", article: Article
    ) -> pb.GenerateResponse | HeadsmithError:
        return await self._with_retries(
            client.generate,
            article,
            count=self.count,
            decoding=self.decoding,
            purpose=self.purpose,
            recent_headlines=self.recent_headlines,
            slots=self.slots,
            headline=self.headline,
            instructions=self.instructions,
        )

    async def check(
        self, client: "AsyncClient", article: Article, headline: str, *, skip_scores: bool = False
    ) -> pb.CheckResponse | HeadsmithError:
        return await self._with_retries(
            client.check, article, headline=headline, skip_scores=skip_scores, verify=True
        )

    async def _with_retries(
        self, call: Callable[..., Awaitable[Answer]], article: Article, **fields: Any
    ) -> Answer | HeadsmithError:
        message = article_message(article)
        fields["allow_any_language"] = self.allow_any_language
        fields |= {"rules": self.rules, "slot": self.slot, "deep_check": self.deep_check}
        deadline = time.monotonic() + self.timeout
        while True:
            try:
                return await call(message, **fields, timeout=deadline - time.monotonic())
            except HeadsmithError as error:
                if error.reason in ABOUT_ONE_ARTICLE:
                    return error
                is_late = time.monotonic() + _RETRY_SECONDS > deadline
                if error.reason != Reason.OVERLOADED or is_late:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)


def article_message(article: Article) -> pb.Article:
    return pb.Article(
        id=article.id[:MAX_LABEL_CHARACTERS],
        lead=article.lead,
        body=article.body,
        brand=article.brand[:MAX_LABEL_CHARACTERS],
    )


async def in_order(
    items: Iterable[Item], call: Callable[[Item], Coroutine[Any, Any, Answer]], in_flight: int
) -> AsyncGenerator[tuple[Item, Answer], None]:
    """Each item with its answer, in order, with up to `in_flight` calls at once.

    Items are drawn in a thread, since a pipe can block and a local server shares the event loop.
    """
    remaining = iter(items)
    pending: deque[tuple[Item, asyncio.Task[Answer]]] = deque()
    try:
        while True:
            while len(pending) < in_flight and (
                item := await in_daemon_thread(lambda: next(remaining, None))
            ):
                pending.append((item, asyncio.create_task(call(item))))
            if not pending:
                return
            item, task = pending.popleft()
            yield item, await task
    finally:
        for _, task in pending:
            task.cancel()
        await asyncio.gather(*(task for _, task in pending), return_exceptions=True)
