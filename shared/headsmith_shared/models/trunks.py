"""Which trunk each slot of the KV cache still holds, so that no text is read twice."""

from collections.abc import Sequence
from typing import NamedTuple

from headsmith_shared.models.kv_cache import KVCache
from headsmith_shared.models.lora import Adapter


class Trunk(NamedTuple):
    """All that decides what a prefill leaves in the cache."""

    tokens: Sequence[int]
    adapter: Adapter | None  # Only one that acts on the trunk.


class HeldTrunks:
    """A slot keeps its last trunk after its release, and any slot may take a copy of it.

    Only a whole trunk or a system prompt is reused. If any common start were, the time of an answer
    would tell a caller how someone else's article begins.
    """

    def __init__(self, cache: KVCache) -> None:
        self._cache = cache
        self._held: dict[int, Trunk] = {}

    def reuse(self, slot: int, trunk: Trunk, system_tokens: int) -> int:
        """Give a reserved slot as much of the trunk as is held. Returns how many tokens that is."""
        holders = [each for each, held in self._held.items() if held == trunk]
        length = len(trunk.tokens)
        if not holders:
            system, length = Trunk(trunk.tokens[:system_tokens], trunk.adapter), system_tokens
            holders = [
                each
                for each, held in self._held.items()
                if Trunk(held.tokens[:length], held.adapter) == system
            ]
        if not holders:
            length = 0
        elif length and (slot not in holders or slot in self._cache.overflow):
            self._cache.copy_in(holders[0], slot, length)
        if slot not in self._cache.overflow:
            self._held[slot] = Trunk(trunk.tokens[:length], trunk.adapter)
        return length

    def keep(self, slot: int, trunk: Trunk) -> None:
        """Note that a slot has all of its trunk. One that overflowed keeps it too, if it fits."""
        if slot not in self._cache.overflow or self._cache.copy_back(slot, len(trunk.tokens)):
            self._held[slot] = trunk

    def clear(self) -> None:
        self._held.clear()
