"""Who waits, who runs and who is turned away. No tensors, threads or clocks."""

from collections import deque
from dataclasses import dataclass
from itertools import count

from headsmith_generator.engine.job import Job
from headsmith_shared.errors import HeadsmithError, Reason

_SMOOTHING = 0.2  # The newest job's weight in the estimate of a job's time.


@dataclass(frozen=True)
class Capacity:
    token_budget: int
    max_queue: int
    max_wait_seconds: float  # For a caller with no deadline.


class Scheduler:
    """First come, first served, within a budget of tokens."""

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.waiting: deque[Job] = deque()
        self.running: dict[int, Job] = {}  # By slot.
        self._seconds_per_job = 0.0

    def require_room(self, seconds_left: float | None, also_waiting: int = 0) -> None:
        """Refuse now a caller who would only wait in vain."""
        ahead = also_waiting + sum(not job.future.done() for job in self.waiting)
        if ahead >= self.capacity.max_queue:
            raise _overloaded(f"{ahead} requests are already waiting")
        patience = self.capacity.max_wait_seconds if seconds_left is None else seconds_left
        if ahead and (wait := ahead * self._seconds_per_job) > patience:
            raise _overloaded(f"the expected wait of {wait:.1f} s is over {patience:.1f} s")

    def enqueue(self, job: Job) -> None:
        if job.cost > self.capacity.token_budget:
            raise HeadsmithError(
                Reason.INVALID_SETTING,
                f"the prompt plus groups × beams × max_tokens is {job.cost} tokens, over this "
                f"server's token budget of {self.capacity.token_budget}",
            )
        self.waiting.append(job)

    def admit(self) -> tuple[int, Job] | None:
        """Give the longest-waiting job the lowest free slot, if the job fits."""
        used = sum(job.cost for job in self.running.values())
        if not self.waiting or used + self.waiting[0].cost > self.capacity.token_budget:
            return None
        slot = next(slot for slot in count() if slot not in self.running)
        job = self.running[slot] = self.waiting.popleft()
        return slot, job

    def finish(self, slot: int) -> Job:
        job = self.running.pop(slot)
        estimate = self._seconds_per_job or job.busy_seconds
        self._seconds_per_job = estimate + _SMOOTHING * (job.busy_seconds - estimate)
        return job

    def sweep(self, now: float) -> list[int]:
        """Forget the jobs that were cancelled or have expired. Returns the slots that they held."""
        for job in [*self.waiting, *self.running.values()]:
            if job.deadline <= now:
                job.settle(HeadsmithError(Reason.DEADLINE_EXCEEDED, "the deadline has passed"))
        self.waiting = deque(job for job in self.waiting if not job.future.done())
        slots = [slot for slot, job in self.running.items() if job.future.done()]
        for slot in slots:
            del self.running[slot]
        return slots


def _overloaded(cause: str) -> HeadsmithError:
    return HeadsmithError(
        Reason.OVERLOADED, f"the generator is overloaded: {cause}. Try again later"
    )
