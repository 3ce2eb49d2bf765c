"""Calls the generator for each article in some files, and prints the answers in order."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, aclosing
from itertools import chain
from typing import Any

from rich.console import Console

from headsmith_cli.terminal import BAD_INPUT, exit_code, printable, report
from headsmith_shared.bulk_client import BATCHABLE, in_order
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.readers.entries import Entry, Rejected
from headsmith_shared.rpc import wire
from headsmith_shared.text.article import Article
from headsmith_shared.threads import in_daemon_thread

Lines = Callable[[Any], list[str]]


async def answer_each(
    entries: Iterator[Entry],
    connection: AbstractAsyncContextManager[Any],
    call: Callable[[Any, Article], Awaitable[Any]],
    lines: Lines,
    activity: str,
    as_json: bool,
) -> int:
    """Return the exit status. An article that fails is reported, and the rest continue."""
    status = done = 0
    # A model takes seconds to load, so wait until there is an article for it.
    while isinstance(first := await in_daemon_thread(lambda: next(entries, None)), Rejected):
        report(f"{first.place}: {first.cause}")
        status = BAD_INPUT
    if first is None:
        return status

    async with connection as client:

        async def answer_for(entry: Entry) -> Any:
            if isinstance(entry, Rejected):
                return HeadsmithError(Reason.UNREADABLE_FILE, entry.cause)
            return await call(client, entry.article)

        answers = in_order(chain([first], entries), answer_for, BATCHABLE)
        with Console(stderr=True).status(activity) as progress:
            async with aclosing(answers):
                async for entry, answer in answers:
                    progress.stop()
                    status = max(status, _show(entry, answer, lines, as_json, follows=done > 0))
                    done += 1
                    progress.update(f"{activity}: {done} done")
                    progress.start()
    return status


def _show(entry: Entry, answer: Any, lines: Lines, as_json: bool, *, follows: bool) -> int:
    if isinstance(answer, HeadsmithError):
        report(f"{entry.place}: {answer}")
        return exit_code(answer)
    if as_json:
        print(wire.to_json(answer), flush=True)
        return 0
    heading = entry.place + (f" ({answer.article_id})" if answer.article_id else "")
    if follows:
        print()
    print("\n".join(map(printable, [heading, *lines(answer)])), flush=True)
    return 0
