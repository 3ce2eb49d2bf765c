"""Threads for the slow text work of requests, which would otherwise block the event loop.

Requests of each size have their own thread, so that a small one never queues behind a large one.
"""

import asyncio
import threading
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from typing import Any, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")

_LARGEST = (32 << 10, 128 << 10, 512 << 10)  # A request's bytes, in each size class but the last.
# A second thread for a class would only fight the first for the interpreter lock.
_THREADS = [ThreadPoolExecutor(1, "text") for _ in range(len(_LARGEST) + 1)]
_size_class = ContextVar("size_class", default=0)
_abandoned = ContextVar[threading.Event | None]("abandoned", default=None)


def size_class_of(size: int) -> int:
    return bisect_left(_LARGEST, size)


def set_request_size(size: int) -> None:
    """Choose the threads for the rest of this task, and for the tasks that it starts."""
    _size_class.set(size_class_of(size))


async def in_thread(work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """If the call is cancelled, its work never starts, or ends at `stop_if_abandoned`."""
    context, abandoned = copy_context(), threading.Event()
    context.run(_abandoned.set, abandoned)
    try:
        running = _THREADS[_size_class.get()].submit(lambda: context.run(work, *args, **kwargs))
        return await asyncio.wrap_future(running)
    finally:
        abandoned.set()


def stop_if_abandoned() -> None:
    if (abandoned := _abandoned.get()) and abandoned.is_set():
        raise CancelledError


class Stage:
    """One stage's use of the threads, which admission control needs to know."""

    def __init__(self) -> None:
        self._pending = Counter[int]()

    @property
    def pending(self) -> int:
        """The requests in this stage that the current one would have to wait for."""
        return self._pending[_size_class.get()]

    async def run(self, work: Callable[[], T]) -> T:
        self._pending[size_class := _size_class.get()] += 1
        try:
            return await in_thread(work)
        finally:
            self._pending[size_class] -= 1


async def all_or_none(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Like `asyncio.gather`, but the first failure cancels the rest."""
    tasks = list(map(asyncio.create_task, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for each in tasks:
            each.cancel()
