"""Headlines for every article in some files, several at a time, printed in order."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from dataclasses import dataclass
from itertools import chain

from rich.console import Console

from headsmith.v1 import generator_pb2 as pb
from headsmith_cli.terminal import BAD_INPUT, exit_code, printable, report
from headsmith_generator.options import MAX_LABEL_CHARACTERS
from headsmith_shared import wire
from headsmith_shared.blocking import in_abandonable_thread
from headsmith_shared.client import AsyncClient
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.readers.entries import Entry, Rejected

_IN_FLIGHT = 8  # Enough for the generator to batch them.
_RETRY_SECONDS = 0.5
# Any other failure would strike every article alike, so it ends the run.
_ABOUT_ONE_ARTICLE = {
    Reason.UNREADABLE_FILE,
    Reason.EMPTY_ARTICLE,
    Reason.ARTICLE_TOO_LARGE,
    Reason.NOT_TEXT,
    Reason.UNSUPPORTED_LANGUAGE,
    Reason.MALFORMED_REQUEST,
    Reason.INTERNAL,
}


@dataclass(frozen=True)
class Ask:
    count: int | None
    decoding: pb.Decoding
    allow_any_language: bool
    timeout: float


async def suggest_for_articles(
    entries: Iterator[Entry],
    connection: AbstractAsyncContextManager[AsyncClient],
    ask: Ask,
    as_json: bool,
) -> int:
    """Returns the exit status. An article that fails is reported, and the rest go on."""
    status = done = 0
    # A model takes seconds to load, so wait until there is an article for it.
    while isinstance(first := await _next(entries), Rejected):
        report(f"{first.place}: {first.cause}")
        status = BAD_INPUT
    if first is None:
        return status

    async with connection as client:
        with Console(stderr=True).status("Writing headlines") as progress:
            async with aclosing(_answers(client, ask, chain([first], entries))) as answers:
                async for entry, answer in answers:
                    progress.stop()
                    status = max(status, _show(entry, answer, as_json, follows=done > 0))
                    done += 1
                    progress.update(f"Writing headlines: {done} done")
                    progress.start()
    return status


async def _next(entries: Iterator[Entry]) -> Entry | None:
    """Off the event loop, which a local server shares, since a pipe can take any time."""
    return await in_abandonable_thread(lambda: next(entries, None))


Answer = pb.GenerateResponse | HeadsmithError


async def _answers(
    client: AsyncClient, ask: Ask, entries: Iterator[Entry]
) -> AsyncGenerator[tuple[Entry, Answer], None]:
    pending: deque[tuple[Entry, asyncio.Task[Answer]]] = deque()
    try:
        while True:
            while len(pending) < _IN_FLIGHT and (entry := await _next(entries)):
                pending.append((entry, asyncio.create_task(_answer(client, ask, entry))))
            if not pending:
                return
            entry, task = pending.popleft()
            answer = await task
            if isinstance(answer, HeadsmithError) and answer.reason not in _ABOUT_ONE_ARTICLE:
                raise answer
            yield entry, answer
    finally:
        for _, task in pending:
            task.cancel()


async def _answer(client: AsyncClient, ask: Ask, entry: Entry) -> Answer:
    if isinstance(entry, Rejected):
        return HeadsmithError(Reason.UNREADABLE_FILE, entry.cause)
    article = entry.article
    message = pb.Article(
        id=article.id[:MAX_LABEL_CHARACTERS],
        lead=article.lead,
        body=article.body,
        brand=article.brand[:MAX_LABEL_CHARACTERS],
    )
    deadline = time.monotonic() + ask.timeout
    while True:
        try:
            return await client.generate(
                message,
                count=ask.count,
                decoding=ask.decoding,
                allow_any_language=ask.allow_any_language,
                timeout=deadline - time.monotonic(),
            )
        except HeadsmithError as error:
            if error.reason != Reason.OVERLOADED or time.monotonic() + _RETRY_SECONDS > deadline:
                return error
        await asyncio.sleep(_RETRY_SECONDS)


def _show(entry: Entry, answer: Answer, as_json: bool, *, follows: bool) -> int:
    if isinstance(answer, HeadsmithError):
        report(f"{entry.place}: {answer}")
        return exit_code(answer)
    if as_json:
        print(wire.to_json(answer), flush=True)
        return 0
    heading = entry.place + (f" ({answer.article_id})" if answer.article_id else "")
    lines = [heading]
    lines += [f"  {n}. {suggestion.text}" for n, suggestion in enumerate(answer.suggestions, 1)]
    if answer.shortfall:
        lines.append(f"  ({answer.shortfall})")
    print("\n" * follows + "\n".join(map(printable, lines)), flush=True)
    return 0
