"""The search's `best_tokens` on kernels/candidates.c, whose structure is repeated here."""

from array import array
from collections.abc import Sequence
from ctypes import CDLL, Structure, c_void_p, pointer

import torch
from torch import Tensor

from headsmith_shared.cpu.layers import checked_rows
from headsmith_shared.cpu.library import sizes
from headsmith_shared.decoding.candidates import Candidates, TokenRules, unpacked


class _Choice(Structure):
    """All the arguments of the kernel."""

    _fields_ = (
        ("logits", c_void_p),
        *sizes("rows", "vocabulary", "depth", "most_asked"),
        *((name, c_void_p) for name in ("rules", "tokens", "asked", "amounts", "table")),
    )


def native_best_tokens(
    kernels: CDLL, logits: Tensor, rules: Sequence[TokenRules], depth: int
) -> list[Candidates]:
    logits, (rows, size) = checked_rows(logits.float()), logits.shape
    masks = {id(each.banned): each.banned for each in rules}
    addresses = {key: _address(mask, size) for key, mask in masks.items()}
    ends, tokens, asked, amounts = array("q"), array("q"), array("q"), array("f")
    for each in rules:
        tokens.extend(each.amounts)
        amounts.extend(each.amounts.values())
        asked.extend(each.asked)
        ends.extend((addresses[id(each.banned)], len(tokens), len(asked)))
    named = tokens + asked
    if len(rules) != rows or not 0 <= min(named, default=0) <= max(named, default=0) < size:
        raise ValueError(f"the rules do not fit logits of shape {tuple(logits.shape)}")
    most_asked = max(len(each.asked) for each in rules)
    table = torch.zeros(rows, 3 * depth + 1 + most_asked)
    arrays = (each.buffer_info()[0] for each in (ends, tokens, asked, amounts))
    choice = _Choice(logits.data_ptr(), rows, size, depth, most_asked, *arrays, table.data_ptr())
    kernels.best_tokens(pointer(choice), torch.get_num_threads())
    return unpacked(table, depth, rules)


def _address(mask: Tensor | None, size: int) -> int:
    if mask is None:
        return 0
    if mask.dtype != torch.bool or mask.shape != (size,) or not mask.is_contiguous():
        raise ValueError(f"a token mask must be {size} truth values")
    return mask.data_ptr()
