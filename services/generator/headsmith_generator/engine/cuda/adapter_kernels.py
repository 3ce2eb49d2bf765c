"""Triton kernels that add each group of rows' low-rank update to a linear layer's output.

They follow Punica (Chen and others, 2023). A group with no adapter leaves both at once, so its
output keeps every bit. There are no atomics, so its result does not depend on the other groups.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

_SPLITS = 8  # One group's product is too small to fill the device unless its inputs are split.
_INPUT_BLOCK = 128


@triton.jit
def _shrink(
    hidden, down, partial_sums, places, rows, inputs, chunk,
    ROWS: tl.constexpr, RANK: tl.constexpr, SPLITS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    slot, split = tl.program_id(0).to(tl.int64), tl.program_id(1)
    place = tl.load(places + slot).to(tl.int64)
    if place >= 0:
        row, rank = tl.arange(0, ROWS)[:, None], tl.arange(0, RANK)
        total = tl.zeros([ROWS, RANK], tl.float32)
        for start in range(split * chunk, (split + 1) * chunk, BLOCK):
            column = start + tl.arange(0, BLOCK)[None, :]
            x = tl.load(
                hidden + (slot * rows + row) * inputs + column,
                (row < rows) & (column < inputs),
                0.0,
            )
            w = tl.load(
                down + (place * RANK + rank[:, None]) * inputs + column, column < inputs, 0.0
            )
            total = tl.dot(x, tl.trans(w), total, input_precision="ieee")
        tl.store(
            partial_sums + ((slot * SPLITS + split) * ROWS + row) * RANK + rank[None, :], total
        )


@triton.jit
def _expand(
    partial_sums, up, out, places, rows, outputs,
    ROWS: tl.constexpr, RANK: tl.constexpr, SPLITS: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    slot = tl.program_id(0).to(tl.int64)
    place = tl.load(places + slot).to(tl.int64)
    if place >= 0:
        row, rank = tl.arange(0, ROWS)[:, None], tl.arange(0, RANK)
        column = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)[None, :]
        low = tl.zeros([ROWS, RANK], tl.float32)
        for split in tl.static_range(SPLITS):
            low += tl.load(
                partial_sums + ((slot * SPLITS + split) * ROWS + row) * RANK + rank[None, :]
            )
        w = tl.load(up + (place * RANK + rank[:, None]) * outputs + column, column < outputs, 0.0)
        target, is_real = (
            out + (slot * rows + row) * outputs + column,
            (row < rows) & (column < outputs),
        )
        base = tl.load(target, is_real, 0.0).to(tl.float32)
        tl.store(target, tl.dot(low.to(w.dtype), w, base, input_precision="ieee"), is_real)


def add_updates(hidden: Tensor, out: Tensor, down: Tensor, up: Tensor, places: Tensor) -> None:
    """`hidden` and `out` are [groups, rows, width], and `places` [groups] index `down` and `up`.

    Those are [places, rank, inputs or outputs]. A negative place is no adapter.
    """
    (groups, rows, inputs), outputs, rank = hidden.shape, out.size(-1), down.size(1)
    tall = max(16, triton.next_power_of_2(rows))
    sums = hidden.new_empty(groups, _SPLITS, tall, rank, dtype=torch.float32)
    chunk = triton.cdiv(inputs, _SPLITS * _INPUT_BLOCK) * _INPUT_BLOCK
    _shrink[groups, _SPLITS](
        hidden, down, sums, places, rows, inputs, chunk, tall, rank, _SPLITS, _INPUT_BLOCK
    )
    block = 128 if groups <= 4 else 512
    _expand[groups, triton.cdiv(outputs, block)](
        sums, up, out, places, rows, outputs, tall, rank, _SPLITS, block
    )
