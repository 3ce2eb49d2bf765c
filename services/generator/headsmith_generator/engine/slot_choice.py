"""Which slot of the KV cache a job gets, and so which article the cache forgets."""

from collections.abc import Container

from headsmith_generator.engine.job import Job


class SlotChoice:
    """Remembers each slot's last prompt, which the model may still hold."""

    def __init__(self, slots: int, packs: bool) -> None:
        """If it `packs`, a search gets the lowest slot that it can, and copies its prompt there."""
        self._packs = packs
        self._prompts: dict[int, list[int]] = {slot: [] for slot in range(slots)}  # Oldest first.
        self._taken = 0
        self._kept_until: dict[int, int] = {}  # By slot, as a count of slots taken.
        self._only_ahead: set[int] = set()  # Nobody has asked about these prompts yet.

    def take(self, job: Job, running: Container[int]) -> int:
        free = [slot for slot in self._prompts if slot not in running]
        holders = [each for each in free if self._prompts[each] == job.prompt]
        if not job.idle:
            self._only_ahead.difference_update(holders)
            for each in holders:
                self._kept_until.pop(each, None)
        if holders and (job.read or job.idle or not self._packs):
            slot = holders[0]
        else:
            slot = self._for_a_draft(free) if job.idle else self._least_wanted(free)
            self._kept_until.pop(slot, None)
            self._only_ahead.discard(slot)
            if job.idle:
                self._only_ahead.add(slot)
        del self._prompts[slot]
        self._prompts[slot] = job.prompt
        self._taken += 1
        return slot

    def keep_for_its_reading(self, slot: int) -> None:
        """Its search has ended, and the verifier is about to ask for it, unless the call ends."""
        self._kept_until[slot] = self._taken + 2 * len(self._prompts)

    def _for_a_draft(self, free: list[int]) -> int:
        """One editor's many drafts must not push out all the articles that others work on."""
        drafts = [each for each in free if each in self._only_ahead]
        has_too_many = 2 * len(drafts) >= len(self._prompts)
        if self._packs:  # The low slots are for searches.
            return drafts[0] if has_too_many else max(set(free).difference(drafts) or free)
        is_full = all(self._prompts[each] for each in free)
        return drafts[0] if has_too_many and is_full else self._least_wanted(free)

    def _least_wanted(self, free: list[int]) -> int:
        unkept = [each for each in free if self._kept_until.get(each, 0) <= self._taken] or free
        if self._packs:
            return min(unkept)
        prompts = list(self._prompts.values())
        for slot in free:
            if not self._prompts[slot] or prompts.count(self._prompts[slot]) > 1:
                return slot
        return unkept[0]
