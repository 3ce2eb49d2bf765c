"""From logits to each row's best next tokens: all the work that is as wide as the vocabulary.

It stays on the device of the logits, and its result comes to the host in one copy.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor
from torch.utils.weak import WeakTensorKeyDictionary

_ON_DEVICE = WeakTensorKeyDictionary()  # Each mask's copy, for as long as the mask is in use.


class TokenRules(NamedTuple):
    """What turns one row's log-probabilities into scores."""

    banned: Tensor | None  # As in `LogitBias`.
    amounts: Mapping[int, float]  # What is added, by token. No score goes over 0.
    asked: Sequence[int]  # Tokens whose log-probabilities are wanted, whatever their rank.


class Candidates(NamedTuple):
    """What the search needs to know of one row's next token."""

    tokens: list[int]  # The best first, as are the next two.
    scores: list[float]
    log_probs: list[float]
    entropy: float
    asked: Sequence[float] = ()


# Takes logits [rows, vocabulary], each row's rules, and how many tokens to give for each.
BestTokens = Callable[[Tensor, Sequence[TokenRules], int], list[Candidates]]


def best_tokens(logits: Tensor, rules: Sequence[TokenRules], depth: int) -> list[Candidates]:
    log_probs = logits.float().log_softmax(-1)
    scores, tokens = scores_of(log_probs, rules).topk(depth)
    most = max(len(each.asked) for each in rules)
    asked = on_device([[*each.asked, *[0] * (most - len(each.asked))] for each in rules], logits)
    return to_host(log_probs, tokens, scores, asked, rules)


def scores_of(log_probs: Tensor, rules: Sequence[TokenRules]) -> Tensor:
    scores, distinct = log_probs.clone(), dict[Tensor | None, int]({None: 0})
    order = [distinct.setdefault(each.banned, len(distinct)) for each in rules]
    if masks := [_mask_on(scores.device, each) for each in distinct if each is not None]:
        stacked = torch.stack([torch.zeros_like(masks[0]), *masks])
        scores.masked_fill_(stacked[on_device(order, scores)], -torch.inf)
    if cells := [(row, *cell) for row, each in enumerate(rules) for cell in each.amounts.items()]:
        rows, tokens, amounts = zip(*cells, strict=True)
        at = on_device(rows, scores), on_device(tokens, scores)
        scores[at] = (scores[at] + on_device(amounts, scores, torch.float32)).clamp(max=0)
    return scores


def to_host(
    log_probs: Tensor, tokens: Tensor, scores: Tensor, asked: Tensor, rules: Sequence[TokenRules]
) -> list[Candidates]:
    entropy, wanted = _entropy(log_probs)[:, None], log_probs.gather(1, asked)
    # Float32 holds any token's number exactly.
    parts = [tokens.float(), scores, log_probs.gather(1, tokens), entropy, wanted]
    return unpacked(torch.cat(parts, dim=1).cpu(), tokens.size(1), rules)


def unpacked(table: Tensor, depth: int, rules: Sequence[TokenRules]) -> list[Candidates]:
    """Each row of the table has the fields of `Candidates`, side by side."""
    array, scalar = table.numpy(), 3 * depth
    if (array != array).any():  # Normalising spreads one NaN over its whole row.
        raise FloatingPointError("the model's output is not a number")
    return [
        Candidates(
            tokens,
            row[depth : 2 * depth],
            row[2 * depth : scalar],
            row[scalar],
            row[scalar + 1 : scalar + 1 + len(each.asked)],
        )
        for tokens, row, each in zip(
            array[:, :depth].astype(int).tolist(), array.tolist(), rules, strict=True
        )
    ]


def on_device(values: Sequence[object], like: Tensor, dtype: torch.dtype = torch.long) -> Tensor:
    return torch.tensor(values, dtype=dtype).to(like.device, non_blocking=True)


def _entropy(log_probs: Tensor) -> Tensor:
    terms = log_probs.exp().mul_(log_probs)  # An impossible token is 0 × -inf.
    # torch shares a lone row's sum among threads, which rounds it otherwise than in a batch.
    return -terms.expand(max(2, len(terms)), -1).nansum(-1)[: len(terms)]


def _mask_on(device: torch.device, mask: Tensor) -> Tensor:
    if mask.device == device:
        return mask
    if mask not in _ON_DEVICE:
        _ON_DEVICE[mask] = mask.to(device, non_blocking=True)
    copy: Tensor = _ON_DEVICE[mask]
    return copy
