"""Which jobs wait, which run and which are refused. It has no tensors, threads or clocks."""

import math
from collections import deque
from dataclasses import dataclass

from headsmith_generator.engine.job import Job
from headsmith_shared.errors import HeadsmithError, Reason, invalid_setting

_SMOOTHING = 0.2  # The newest job's weight in the estimate of the engine's speed.
_REGROWTH = 1.01  # After memory has run out, the batch grows by this factor as each job ends.
_FADING = 0.98  # How much of a large job's cost is still remembered after each further job.
# Times are estimated this much too long, because the work of refusing many calls can make the
# engine take half as long again, and a refusal costs a caller far less than a late answer.
_MARGIN = 1.6


@dataclass(frozen=True)
class Capacity:
    """The limits within which a scheduler admits jobs."""

    token_budget: int
    max_queue: int
    max_wait_seconds: float  # For a caller with no deadline.
    slots: int = 8
    prefill_batch: int = 1
    # Whether a step costs more the higher its slots, so that the lowest should be used.
    packs_slots: bool = False
    # What each further job adds to a batch's time, as a share of its time alone.
    marginal_cost: float = 1.0
    # How many slots searches leave free, so that an article is still there for its verification.
    spare_slots: int = 0

    def relative_time(self, jobs: float) -> float:
        """The time that a batch of so many jobs takes, as a multiple of one job's."""
        return 1 + (jobs - 1) * self.marginal_cost


