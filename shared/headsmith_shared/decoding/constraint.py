"""The seam through which rules steer the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class Guidance:
    """What one hypothesis may do next."""

    banned: Tensor | None = None  # [vocabulary] bool, on the host.
    bonus: Mapping[int, float] = field(default_factory=dict)  # Added to scores, up to 0.
    may_end: bool = True
    # Keep the hypothesis ended here as a spare, if the model finds that plausible, and go on too.
    offers_ending: bool = False


class Constraint(Protocol):
    """The state of a rule along one hypothesis. Immutable, since siblings share a parent."""

    def guidance(self) -> Guidance: ...

    def after(self, token: int) -> "Constraint": ...


def apply_constraints(
    gains: Tensor, end_tokens: Tensor, constraints: Sequence[Constraint | None]
) -> list[int]:
    """Steer `gains` [hypotheses, vocabulary] in place. `end_tokens` is [hypotheses, ends].

    Returns the rows that offer an ending.
    """
    guided = {row: rule.guidance() for row, rule in enumerate(constraints) if rule is not None}
    if masks := {row: each.banned for row, each in guided.items() if each.banned is not None}:
        # Most rows share a mask, so only the distinct ones go to the device, in one copy.
        free = torch.zeros(gains.size(1), dtype=torch.bool)
        place: dict[Tensor, int] = {}
        order = [place.setdefault(masks.get(row, free), len(place)) for row in range(len(gains))]
        gains.masked_fill_(torch.stack([*place]).to(gains.device)[order], -torch.inf)

    bonuses = [(row, *bonus) for row, each in guided.items() for bonus in each.bonus.items()]
    if bonuses:
        rows, tokens, amounts = zip(*bonuses, strict=True)
        gains[rows, tokens] = (gains[rows, tokens] + gains.new_tensor(amounts)).clamp(max=0)

    if unfinished := [row for row, guidance in guided.items() if not guidance.may_end]:
        index = end_tokens.new_tensor(unfinished)
        gains[index[:, None], end_tokens[index]] = -torch.inf
    return [row for row, guidance in guided.items() if guidance.offers_ending]
