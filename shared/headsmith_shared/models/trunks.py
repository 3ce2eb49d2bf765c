"""Which trunk each slot of the KV cache still holds, so that no text is read twice."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor

from headsmith_shared.models.family import Prefill, TokenLists
from headsmith_shared.models.kv_cache import KVCache
from headsmith_shared.models.lora import Adapter

_MOST_BRANCH_TOKENS = 256  # The usual instructions fit. Longer ones seldom come twice.


class Trunk(NamedTuple):
    """All that decides what a prefill leaves in the cache."""

    tokens: Sequence[int]
    adapter: Adapter | None  # Only one that acts on the trunk.


class _Branches(NamedTuple):
    """The keys and values of a search's branches, with all that decides them besides the trunk."""

    branches: TokenLists
    adapter: Adapter | None
    stored: Tensor


class HeldTrunks:
    """A slot keeps its last trunk after its release, and any slot may take a copy of it.

    Only a whole trunk or a system prompt is reused. If any common start were, the time of an answer
    would tell a caller how someone else's article begins.
    """

    def __init__(self, cache: KVCache) -> None:
        self._cache = cache
        self._held: dict[int, Trunk] = {}
        # Copies, since the next reading of a trunk takes its branches' place in the slot.
        self._branches: dict[int, _Branches] = {}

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
            self._hold(slot, Trunk(trunk.tokens[:length], trunk.adapter))
        return length

    def keep(self, slot: int, trunk: Trunk) -> None:
        """Note that a slot has all of its trunk. One that overflowed keeps it too, if it fits."""
        if slot not in self._cache.overflow or self._cache.copy_back(slot, len(trunk.tokens)):
            self._hold(slot, trunk)

    def reuse_branches(self, prefill: Prefill, trunk: Trunk) -> bool:
        """Give a slot that has its trunk the prefill's branches too. False if none are held."""
        for slot, (branches, adapter, stored) in self._branches.items():
            if (branches, adapter, self._held[slot]) == (prefill.branches, prefill.adapter, trunk):
                self._after(trunk, prefill.slot, stored.size(4)).copy_(stored)
                return True
        return False

    def keep_branches(self, prefill: Prefill, trunk: Trunk, tokens: int) -> None:
        if self._held.get(prefill.slot) == trunk and tokens <= _MOST_BRANCH_TOKENS:
            stored = self._after(trunk, prefill.slot, tokens).clone()
            self._branches[prefill.slot] = _Branches(prefill.branches, prefill.adapter, stored)

    def clear(self) -> None:
        self._held.clear()
        self._branches.clear()

    def _hold(self, slot: int, trunk: Trunk) -> None:
        if self._held.get(slot) != trunk:
            self._branches.pop(slot, None)
        self._held[slot] = trunk

    def _after(self, trunk: Trunk, slot: int, tokens: int) -> Tensor:
        return self._cache.storage[slot].narrow(4, len(trunk.tokens), tokens)
