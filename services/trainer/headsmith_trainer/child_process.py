"""Runs a long job in a child process, and relays its progress and its result to the caller.

Starting Ray changes a process's environment and signal handlers, and a model holds GPU memory until
its process ends. In a child, none of that touches the caller, which may be a notebook, a worker
thread or a task of a scheduler. `multiprocessing` is not used to start the child, because it would
import the caller's script again, and refuses to work from a daemonic process.

The child ignores Ctrl-C and SIGTERM, since they often reach a whole process group and would arrive
twice. It stops when the caller asks it to, or when the caller's end of the pipe closes.
"""

import os
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe
from typing import Any, Literal, TypeVar

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.threads import exit_quickly

Result = TypeVar("Result")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_POLL_SECONDS = 0.1
_SAMPLES = ("prompt", "sample", "next_tokens", "headlines")


@dataclass(frozen=True)
class Progress:
    """One report from a running job, as a `progress` callback receives it.

    A "status" says in `message` what is under way, and a "note" says something that the user should
    know. The other kinds come from training: `done` is the step, `total` is the run's number of
    steps, and `metrics` holds the event's line of metrics.jsonl, such as `metrics["loss"]`.
    """

    kind: Literal["status", "note", "start", "step", "validation", "checkpoint"]
    message: str = ""
    done: int = 0
    total: int | None = None
    metrics: dict[str, Any] = field(default_factory=dict)


OnProgress = Callable[[Progress], object]


def figures_of(metrics: dict[str, Any]) -> dict[str, Any]:
    """An event's metrics without a validation's samples, which quote the corpus."""
    return {name: value for name, value in metrics.items() if name not in _SAMPLES}


class Stopped(HeadsmithError):
    """Raised when a job ends early because its `stop` event was set. Call it again to resume.

    `step` is that of the last checkpoint, or None if the job was not training at the time.
    """

    def __init__(self, step: int | None = None) -> None:
        message = "stopped" if step is None else f"stopped at step {step:,}"
        super().__init__("STOPPED", message, "CANCELLED")
        self.step, self.args = step, (step,)  # Unpickling calls this constructor with `args`.


class Caller:
    """The job's link to the process that started it: progress goes out, and stop requests come in.

    A stop request raises KeyboardInterrupt in the job, except within `deferring_stop`.
    """

    def __init__(self, pipe: Connection) -> None:
        self._pipe, self._stopping, self._is_deferring = pipe, threading.Event(), False
        self._is_interrupt_due = False

    def send(self, message: object) -> None:
        with suppress(OSError):  # The caller has gone, but a checkpoint may still have to be saved.
            self._pipe.send(message)

    def status(self, message: str, done: int = 0, total: int | None = None) -> None:
        self.send(Progress("status", message, done, total))

    def note(self, message: str) -> None:
        self.send(Progress("note", message))

    @property
    def is_stopping(self) -> bool:
        """Whether a stop request came in the latest `deferring_stop`."""
        return self._stopping.is_set()

    @contextmanager
    def deferring_stop(self) -> Iterator[threading.Event]:
        """Let the first stop request only set the yielded event, so that the job can save first."""
        self._stopping, self._is_deferring = threading.Event(), True
        try:
            yield self._stopping
        finally:
            self._is_deferring = False

    def listen(self) -> None:
        """Act on each stop request. The closing of the pipe counts as one, if none has come."""
        with suppress(EOFError, OSError):
            while self._pipe.recv():
                self._stop()
        if not self._stopping.is_set():
            self._stop()

    def _stop(self) -> None:
        if self._is_deferring and not self._stopping.is_set():
            self._stopping.set()
            return
        # A signal that comes just before a blocking call, such as a read of stdin, is not handled
        # until that call returns. So it is sent until it has been handled.
        self._is_interrupt_due = True
        while self._is_interrupt_due:
            signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGUSR1)
            time.sleep(_POLL_SECONDS)

    def interrupt(self, *_: object) -> None:
        """The handler of SIGUSR1, which raises once for each stop request."""
        if self._is_interrupt_due:
            self._is_interrupt_due = False
            raise KeyboardInterrupt


def run_in_child(
    job: Callable[[Caller], Result], progress: OnProgress | None, stop: threading.Event | None
) -> Result:
    """Return what `job`, which must be picklable, returns in a new process.

    If an exception such as KeyboardInterrupt ends the wait, the job is asked to stop, and the
    exception is raised once the job has done so.
    """
    pipe, child_end = Pipe()
    os.set_inheritable(child_end.fileno(), True)
    program = f"import {__name__} as child; child.main({child_end.fileno()})"
    # The child inherits this mask, which protects it until it has installed its handlers.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        child = subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdout=subprocess.DEVNULL,
            env={"GRPC_VERBOSITY": "NONE", **os.environ},
            close_fds=False,  # An archive may be a shell's pipe, such as /dev/fd/63.
        )
    finally:
        child_end.close()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    try:
        for message in _messages(pipe, job, stop):
            if isinstance(message, HeadsmithError):
                raise message
            if not isinstance(message, Progress):
                return message  # type: ignore[no-any-return]
            if progress:
                progress(message)
    finally:
        with pipe, suppress(OSError):  # The child may have ended already.
            pipe.send("stop")
        child.wait()
    cause = f"the job's process died with status {child.returncode}, perhaps for lack of memory"
    raise HeadsmithError(Reason.INTERNAL, f"{cause}. Run this again to resume")


def _messages(pipe: Connection, job: object, stop: threading.Event | None) -> Iterator[Any]:
    """Send the job, and yield what the child sends back for as long as it lives."""
    with suppress(EOFError, ConnectionError):
        pipe.send(job)
        while True:
            if stop and stop.is_set():
                stop = None
                with suppress(ConnectionError):  # The child may have just sent its result.
                    pipe.send("stop")
            if pipe.poll(_POLL_SECONDS):
                yield pipe.recv()


def main(descriptor: int) -> None:
    """The child's entry point: receive a job, run it, and send back its result or its error."""
    for number in STOP_SIGNALS:  # Unlike SIG_IGN, a handler is not inherited by our own children.
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    os.set_inheritable(descriptor, False)
    caller = Caller(pipe := Connection(descriptor))
    signal.signal(signal.SIGUSR1, caller.interrupt)
    job = pipe.recv()
    try:
        threading.Thread(target=caller.listen, daemon=True).start()
        outcome = job(caller)
    except KeyboardInterrupt:
        outcome = Stopped()
    except HeadsmithError as error:
        outcome = error
    except OSError as error:
        cause = f"{error.filename or 'error'}: {error.strerror or error}"
        outcome = HeadsmithError(Reason.INTERNAL, cause)
    except Exception:
        outcome = HeadsmithError(Reason.INTERNAL, traceback.format_exc())
    finally:
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
    caller.send(outcome)
    exit_quickly(0)
