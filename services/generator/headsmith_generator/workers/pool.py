"""The server's side of its worker processes."""

import asyncio
import socket
import sys
from contextlib import AsyncExitStack, suppress
from itertools import count
from typing import Any

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.pipeline import Generation, Pipeline
from headsmith_generator.text_threads import set_request_size, size_class_of
from headsmith_generator.verifiers.entailment import EntailmentVerifier, NliModel
from headsmith_generator.verifiers.lexical import Inference
from headsmith_generator.workers.channel import Channel
from headsmith_generator.workers.proxies import NliProxy, WriterProxy
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.errors import HeadsmithError, Reason

_USUAL_BYTES = 10_000  # Any request costs about as much as an article of this size adds.


class _Request:
    """One request that a worker has, and the models that it may ask for."""

    _verifier: NliModel

    def __init__(self, pipeline: Pipeline, writer: Writer, size: int) -> None:
        self._pipeline, self._writer, self.size = pipeline, writer, size
        self.has_asked_to_write = False

    async def write(self, task: WritingTask) -> Written:
        self.has_asked_to_write = True
        return await self._writer.write(task)

    async def choose_verifier(self, code: str, deadline: float) -> NliProxy | str:
        if isinstance(found := await self._pipeline.verifiers.for_language(code, deadline), str):
            return found
        assert isinstance(found, EntailmentVerifier)
        self._verifier = found.model
        return NliProxy(found.model)

    async def infer(self, pairs: list[tuple[str, str]], deadline: float) -> list[Inference]:
        return await self._verifier.infer(pairs, deadline)


class WorkerPool:
    """Gives each Generate to the worker with the least text in hand."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._numbers = pipeline, count()
        self._requests: dict[int, _Request] = {}
        self._loads: dict[Channel, int] = {}  # In bytes.
        self.failures: list[asyncio.Task[None]] = []  # Each ends with an error if a worker dies.

    async def start(self, workers: int, languages: tuple[str, ...], stack: AsyncExitStack) -> None:
        for _ in range(workers):
            ours, theirs = socket.socketpair()
            with theirs:
                # -P keeps the working directory's files from being imported.
                command = (sys.executable, "-P", "-m", __package__)
                # In a session of its own, it is out of reach of a terminal's Ctrl-C.
                process = await asyncio.create_subprocess_exec(
                    *command, stdin=theirs.fileno(), start_new_session=True
                )
            channel = Channel(*await asyncio.open_connection(sock=ours))
            self._loads[channel] = 0
            self.failures.append(serving := asyncio.create_task(self._serve(channel, process)))
            stack.push_async_callback(_stop, serving, process)
        settings = self._pipeline.house, self._pipeline.limits, languages
        await asyncio.gather(*(each.call("start", *settings) for each in self._loads))

    async def generate(
        self, request: pb.GenerateRequest, writer: Writer, deadline: float
    ) -> Generation:
        if not self._loads or request.decoding.raw:  # A raw request has little text work.
            return await self._pipeline.generate(request, writer, deadline)
        self._pipeline.validate(request, writer)
        number, size = next(self._numbers), request.ByteSize()
        ahead = (each.size for each in self._requests.values() if not each.has_asked_to_write)
        preparing = sum(size_class_of(each) == size_class_of(size) for each in ahead)
        writer.require_capacity(deadline, also_waiting=preparing)
        worker = min(self._loads, key=self._loads.__getitem__)
        self._loads[worker] = self._loads.pop(worker)  # It is now the last of equals.
        self._requests[number] = _Request(self._pipeline, writer, size)
        self._loads[worker] += _USUAL_BYTES + size
        try:
            verifies = not self._pipeline.verifiers.is_empty
            generation: Generation = await worker.call(
                "generate", number, request, WriterProxy(writer), deadline, verifies
            )
            return generation
        finally:
            del self._requests[number]
            self._loads[worker] -= _USUAL_BYTES + size

    async def _serve(self, channel: Channel, process: asyncio.subprocess.Process) -> None:
        await channel.serve({"for_request": self._for_request})
        cause = f"a worker process ended with status {await process.wait()}"
        raise HeadsmithError(Reason.ENGINE_FAILED, cause)

    async def _for_request(self, number: int, name: str, *arguments: object) -> Any:
        if not (request := self._requests.get(number)):  # Its cancellation is on the way.
            raise HeadsmithError(Reason.DEADLINE_EXCEEDED, "the call was cancelled")
        set_request_size(request.size)
        return await getattr(request, name)(*arguments)


async def _stop(serving: asyncio.Task[None], process: asyncio.subprocess.Process) -> None:
    serving.cancel()
    with suppress(ProcessLookupError):
        process.kill()
    await asyncio.gather(serving, process.wait(), return_exceptions=True)
