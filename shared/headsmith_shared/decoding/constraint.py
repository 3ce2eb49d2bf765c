"""The seam through which rules constrain the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor


@dataclass(frozen=True)
class LogitBias:
    """The token mask and logit bias for one hypothesis's next token."""

    banned: Tensor | None = None  # A token mask [vocabulary] on the host, true where banned.
    bias: Mapping[int, float] = field(default_factory=dict)  # By token. No sum goes over 0.
    may_end: bool = True
    # Whether to keep a copy that ends here, if the model finds that plausible, as a spare result.
    offers_ending: bool = False


class Constraint(Protocol):
    """The state of a rule along one hypothesis. It is immutable, since beams share a parent."""

    def logit_bias(self) -> LogitBias: ...

    def after(self, token: int) -> "Constraint": ...


def apply_constraints(
    token_scores: Tensor, end_tokens: Tensor, constraints: Sequence[Constraint | None]
) -> list[int]:
    """Mask and bias `token_scores` [hypotheses, vocabulary] in place.

    `end_tokens` is [hypotheses, ends]. Returns the rows whose constraint offers an ending.
    """
    by_row = {row: rule.logit_bias() for row, rule in enumerate(constraints) if rule is not None}
    if masks := {row: each.banned for row, each in by_row.items() if each.banned is not None}:
        # Most rows share a mask, so only the distinct ones go to the device, in one copy.
        free = torch.zeros(token_scores.size(1), dtype=torch.bool)
        distinct: dict[Tensor, int] = {}
        order = [
            distinct.setdefault(masks.get(row, free), len(distinct))
            for row in range(len(token_scores))
        ]
        token_scores.masked_fill_(
            torch.stack([*distinct]).to(token_scores.device)[order], -torch.inf
        )

    biases = [(row, *bias) for row, each in by_row.items() for bias in each.bias.items()]
    if biases:
        rows, tokens, amounts = zip(*biases, strict=True)
        token_scores[rows, tokens] = (
            token_scores[rows, tokens] + token_scores.new_tensor(amounts)
        ).clamp(max=0)

    if unfinished := [row for row, logit_bias in by_row.items() if not logit_bias.may_end]:
        index = end_tokens.new_tensor(unfinished)
        token_scores[index[:, None], end_tokens[index]] = -torch.inf
    return [row for row, logit_bias in by_row.items() if logit_bias.offers_ending]
