"""The seam through which rules constrain the search."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_ON_DEVICE = WeakTensorKeyDictionary()  # Each mask's copy, for as long as the mask is in use.


@dataclass(frozen=True)
class LogitBias:
    """The token mask and logit bias for one hypothesis's next token."""

    # A token mask [vocabulary] on the host, true where banned. It must never change, and should be
    # reused, since each one is copied to the device once.
    banned: Tensor | None = None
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
    device = token_scores.device

    def on_device(values: Sequence[float], dtype: torch.dtype = torch.long) -> Tensor:
        return torch.tensor(values, dtype=dtype).to(device, non_blocking=True)

    if masks := {row: each.banned for row, each in by_row.items() if each.banned is not None}:
        distinct: dict[Tensor | None, int] = {None: 0}
        rows = range(len(token_scores))
        order = [distinct.setdefault(masks.get(row), len(distinct)) for row in rows]
        used = [_mask_on(device, each) for each in distinct if each is not None]
        stacked = torch.stack([torch.zeros_like(used[0]), *used])
        token_scores.masked_fill_(stacked[on_device(order)], -torch.inf)

    if biases := [(row, *bias) for row, each in by_row.items() for bias in each.bias.items()]:
        biased, tokens, amounts = zip(*biases, strict=True)
        cells, added = (
            (on_device(biased), on_device(tokens)),
            on_device(amounts, token_scores.dtype),
        )
        token_scores[cells] = (token_scores[cells] + added).clamp(max=0)

    if unfinished := [row for row, logit_bias in by_row.items() if not logit_bias.may_end]:
        ends = end_tokens[unfinished].to(device, non_blocking=True)
        token_scores[on_device(unfinished)[:, None], ends] = token_scores.new_full((), -torch.inf)
    return [row for row, logit_bias in by_row.items() if logit_bias.offers_ending]


def _mask_on(device: torch.device, mask: Tensor) -> Tensor:
    if mask.device == device:
        return mask
    if mask not in _ON_DEVICE:
        _ON_DEVICE[mask] = mask.to(device, non_blocking=True)
    copy: Tensor = _ON_DEVICE[mask]
    return copy
