"""Runs stages in a child process, which is replaced when one crashes.

An error such as "misaligned address" makes every later CUDA call of its process fail. Starting
torch takes seconds, so stages share a process until then.
"""

import multiprocessing
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import NamedTuple

from benchmarks.gpu.check import Check, Crash, Speed


class Stage(NamedTuple):
    """Work that stands alone. It is pickled to reach the child."""

    name: str
    work: Callable[[], Iterator[Check | Speed]]


class StageRunner:
    """Keeps the child process. A stage that takes longer than `seconds` counts as a crash."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._child: tuple[BaseProcess, Connection] | None = None

    def run(self, stage: Stage) -> Iterator[Check | Speed | Crash]:
        if self._child is None:
            self._child = _start()
        for found in self._findings(stage, *self._child):
            if isinstance(found, Crash):
                self._kill()
            yield found

    def close(self) -> None:
        if self._child is not None:
            process, pipe = self._child
            pipe.close()  # An idle child then ends by itself, and so ends torch's compilers too.
            process.join(10)
            self._kill()

    def _findings(
        self, stage: Stage, process: BaseProcess, pipe: Connection
    ) -> Iterator[Check | Speed | Crash]:
        deadline = time.monotonic() + self._seconds
        try:
            pipe.send(stage)
            while pipe.poll(max(0, deadline - time.monotonic())):
                found = pipe.recv()
                if found is None:
                    return
                yield found
                if isinstance(found, Crash):
                    return
            yield Crash(stage.name, f"it had not finished after {self._seconds:g} s")
        except (EOFError, ConnectionError):
            process.join(10)
            yield Crash(stage.name, f"its process ended with status {process.exitcode}")

    def _kill(self) -> None:
        if self._child is not None:
            process, pipe = self._child
            process.kill()
            process.join()
            pipe.close()
            self._child = None


def _start() -> tuple[BaseProcess, Connection]:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    ours, theirs = context.Pipe()
    process = context.Process(target=_serve, args=(theirs,))
    process.start()
    theirs.close()
    return process, ours


def _serve(pipe: Connection) -> None:
    """Sends what each stage finds, and then None or its `Crash`."""
    while True:
        try:
            stage = pipe.recv()
        except EOFError:
            return
        try:
            for found in stage.work():
                pipe.send(found)
        except Exception as error:
            traceback.print_exc()
            first_line = str(error).partition("\n")[0]
            pipe.send(Crash(stage.name, f"{type(error).__name__}: {first_line}"))
        else:
            pipe.send(None)
