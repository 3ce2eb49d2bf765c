"""Which slot of the KV cache a job gets, and so which article the cache forgets."""

from collections.abc import Container


class SlotChoice:
    """Remembers each slot's last prompt, which the model may still hold."""

    def __init__(self, slots: int, packs: bool) -> None:
        """If it `packs`, it prefers the lowest slot to the one that has been unused the longest."""
        self._packs = packs
        self._prompts: dict[int, list[int]] = {slot: [] for slot in range(slots)}  # Oldest first.
        self._to_be_read: set[int] = set()
        self._only_ahead: set[int] = set()  # Nobody has asked about these prompts yet.

    def take(self, prompt: list[int], running: Container[int], *, is_ahead: bool = False) -> int:
        free = [slot for slot in self._prompts if slot not in running]
        slot = next((each for each in free if self._prompts[each] == prompt), None)
        if slot is None:
            slot = self._least_wanted(free, is_ahead)
            if is_ahead:
                self._only_ahead.add(slot)
        if not is_ahead:
            self._only_ahead.discard(slot)
            self._to_be_read.discard(slot)
        del self._prompts[slot]
        self._prompts[slot] = prompt
        return slot

    def keep_for_its_reading(self, slot: int) -> None:
        """Its search has ended, and the verifier is about to ask for its trunk."""
        self._to_be_read.add(slot)

    def _least_wanted(self, free: list[int], is_ahead: bool) -> int:
        # One editor's many drafts must not push out all the articles that others are working on.
        drafts = [each for each in free if each in self._only_ahead]
        has_too_many_drafts = is_ahead and 2 * len(drafts) >= len(self._prompts)
        if self._packs and not is_ahead:
            kept = self._to_be_read | self._only_ahead
            return min((each for each in free if each not in kept), default=free[0])
        prompts = list(self._prompts.values())
        for slot in free:
            if not self._prompts[slot] or prompts.count(self._prompts[slot]) > 1:
                return slot
        if has_too_many_drafts:
            return drafts[0]
        return next((each for each in free if each not in self._to_be_read), free[0])
