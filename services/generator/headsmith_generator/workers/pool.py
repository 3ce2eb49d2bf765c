"""The server's side of its worker processes."""

import asyncio
from collections.abc import Sequence
from copy import copy
from itertools import count
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, Counter

from headsmith.v1 import generator_pb2 as pb
from headsmith_generator.pipeline import Generation, Pipeline
from headsmith_generator.style.house import HouseStyle
from headsmith_generator.text_threads import set_request_size, size_class_of
from headsmith_generator.verifiers.entailment import Claim, EntailmentVerifier, NliModel
from headsmith_generator.workers.process import WorkerProcess, worker_process
from headsmith_generator.workers.proxies import NliProxy, WriterProxy
from headsmith_generator.writers.base import Writer, WritingTask, Written
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.text.excerpt import Excerpt

log = structlog.get_logger()

_USUAL_BYTES = 10_000  # Any request costs about as much as an article of this size adds.


class _Request:
    """One request that a worker has, and the style and models that it may ask for."""

    _verifier: NliModel

    def __init__(self, pipeline: Pipeline, writer: Writer, size: int) -> None:
        self._pipeline, self._writer, self.size = pipeline, writer, size
        self.has_asked_to_write = False

    async def house_style(self) -> HouseStyle:
        return self._pipeline.house

    async def write(self, task: WritingTask) -> Written:
        self.has_asked_to_write = True
        return await self._writer.write(task)

    async def choose_verifier(self, code: str, deadline: float) -> NliProxy | str:
        if isinstance(found := await self._pipeline.verifiers.for_language(code, deadline), str):
            return found
        assert isinstance(found, EntailmentVerifier)
        self._verifier = found.model
        return NliProxy(found.model)

    async def infer(
        self, excerpt: Excerpt | None, claims: list[Claim], deadline: float
    ) -> Sequence[object]:
        return await self._verifier.infer(excerpt, claims, deadline)


class WorkerPool:
    """Gives each Generate to the running worker with the least text in hand.

    A frozen worker is replaced. The server's own process takes its requests, and all new ones
    while no worker runs.
    """

    def __init__(
        self, pipeline: Pipeline, languages: tuple[str, ...], registry: CollectorRegistry
    ) -> None:
        self._pipeline, self._numbers = pipeline, count()
        self._settings = pipeline.limits, languages
        self._requests: dict[int, _Request] = {}
        self._workers: list[WorkerProcess] = []  # Those that have started.
        self._replaced = Counter(
            "headsmith_workers_replaced", "Worker processes that froze.", registry=registry
        )
        # Each ends with an error if a worker dies, or freezes before it has started.
        self.failures: list[asyncio.Task[None]] = []

    async def start(self, workers: int) -> None:
        starts = [asyncio.Event() for _ in range(workers)]
        self.failures = [asyncio.create_task(self._keep_one_running(each)) for each in starts]
        all_started = asyncio.gather(*(each.wait() for each in starts))
        awaited: list[asyncio.Future[Any]] = [all_started, *self.failures]
        try:
            done, _ = await asyncio.wait(awaited, return_when=asyncio.FIRST_COMPLETED)
        finally:
            all_started.cancel()
        for each in done:
            each.result()

    async def close(self) -> None:
        for each in self.failures:
            each.cancel()
        await asyncio.gather(*self.failures, return_exceptions=True)

    def preparing(self, size: int) -> int:
        """How many requests of about this size the workers have yet to bring to a writer."""
        ahead = (each.size for each in self._requests.values() if not each.has_asked_to_write)
        return sum(size_class_of(each) == size_class_of(size) for each in ahead)

    async def generate(
        self, request: pb.GenerateRequest, house: HouseStyle, writer: Writer, deadline: float
    ) -> Generation:
        pipeline = copy(self._pipeline)
        pipeline.house = house
        worker = None if request.decoding.raw else self._choose()  # Raw has little text work.
        if worker:
            try:
                return await self._generate_in(worker, pipeline, request, writer, deadline)
            except HeadsmithError:
                # A request that made a worker spin would do the same to the server.
                if not worker.pulse.is_frozen:
                    raise
        return await pipeline.generate(request, writer, deadline)

    def _choose(self) -> WorkerProcess | None:
        running = [each for each in self._workers if each.pulse.is_running]
        if not running:
            return None
        worker = min(running, key=lambda each: (not each.pulse.is_answering, each.load))
        self._workers.remove(worker)
        self._workers.append(worker)  # It is now the last of equals.
        return worker

    async def _generate_in(
        self,
        worker: WorkerProcess,
        pipeline: Pipeline,
        request: pb.GenerateRequest,
        writer: Writer,
        deadline: float,
    ) -> Generation:
        number, size = next(self._numbers), request.ByteSize()
        self._requests[number] = _Request(pipeline, writer, size)
        worker.load += _USUAL_BYTES + size
        try:
            style_version, verifies = pipeline.house.version, not pipeline.verifiers.is_empty
            generation: Generation = await worker.channel.call(
                "generate", number, request, style_version, WriterProxy(writer), deadline, verifies
            )
            return generation
        finally:
            del self._requests[number]
            worker.load -= _USUAL_BYTES + size

    async def _keep_one_running(self, started: asyncio.Event) -> None:
        while True:
            async with worker_process({"for_request": self._for_request}) as worker:
                try:
                    await worker.channel.call("start", *self._settings)
                except HeadsmithError:
                    cause = f"a worker process {await worker.ending()} while it was starting"
                    raise HeadsmithError(Reason.ENGINE_FAILED, cause) from None
                started.set()
                self._workers.append(worker)
                try:
                    ending = await worker.ending()
                finally:
                    self._workers.remove(worker)
            if not worker.pulse.has_failed:
                raise HeadsmithError(Reason.ENGINE_FAILED, f"a worker process {ending}")
            self._replaced.inc()
            log.warning("replacing a worker", cause=f"it {ending}")

    async def _for_request(self, number: int, name: str, *arguments: object) -> Any:
        if not (request := self._requests.get(number)):  # Its cancellation is on the way.
            raise HeadsmithError(Reason.DEADLINE_EXCEEDED, "the call was cancelled")
        set_request_size(request.size)
        return await getattr(request, name)(*arguments)
