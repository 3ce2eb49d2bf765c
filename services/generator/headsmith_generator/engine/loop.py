"""The engine: one thread that admits jobs, steps the batch and settles what is done."""

import threading
import time
from concurrent.futures import Future

import structlog
import torch

from headsmith_generator.engine.job import Job
from headsmith_generator.engine.metrics import EngineMetrics
from headsmith_generator.engine.runner import Runner
from headsmith_generator.engine.scheduler import Capacity, Scheduler
from headsmith_shared.decoding.outcome import Outcome
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import HeadsmithError, Reason, brief
from headsmith_shared.models.family import HeadlineModel

log = structlog.get_logger()


class Engine:
    """Serves one model. Its public methods may be called from any thread."""

    def __init__(self, network: HeadlineModel, capacity: Capacity, metrics: EngineMetrics) -> None:
        self._network = network
        self._metrics = metrics
        self._runner = Runner(network)
        self._scheduler = Scheduler(capacity)
        self._changed = threading.Condition()  # Guards the scheduler and `_closed`.
        self._closed: HeadsmithError | None = None
        # Resolves when the loop ends: with an error if the engine died, else with None.
        self.ended: Future[None] = Future()
        self.ended.set_running_or_notify_cancel()
        self._thread = threading.Thread(target=self._run, name="engine", daemon=True)
        self._thread.start()

    def require_room(self, deadline: float, cost: int = 0, also_waiting: int = 0) -> None:
        with self._changed:
            self._scheduler.require_room(deadline - time.monotonic(), cost, also_waiting)

    def submit(self, job: Job) -> Future[Outcome]:
        """Queue a job. Cancelling its future takes it out of the batch before the next step."""
        with self._changed:
            if self._closed:
                raise HeadsmithError(self._closed.reason, self._closed.message)
            self.require_room(job.deadline, job.cost)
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
            with torch.inference_mode():
                while self._wait_for_work():
                    if not self._turn():
                        self._recover()
        except BaseException as cause:
            log.exception("engine died")
            error = HeadsmithError(Reason.ENGINE_FAILED, f"the engine died: {brief(repr(cause))}")
            self._close(error)
            self.ended.set_exception(error)
        else:
            self.ended.set_result(None)

    def _wait_for_work(self) -> bool:
        scheduler = self._scheduler
        with self._changed:
            self._changed.wait_for(lambda: self._closed or scheduler.waiting or scheduler.running)
            return not self._closed

    def _turn(self) -> bool:
        """Prefill one job that can join, or else step the batch. False if that failed."""
        with self._changed:
            abandoned = self._scheduler.sweep(time.monotonic())
            admitted = self._scheduler.admit(time.monotonic())
            self._report_load()
        try:
            for slot in abandoned:
                self._runner.drop(slot)
            if admitted:
                self._prefill(*admitted)
            elif self._scheduler.running:
                self._step()
        except Exception:
            log.exception("batch failed", requests=len(self._scheduler.running))
            return False
        return True

    def _prefill(self, slot: int, job: Job) -> None:
        began = time.monotonic()
        self._runner.start(slot, job)
        job.started_at = time.monotonic()
        job.busy_seconds += job.started_at - began
        self._metrics.queue_seconds.observe(began - job.queued_at)
        self._metrics.prefill_seconds.observe(job.started_at - began)
        self._metrics.prompt_tokens.inc(len(job.prompt))

    def _step(self) -> None:
        jobs = list(self._scheduler.running.values())
        began = time.monotonic()
        rows, outcomes = self._runner.step()
        now = time.monotonic()
        for job in jobs:
            job.busy_seconds += (now - began) / len(jobs)
        self._metrics.batch_size.observe(len(jobs))
        self._metrics.generated_tokens.inc(rows)
        for slot, outcome in outcomes.items():
            self._metrics.decode_seconds.observe(now - self._scheduler.running[slot].started_at)
            self._finish(slot, outcome)

    def _finish(self, slot: int, result: Outcome | Exception) -> None:
        with self._changed:
            job = self._scheduler.finish(slot)
            self._report_load()
        job.settle(result)

    def _recover(self) -> None:
        """A failed step leaves the batch's state in doubt and does not say whose fault it was.

        So run each job again alone. Searches are deterministic, so the innocent get the headlines
        that they would have got. If even a trivial job then fails, the fault is the engine's own,
        and that ends the loop.
        """
        self._runner = Runner(self._network)
        for slot, job in list(self._scheduler.running.items()):
            try:
                if outcome := self._run_alone(job):
                    self._finish(slot, outcome)
            except Exception as cause:
                self._run_alone(Job([0], SearchSettings(max_tokens=1), (0,)))
                message = f"the model failed on this request: {brief(repr(cause))}"
                self._finish(slot, HeadsmithError(Reason.INTERNAL, message))
        with self._changed:
            self._scheduler.sweep(time.monotonic())

    def _run_alone(self, job: Job) -> Outcome | None:
        """None if its caller gives up on it."""
        runner = None
        while not job.future.done() and time.monotonic() < job.deadline:
            if runner is None:
                runner = Runner(self._network)
                runner.start(0, job)
            elif outcomes := runner.step()[1]:
                return outcomes[0]
        return None

    def _close(self, error: HeadsmithError) -> None:
        with self._changed:
            self._closed = self._closed or error
            for job in [*self._scheduler.waiting, *self._scheduler.running.values()]:
                job.settle(HeadsmithError(error.reason, error.message))
            self._changed.notify()

    def _report_load(self) -> None:
        self._metrics.waiting.set(len(self._scheduler.waiting))
        self._metrics.running.set(len(self._scheduler.running))
