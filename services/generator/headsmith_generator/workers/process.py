"""One worker process, as the server sees it."""

import asyncio
import socket
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psutil

from headsmith_generator.workers.channel import Channel, Handlers
from headsmith_generator.workers.pulse import CHECK_SECONDS, Pulse
from headsmith_shared.errors import HeadsmithError

_EXIT_SECONDS = 5  # A process that waits for a stuck disk outlasts even SIGKILL.


class WorkerProcess:
    """Answers a worker's calls and takes its pulse. If that fails, so do the calls to it."""

    def __init__(
        self, process: asyncio.subprocess.Process, channel: Channel, handlers: Handlers
    ) -> None:
        self._process, self.channel = process, channel
        self.pulse = Pulse()
        self.load = 0  # In bytes.
        self._has_answered = False
        self._serving = asyncio.create_task(channel.serve(handlers))
        self._tasks = [self._serving, *map(asyncio.create_task, (self._ping(), self._watch()))]

    async def ending(self) -> str:
        """Waits until it takes no more calls, and says what it did."""
        await asyncio.wait([self._serving])
        if self.pulse.has_failed:
            return "stopped answering"
        return f"ended with status {await self._exit_status()}"

    async def close(self) -> None:
        for each in self._tasks:
            each.cancel()
        with suppress(ProcessLookupError):
            self._process.kill()
        ended = asyncio.gather(*self._tasks, self._exit_status(), return_exceptions=True)
        try:
            await asyncio.shield(ended)
        finally:  # A server that stops meanwhile must not leave the process behind.
            await ended

    async def _exit_status(self) -> int | None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), _EXIT_SECONDS)
        return self._process.returncode

    async def _ping(self) -> None:
        with suppress(HeadsmithError):  # The channel has closed.
            while True:
                await self.channel.call("ping")
                self._has_answered = True
                await asyncio.sleep(CHECK_SECONDS / 2)

    async def _watch(self) -> None:
        while not self.pulse.has_failed:
            await asyncio.sleep(CHECK_SECONDS)
            if self._serving.done():
                return
            self.pulse.record(has_answered=self._has_answered, cpu_seconds=self._cpu_seconds())
            self._has_answered = False
        self._serving.cancel()

    def _cpu_seconds(self) -> float:
        try:
            times = psutil.Process(self._process.pid).cpu_times()
        except psutil.Error:
            return 0
        return times.user + times.system


@asynccontextmanager
async def worker_process(handlers: Handlers) -> AsyncIterator[WorkerProcess]:
    ours, theirs = socket.socketpair()
    channel = Channel(*await asyncio.open_connection(sock=ours))
    with theirs:
        # -P keeps the working directory's files from being imported.
        command = (sys.executable, "-P", "-m", __package__)
        # In a session of its own, it is out of reach of a terminal's Ctrl-C.
        process = await asyncio.create_subprocess_exec(
            *command, stdin=theirs.fileno(), start_new_session=True
        )
    worker = WorkerProcess(process, channel, handlers)
    try:
        yield worker
    finally:
        await worker.close()
