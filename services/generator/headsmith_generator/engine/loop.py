"""The engine's loop: one thread that schedules jobs, runs the batch and returns the results."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from typing import Any

import structlog
import torch

from headsmith_generator.engine.job import Job, Result
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.runner import ModelRunner
from headsmith_generator.engine.scheduler import Capacity, Scheduler
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.family import CacheLayout, HeadlineModel

log = structlog.get_logger()

# Chunked prefill: between two decode steps, prefill may run for this many times as long as a step
# takes. With less, the decoding requests would end before new ones could join their batch.
_PREFILL_PER_DECODE = 4
_PAUSE_SECONDS = 0.05  # How often a job that reads ahead looks whether it may go on.
_OUT_OF_MEMORY = "the device has no memory free for this request. Try fewer beams, or again later"


class Engine:
    """Serves one model with continuous batching. Any thread may call its public methods."""

    def __init__(
        self,
        network: HeadlineModel,
        layout: CacheLayout,
        capacity: Capacity,
        metrics: EngineMetrics,
        turn: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """It works on the device only within a `turn`."""
        self._turn = turn
        self._metrics, self._reported = metrics, (0, 0)
        # Triton launches its kernels on the thread's own device, wherever their tensors are.
        self._on_its_device = partial(torch.cuda.device_of, next(network.parameters()))
        with torch.inference_mode(), self._on_its_device():
            self._runner = ModelRunner(network, layout)
        self._prefill_allowance = 0.0  # In seconds, until the next decode step is due.
        self._scheduler = Scheduler(capacity)
        self._changed = threading.Condition()  # Guards the scheduler and `_closed`.
        self._closed: HeadsmithError | None = None
        # Resolves when the loop ends: with an error if the engine died, else with None.
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    def require_capacity(self, deadline: float, cost: int = 0, also_waiting: int = 0) -> None:
        with self._changed:
            self._scheduler.require_capacity(deadline - time.monotonic(), cost, also_waiting)

    def reading_seconds(self) -> float:
        """How long a job that only reads is expected to take, since it goes ahead of the others."""
        return self._scheduler.reading_seconds

    def submit(self, job: Job) -> Future[Any]:
        """Queue a job. Cancelling its future takes it out of the batch before the next step."""
        with self._changed:
            if self._closed:
                raise HeadsmithError(self._closed.reason, self._closed.message)
            if job.is_optional:
                self.require_capacity(job.deadline, job.cost)
            job.queued_at = time.monotonic()
            self._scheduler.enqueue(job)
            self._report_load()
            self._changed.notify()
        return job.future

    def stop(self) -> None:
        """Fail whatever is pending, and wait for the thread to end."""
        self._close(HeadsmithError(Reason.NOT_SERVING, "the generator has stopped"))
        self._thread.join()

    def _run(self) -> None:
        try:
            with torch.inference_mode(), self._on_its_device():
                while self._wait_for_work():
                    if not self._try_to_iterate():
                        self._recover()
        except BaseException:
            log.exception("engine died")
            error = HeadsmithError(Reason.ENGINE_FAILED, "the engine died; the log has the details")
            self._close(error)
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    def _wait_for_work(self) -> bool:
        scheduler = self._scheduler
        with self._changed:
            self._changed.wait_for(lambda: self._closed or scheduler.waiting or scheduler.running)
            if all(job.is_paused for job in (*scheduler.waiting, *scheduler.running.values())):
                self._changed.wait_for(self._has_new_work, _PAUSE_SECONDS)
            return not self._closed

    def _has_new_work(self) -> bool:
        return bool(self._closed) or not all(job.is_paused for job in self._scheduler.waiting)

    def _try_to_iterate(self) -> bool:
        """False on failure. Recovery must wait until the exception has let go of its tensors."""
        try:
            self._iterate()
        except Exception as cause:
            log.exception("batch failed", requests=len(self._scheduler.running))
            if isinstance(cause, torch.OutOfMemoryError):
                with self._changed:
                    self._scheduler.shrink_batch()
            return False
        return True

    def _iterate(self) -> None:
        """Schedule, then run one layer of prefill or one decode step."""
        runner = self._runner
        with self._changed:
            for slot in self._scheduler.drop_abandoned(time.monotonic()):
                runner.drop(slot)
            admitted = self._scheduler.admit(time.monotonic(), runner.prefilling)
            self._report_load()
        if admitted:
            self._start(admitted)
        jobs = [job for job in runner.next_to_prefill if not job.is_paused]
        if jobs and (self._prefill_allowance >= 0 or not runner.decoding):
            self._prefill(jobs)
        elif runner.decoding:
            self._decode()

    def _start(self, admitted: dict[int, Job]) -> None:
        self._runner.start(admitted)
        for slot, job in admitted.items():
            job.admitted_at = time.monotonic()
            job.reused_tokens = len(job.prompt) - self._runner.tokens_read(slot)
            self._metrics.queue_seconds.observe(job.admitted_at - job.queued_at)
            self._metrics.prompt_tokens.inc(len(job.prompt))
            self._metrics.prefill_tokens.inc(len(job.prompt) - job.reused_tokens)
            self._metrics.branch_tokens.inc(sum(map(len, job.branches)))

    def _prefill(self, jobs: list[Job]) -> None:
        began = time.monotonic()
        with self._turn():
            readouts = self._runner.prefill()
        self._prefill_allowance -= self._charge(jobs, began)
        if jobs[0] not in self._runner.prefilling:
            for job in jobs:
                job.started_at = time.monotonic()
                self._metrics.prefill_seconds.observe(job.started_at - job.admitted_at)
        for slot, readout in readouts.items():
            self._finish(slot, readout)

    def _decode(self) -> None:
        jobs, began = list(self._runner.decoding.values()), time.monotonic()
        with self._turn():
            rows, results = self._runner.decode()
        self._prefill_allowance = _PREFILL_PER_DECODE * self._charge(jobs, began)
        self._metrics.batch_size.observe(len(jobs))
        self._metrics.generated_tokens.inc(rows)
        for slot, result in results.items():
            started_at = self._scheduler.running[slot].started_at
            self._metrics.decode_seconds.observe(time.monotonic() - started_at)
            self._finish(slot, result)

    def _charge(self, jobs: list[Job], began: float) -> float:
        """Share the time since `began` among the jobs, for the scheduler's estimate of speed."""
        seconds = time.monotonic() - began
        for job in jobs:
            job.busy_seconds += seconds / self._scheduler.capacity.relative_time(len(jobs))
        return seconds

    def _finish(self, slot: int, result: Result | Exception) -> None:
        with self._changed:
            job = self._scheduler.finish(slot)
            self._report_load()
        job.resolve(result)

    def _recover(self) -> None:
        """Run each job of a failed batch again alone, since the failure does not say whose it was.

        Searches are deterministic, so the other jobs get the headlines that they would have got. If
        even a trivial job then fails, the fault is the engine's own, and that ends the loop.
        """
        for slot, job in list(self._scheduler.running.items()):
            if job.idle:
                job.resolve(None)
            try:
                if result := self._run_alone(job):
                    self._finish(slot, result)
                continue
            except torch.OutOfMemoryError:
                error = HeadsmithError(Reason.OVERLOADED, _OUT_OF_MEMORY)
            except Exception:
                log.exception("request failed")
                message = "the model failed on this request; the generator's log has the details"
                error = HeadsmithError(Reason.INTERNAL, message)
            with suppress(torch.OutOfMemoryError):  # Not fatal: memory may be freed later.
                self._run_alone(Job([0], SearchSettings(max_tokens=1), (0,)))
            self._finish(slot, error)
        self._runner.reset()
        with self._changed:
            self._scheduler.drop_abandoned(time.monotonic())

    def _run_alone(self, job: Job) -> Result:
        """The job's result, or None if it is cancelled or its deadline passes."""
        runner = self._runner
        runner.reset()
        while not job.future.done() and time.monotonic() < job.deadline:
            if runner.prefilling:
                if readouts := runner.prefill():
                    return readouts[0]
            elif not runner.decoding:
                runner.start({0: job})
            elif results := runner.decode()[1]:
                return results[0]
        return None

    def _close(self, error: HeadsmithError) -> None:
        with self._changed:
            self._closed = self._closed or error
            for job in [*self._scheduler.waiting, *self._scheduler.running.values()]:
                job.resolve(HeadsmithError(error.reason, error.message))
            self._report_load()
            self._changed.notify()

    def _report_load(self) -> None:
        scheduler = self._scheduler
        load = (0, 0) if self._closed else (len(scheduler.waiting), len(scheduler.running))
        # As changes, since a server's engines share the gauges.
        self._metrics.waiting.inc(load[0] - self._reported[0])
        self._metrics.running.inc(load[1] - self._reported[1])
        self._reported = load
