"""Which jobs wait, which run and which are refused. It has no tensors, threads or clocks."""

import math
from bisect import insort
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from headsmith_generator.engine.job import LAST_PRIORITY, Job
from headsmith_generator.engine.slot_choice import SlotChoice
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
    # How many slots searches leave free, so that articles are still there for their verification.
    spare_slots: int = 0

    def relative_time(self, jobs: float) -> float:
        """The time that a batch of so many jobs takes, as a multiple of one job's."""
        return 1 + (jobs - 1) * self.marginal_cost


class Scheduler:
    """Admits jobs first come, first served, within a token budget and the callers' deadlines.

    An idle engine takes any job, however short its deadline, so an estimate of speed that is too
    low gets corrected. A job that only reads goes first, and one that reads ahead gets only what
    no other wants.
    """

    def __init__(self, capacity: Capacity) -> None:
        self.capacity = capacity
        self.waiting: list[Job] = []
        self.running: dict[int, Job] = {}  # By slot.
        self._seconds_per_token = 0.0
        self._seconds_per_reading = 0.0
        self._large_cost = 0.0  # The cost of the largest recent job.
        self._batch_limit: float = capacity.slots
        self._slots = SlotChoice(capacity.slots, capacity.packs_slots)

    @property
    def reading_seconds(self) -> float:
        return self._seconds_per_reading * _MARGIN

    def require_capacity(self, seconds_left: float, cost: int = 0, also_waiting: int = 0) -> None:
        """Refuse now a caller who would only wait in vain.

        A request whose cost is not known yet is taken for a large one, as are `also_waiting`.
        Otherwise an overloaded server would spend its time preparing requests only to refuse them.
        """
        waiting, running = _wanted(self.waiting), _wanted(self.running.values())
        if (ahead := len(waiting) + also_waiting) >= self.capacity.max_queue:
            raise overloaded(f"{ahead} requests are already waiting")
        if not ahead and not running:
            return
        rate = self._seconds_per_token * _MARGIN
        wait = self._seconds_for([*waiting, *running], also_waiting)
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
        if not (job.read or job.idle):
            self._large_cost = max(job.cost, self._large_cost * _FADING)
        insort(self.waiting, job, key=lambda each: each.priority)

    def admit(self, now: float, prefilling: Collection[Job] = ()) -> dict[int, Job]:
        """Give slots to the longest-waiting jobs that can join, beside those being prefilled."""
        admitted: dict[int, Job] = {}
        is_prefilling = not all(each.idle for each in prefilling)
        if is_prefilling and self.capacity.prefill_batch > 1:
            return admitted  # A batch may still write to a slot that one of its jobs has left.
        for job in list(self.waiting):
            if twins := [e for e in (*prefilling, *admitted.values()) if e.prompt == job.prompt]:
                twins[0].awaited_in = min(twins[0].awaited_in, job.priority)
                continue  # Later, it can copy that job's prefill.
            if is_prefilling and not job.read:
                break
            if not self._can_join(job, now):
                self._give_way_to(job)
                break
            self.waiting.remove(job)
            slot = self._slots.take(job, self.running)
            admitted[slot] = self.running[slot] = job
            if len(admitted) == self.capacity.prefill_batch:
                break
        return admitted

    def shrink_batch(self) -> None:
        """Halve the batch after memory has run out. It grows back slowly as jobs finish."""
        if len(self.running) > 1:  # Otherwise the batch was not the cause.
            self._batch_limit = len(self.running) // 2

    def _can_join(self, job: Job, now: float) -> bool:
        running = self.running.values()
        if job.idle:
            return not (running or job.is_paused)
        if len(running) + 1 > self._batch_limit:
            return False
        if sum(each.cost for each in (*running, job)) > self.capacity.token_budget:
            return False
        if job.read:
            return True
        searches = sum(not (each.read or each.idle) for each in running)
        if searches >= self.capacity.slots - self.capacity.spare_slots:
            return False
        # A newcomer slows the whole batch. Unchecked, a stream of them would make everyone late.
        soonest = min((each.deadline for each in running), default=math.inf)
        return now + self._seconds_for([*_wanted(running), job]) <= soonest

    def _give_way_to(self, job: Job) -> None:
        """End the reading ahead that may hold the room which this job needs."""
        for each in self.running.values():
            if job.priority < each.priority == LAST_PRIORITY:
                each.resolve(None)

    def finish(self, slot: int) -> Job:
        job = self.running.pop(slot)
        self._update_speed(job)
        if job.branches and not (job.read or job.idle) and self._seconds_per_reading:
            self._slots.keep_for_its_reading(slot)
        self._batch_limit = min(self._batch_limit * _REGROWTH, self.capacity.slots)
        return job

    def drop_abandoned(self, now: float) -> list[int]:
        """Forget the jobs that are cancelled or too late. Returns the slots that they held."""
        for job in [*self.waiting, *self.running.values()]:
            if job.deadline <= now:
                job.resolve(HeadsmithError(Reason.DEADLINE_EXCEEDED, "the deadline has passed"))
        self.waiting = [job for job in self.waiting if not job.future.done()]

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
        if job.read and job.verifies:
            self._seconds_per_reading = _smoothed(self._seconds_per_reading, job.busy_seconds)
        elif not (job.read or job.idle):
            rate = job.busy_seconds / (job.cost - job.reused_tokens)
            self._seconds_per_token = _smoothed(self._seconds_per_token, rate)


def _wanted(jobs: Iterable[Job]) -> list[Job]:
    """Those that a caller still waits for."""
    return [job for job in jobs if not (job.future.done() or job.idle)]


def _smoothed(estimate: float, newest: float) -> float:
    return estimate + _SMOOTHING * (newest - estimate) if estimate else newest


def overloaded(cause: str) -> HeadsmithError:
    return HeadsmithError(
        Reason.OVERLOADED, f"the generator is overloaded: {cause}. Try again later"
    )
