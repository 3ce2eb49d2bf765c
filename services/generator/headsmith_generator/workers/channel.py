"""Calls in both directions between a server and a worker that it started, over a socket pair."""

import asyncio
import pickle
import traceback
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

from headsmith_shared.errors import HeadsmithError, Reason

Handlers = Mapping[str, Callable[..., Awaitable[Any]]]
_LENGTH_BYTES = 8


class Channel:
    """One end of the pair. A call's result, error and cancellation all cross it."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer, self._numbers = reader, writer, count()
        self._awaited: dict[int, asyncio.Future[Any]] = {}
        self._running: dict[int, asyncio.Task[None]] = {}

    async def call(self, name: str, *arguments: object) -> Any:
        if self._writer.is_closing():
            raise _stopped()
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._send("call", number, (name, arguments))
        self._awaited[number] = answer
        try:
            return await answer
        except asyncio.CancelledError:
            self._send("cancel", number, None)
            raise
        finally:
            del self._awaited[number], answer

    async def serve(self, handlers: Handlers) -> None:
        """Take the other end's calls and answers, until it closes."""
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                while True:
                    length = int.from_bytes(await self._reader.readexactly(_LENGTH_BYTES))
                    self._receive(handlers, *pickle.loads(await self._reader.readexactly(length)))
        finally:
            self._writer.close()
            for answer in self._awaited.values():
                if not answer.done():
                    answer.set_exception(_stopped())
            for task in self._running.values():
                task.cancel()

    def _receive(self, handlers: Handlers, kind: str, number: int, value: Any) -> None:
        if kind == "call":
            name, arguments = value
            task = asyncio.create_task(self._answer(number, handlers[name], arguments))
            self._running[number] = task
            task.add_done_callback(lambda _: self._running.pop(number))
        elif kind == "cancel":
            if number in self._running:
                self._running[number].cancel()
        elif (answer := self._awaited.get(number)) and not answer.done():
            (answer.set_result if kind == "result" else answer.set_exception)(value)

    async def _answer(
        self, number: int, handler: Callable[..., Awaitable[Any]], arguments: tuple[Any, ...]
    ) -> None:
        try:
            self._send("result", number, await handler(*arguments))
        except HeadsmithError as error:
            self._send("error", number, error)
        except Exception:  # Pickling would lose its traceback, which the server must log.
            self._send("error", number, RuntimeError(traceback.format_exc()))

    def _send(self, kind: str, number: int, value: object) -> None:
        if not self._writer.is_closing():
            message = pickle.dumps((kind, number, value), pickle.HIGHEST_PROTOCOL)
            self._writer.write(len(message).to_bytes(_LENGTH_BYTES) + message)


def _stopped() -> HeadsmithError:
    return HeadsmithError(Reason.NOT_SERVING, "a worker process has stopped")
