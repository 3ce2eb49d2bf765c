"""Waiting on work that cannot be interrupted, without keeping the process from exiting."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

Result = TypeVar("Result")
_THREAD_NAME = "headsmith-daemon"


async def in_daemon_thread(work: Callable[[], Result]) -> Result:
    """Unlike `asyncio.to_thread`, Ctrl-C need not wait for a download, or for stdin to end."""
    future: Future[Result] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_THREAD_NAME, daemon=True).start()
    return await asyncio.wrap_future(future)


def any_still_running() -> bool:
    """Whether such a thread is alive. If so, exit by `os._exit`, or Python may abort."""
    return any(thread.name == _THREAD_NAME for thread in threading.enumerate())
