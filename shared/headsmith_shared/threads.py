"""Waiting on work that cannot be interrupted, without keeping the process from exiting."""

import asyncio
import gc
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import NoReturn, TypeVar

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


def exit_quickly(status: int) -> NoReturn:
    """End the process without waiting for such a thread, or collecting every library's objects."""
    if any(thread.name == _THREAD_NAME for thread in threading.enumerate()):
        sys.stdout.flush()
        os._exit(status)  # Python may abort if it shuts down around the thread.
    if "triton" in sys.modules:
        gc.unfreeze()  # It would report each frozen object of its own as a leak.
    else:
        gc.freeze()
    sys.exit(status)
