"""The seam through which rules steer the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class LogitBias:
    """What one hypothesis may do next."""

    banned: Tensor | None = None  # [vocabulary] bool, on the host.
    bonus: Mapping[int, float] = field(default_factory=dict)  # Added to scores, up to 0.
    may_end: bool = True
    # Keep the hypothesis ended here as a spare, if the model finds that plausible, and go on too.
    offers_ending: bool = False


class Constraint(Protocol):
    """The state of a rule along one hypothesis. Immutable, since siblings share a parent."""

    def logit_bias(self) -> LogitBias: ...

    def after(self, token: int) -> "Constraint": ...


def apply_constraints(
    token_scores: Tensor, end_tokens: Tensor, constraints: Sequence[Constraint | None]
) -> list[int]:
    """Steer `gains` [hypotheses, vocabulary] in place. `end_tokens` is [hypotheses, ends].

    Returns the rows that offer an ending.
    """
    guided = {row: rule.logit_bias() for row, rule in enumerate(constraints) if rule is not None}
    if masks := {row: each.banned for row, each in guided.items() if each.banned is not None}:
        # Most rows share a mask, so only the distinct ones go to the device, in one copy.
        free = torch.zeros(token_scores.size(1), dtype=torch.bool)
        place: dict[Tensor, int] = {}
        order = [
            place.setdefault(masks.get(row, free), len(place)) for row in range(len(token_scores))
        ]
        token_scores.masked_fill_(torch.stack([*place]).to(token_scores.device)[order], -torch.inf)

    bonuses = [(row, *bonus) for row, each in guided.items() for bonus in each.bonus.items()]
    if bonuses:
        rows, tokens, amounts = zip(*bonuses, strict=True)
        token_scores[rows, tokens] = (
            token_scores[rows, tokens] + token_scores.new_tensor(amounts)
        ).clamp(max=0)

    if unfinished := [row for row, logit_bias in guided.items() if not logit_bias.may_end]:
        index = end_tokens.new_tensor(unfinished)
        token_scores[index[:, None], end_tokens[index]] = -torch.inf
    return [row for row, logit_bias in guided.items() if logit_bias.offers_ending]
