"""Diverse beam search over a batch that requests join and leave between steps.

Plain beam search, greedy search and sampling are settings of the same step. The caller loops:

    results = search.advance(the model's logits for `search.frontier()`)

A step waits for the device once, or twice if a request samples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from headsmith_shared.decoding.beams import Beams
from headsmith_shared.decoding.candidates import BestTokens, Candidates, TokenRules, best_tokens
from headsmith_shared.decoding.constraint import Constraint
from headsmith_shared.decoding.result import SearchResult
from headsmith_shared.decoding.sampler import Draw, drawn_tokens
from headsmith_shared.decoding.settings import SearchSettings


class Frontier(NamedTuple):
    """The distinct live hypotheses, in slot order. Groups that agree so far share one row."""

    tokens: Tensor  # Each row's newest token.
    parents: Tensor  # The row of the previous frontier that it extends. A branch is negative.
    slots: Tensor


class Search:
    """The beam searches of a whole batch, advanced together one token at a time."""

    def __init__(self, best: BestTokens = best_tokens) -> None:
        self._best, self._requests = best, dict[int, Beams]()

    def add(
        self,
        slot: int,
        settings: SearchSettings,
        first_token: int | Sequence[int],
        end_tokens: tuple[int, ...],
        constraint: Constraint | None = None,
    ) -> None:
        """Start a search. `first_token` is what the model must read to begin the headline.

        A prompt with branches has one for each, and the groups take the branches in turn.
        """
        first_tokens = [first_token] if isinstance(first_token, int) else first_token
        self._requests[slot] = Beams(settings, first_tokens, end_tokens, constraint)
        self._requests = dict(sorted(self._requests.items()))

    def drop(self, slot: int) -> None:
        del self._requests[slot]

    def frontier(self) -> Frontier:
        tokens, parents, slots = list[int](), list[int](), list[int]()
        for slot, beams in self._requests.items():
            for row in beams.rows:
                row.number = len(tokens)
                tokens.append(row.tokens[-1] if row.tokens else beams.first_tokens[row.parent])
                parents.append(row.parent)
                slots.append(slot)
        return Frontier(*torch.tensor([tokens, parents, slots], dtype=torch.long).unbind())

    def advance(self, logits: Tensor) -> dict[int, SearchResult]:
        """Take one step from the last frontier's logits. Returns the slots that are done."""
        requests = self._requests
        rules = [each for beams in requests.values() for each in beams.token_rules()]
        # Earlier groups penalise at most (groups - 1) * beams tokens, and a group keeps at most
        # `beams`. So groups * beams candidates give the exact answer.
        depth = min(max(each.settings.width for each in requests.values()), logits.size(1))
        by_row, drawn = self._best(logits, rules, depth), self._drawn(logits, rules)
        for slot, beams in requests.items():
            beams.advance(by_row, drawn.get(slot, {}))
        done = [slot for slot, beams in requests.items() if not beams.rows]
        return {slot: requests.pop(slot).result() for slot in done}

    def _drawn(self, logits: Tensor, rules: list[TokenRules]) -> dict[int, dict[int, Candidates]]:
        """The token of each sampled group, by slot and group."""
        draws = {
            (slot, group): Draw(row.number, sampling, beams.draws[group][len(row.tokens)])
            for slot, beams in self._requests.items()
            if (sampling := beams.settings.sampling)
            for group, [(_, row)] in beams.groups.items()
        }
        found: dict[int, dict[int, Candidates]] = {}
        tokens = drawn_tokens(logits, rules, [*draws.values()]) if draws else []
        for (slot, group), each in zip(draws, tokens, strict=True):
            found.setdefault(slot, {})[group] = each
        return found