class Scheduler:
    """Admits jobs first come, first served, within a token budget and the callers' deadlines.

    An idle engine takes any job, however short its deadline, so an estimate of speed that is too
    low gets corrected. A job that only reads goes first, since it ends a request.
    """

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.waiting: deque[Job] = deque()
        self.running: dict[int, Job] = {}  # By slot.
        self._seconds_per_token = 0.0
        self._seconds_per_reading = 0.0
        self._large_cost = 0.0  # The cost of the largest recent job.
        self._batch_limit: float = capacity.slots
        # Each slot's last prompt, which the model may still hold. The longest unused come first.
        self._prompts: dict[int, list[int]] = {slot: [] for slot in range(capacity.slots)}
        self._written_from: set[int] = set()  # The slots whose trunks may soon be read again.

    @property
    def reading_seconds(self) -> float:
        return self._seconds_per_reading * _MARGIN

    def require_capacity(self, seconds_left: float, cost: int = 0, also_waiting: int = 0) -> None:
        """Refuse now a caller who would only wait in vain.

        A request whose cost is not known yet is taken for a large one, as are `also_waiting`.
        Otherwise an overloaded server would spend its time preparing requests only to refuse them.
        """
        waiting = [job for job in self.waiting if not job.future.done()]
        if (ahead := len(waiting) + also_waiting) >= self.capacity.max_queue:
            raise overloaded(f"{ahead} requests are already waiting")
        if not ahead and all(job.future.done() for job in self.running.values()):
            return
        rate = self._seconds_per_token * _MARGIN
        wait = self._seconds_for([*waiting, *self.running.values()], also_waiting)
        wait += (cost or self._large_cost) * rate
        patience = seconds_left if seconds_left < math.inf else self.capacity.max_wait_seconds
        if wait > patience:
            raise overloaded(f"the wait could be {wait:.1f} s, which is over {patience:.1f} s")

    def enqueue(self, job: Job) -> None:
        if job.cost > self.capacity.token_budget:
            raise invalid_setting(
                f"the prompt plus groups × beams × max_tokens is {job.cost} tokens, over this "
                f"server's token budget of {self.capacity.token_budget}",
            )
        if job.read:
            self.waiting.insert(sum(bool(each.read) for each in self.waiting), job)
        else:
            self._large_cost = max(job.cost, self._large_cost * _FADING)
            self.waiting.append(job)

    def admit(self, now: float) -> dict[int, Job]:
        """Give slots to the longest-waiting jobs that can join."""
        admitted: dict[int, Job] = {}
        while len(admitted) < self.capacity.prefill_batch and self._next_can_join(now):
            if any(job.prompt == self.waiting[0].prompt for job in admitted.values()):
                break  # In the next round, it can copy that job's prefill.
            job = self.waiting.popleft()
            slot = self._slot_for(job.prompt)
            self._written_from.discard(slot)
            admitted[slot] = self.running[slot] = job
        return admitted

    def shrink_batch(self) -> None:
        """Halve the batch after memory has run out. It grows back slowly as jobs finish."""
        if len(self.running) > 1:  # Otherwise the batch was not the cause.
            self._batch_limit = len(self.running) // 2

    def _slot_for(self, prompt: list[int]) -> int:
        """A free slot: the one that still caches this prompt, if there is one."""
        free = [slot for slot in self._prompts if slot not in self.running]
        unwanted = [slot for slot in free if slot not in self._written_from]
        if not unwanted:
            usual = free[0]
        else:
            usual = min(unwanted) if self.capacity.packs_slots else unwanted[0]
        slot = next((slot for slot in free if self._prompts[slot] == prompt), usual)
        del self._prompts[slot]
        self._prompts[slot] = prompt
        return slot

    def _next_can_join(self, now: float) -> bool:
        if not self.waiting or len(self.running) + 1 > self._batch_limit:
            return False
        running = self.running.values()
        searches = sum(not job.read for job in running)
        if not self.waiting[0].read and searches >= self.capacity.slots - self.capacity.spare_slots:
            return False
        batch = [*running, self.waiting[0]]
        if sum(job.cost for job in batch) > self.capacity.token_budget:
            return False
        # A newcomer slows the whole batch. Unchecked, a stream of them would make everyone late.
        soonest = min((job.deadline for job in running), default=math.inf)
        return bool(self.waiting[0].read) or now + self._seconds_for(batch) <= soonest

    def finish(self, slot: int) -> Job:
        job = self.running.pop(slot)
        self._update_speed(job)
        if job.branches and not job.read and self._seconds_per_reading:
            self._written_from.add(slot)
        self._batch_limit = min(self._batch_limit * _REGROWTH, self.capacity.slots)
        return job

    def drop_abandoned(self, now: float) -> list[int]:
        """Forget the jobs that are cancelled or too late. Returns the slots that they held."""
        for job in [*self.waiting, *self.running.values()]:
            if job.deadline <= now:
                job.resolve(HeadsmithError(Reason.DEADLINE_EXCEEDED, "the deadline has passed"))
        self.waiting = deque(job for job in self.waiting if not job.future.done())

        slots = [slot for slot, job in self.running.items() if job.future.done()]
        for job in map(self.running.pop, slots):
            # Cut short, it shows only that jobs take at least this long.
            if job.busy_seconds > self._usual_seconds(job):
                self._update_speed(job)
        return slots

    def _seconds_for(self, jobs: list[Job], unprepared: int = 0) -> float:
        """The engine time, with the margin, for the rest of these jobs and so many large ones."""
        alone = sum(max(self._usual_seconds(job) * _MARGIN - job.busy_seconds, 0) for job in jobs)
        alone += unprepared * self._large_cost * self._seconds_per_token * _MARGIN
        # If this model verifies, each search is followed by a reading.
        alone += (unprepared + sum(not job.read for job in jobs)) * self.reading_seconds
        batch = min(len(jobs) + unprepared, self._batch_limit)
        return alone * self.capacity.relative_time(batch) / batch

    def _usual_seconds(self, job: Job) -> float:
        return self._seconds_per_reading if job.read else job.cost * self._seconds_per_token

    def _update_speed(self, job: Job) -> None:
        if job.read:
            self._seconds_per_reading = _smoothed(self._seconds_per_reading, job.busy_seconds)
        else:
            rate = job.busy_seconds / (job.cost - job.reused_tokens)
            self._seconds_per_token = _smoothed(self._seconds_per_token, rate)


def _smoothed(estimate: float, newest: float) -> float:
    return estimate + _SMOOTHING * (newest - estimate) if estimate else newest


def overloaded(cause: str) -> HeadsmithError:
    return HeadsmithError(
        Reason.OVERLOADED, f"the generator is overloaded: {cause}. Try again later"
    )
