"""Triton kernels for a decode step: attention over the tree KV cache, RMS norm, gating and rotary.

They take the tensors that `PaddedStep` and the swappable layers already have. With
TRITON_INTERPRET=1 they run on a CPU, in float32 or float16.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _attend(
    queries, new_keys, new_values, keys, values, out, places, distances, lengths, bias,
    q_slot, q_head, q_row, k_slot, k_head, k_row, v_slot, v_head, v_row, cache_slot, cache_head,
    capacity, columns, bias_head, scale,
    ROWS: tl.constexpr, GROUP: tl.constexpr, SIZE: tl.constexpr,
    STACK: tl.constexpr, WIDE: tl.constexpr, BLOCK: tl.constexpr,
    IS_TREE: tl.constexpr, HAS_BIAS: tl.constexpr, SPLIT: tl.constexpr,
):  # fmt: skip
    """One program takes one slot and one key head, with all the query heads that share it."""
    slot, shared = tl.program_id(0).to(tl.int64), tl.program_id(1)
    stacked, channel = tl.program_id(2) * STACK + tl.arange(0, STACK), tl.arange(0, WIDE)[None, :]
    head, row = shared * GROUP + stacked // ROWS, stacked % ROWS
    is_row = (stacked < GROUP * ROWS)[:, None]
    is_real = is_row & (channel < SIZE)
    base = slot * cache_slot + shared * cache_head + channel
    if IS_TREE:
        # Each program stores all the slot's new rows, so none waits for another.
        new = tl.arange(0, SPLIT)
        place = tl.load(places + slot * ROWS + new, new < ROWS, capacity)
        is_new = (place < capacity)[:, None] & (channel < SIZE)
        key = tl.load(
            new_keys + slot * k_slot + shared * k_head + new[:, None] * k_row + channel, is_new
        )
        value = tl.load(
            new_values + slot * v_slot + shared * v_head + new[:, None] * v_row + channel, is_new
        )
        tl.store(keys + base + place[:, None] * SIZE, key, is_new)
        tl.store(values + base + place[:, None] * SIZE, value, is_new)
        tl.debug_barrier()
        length = tl.max(tl.where(place < capacity, place + 1, 1)).to(tl.int32)
    else:
        length = tl.load(lengths + slot).to(tl.int32)
    query = tl.load(
        queries + slot * q_slot + (head * q_head + row * q_row)[:, None] + channel, is_real, 0.0
    )
    most, total = tl.full([STACK], -1e30, tl.float32), tl.zeros([STACK], tl.float32)
    mixed = tl.zeros([STACK, WIDE], tl.float32)
    for start in range(0, length, BLOCK):
        token = start + tl.arange(0, BLOCK)
        is_stored = (token < length)[:, None] & (channel < SIZE)
        block = tl.load(keys + base + token[:, None] * SIZE, is_stored, 0.0)
        scores = tl.dot(query, tl.trans(block), input_precision="ieee") * scale
        visible = is_row & (token < length)[None, :]
        if IS_TREE:
            back = tl.load(
                distances + ((slot * ROWS + row) * columns)[:, None] + token[None, :], visible, -1
            )
            visible = back >= 0
            if HAS_BIAS:
                scores += tl.load(bias + head[:, None] * bias_head + back, visible, 0.0).to(
                    tl.float32
                )
        scores = tl.where(visible, scores, -float("inf"))
        higher = tl.maximum(most, tl.max(scores, 1))
        weights, fade = tl.exp(scores - higher[:, None]), tl.exp(most - higher)
        block = tl.load(values + base + token[:, None] * SIZE, is_stored, 0.0)
        mixed = tl.dot(
            weights.to(block.dtype), block, mixed * fade[:, None], input_precision="ieee"
        )
        most, total = higher, total * fade + tl.sum(weights, 1)
    heads = tl.num_programs(1) * GROUP
    target = out + (((slot * ROWS + row) * heads + head) * SIZE)[:, None] + channel
    tl.store(target, mixed / tl.maximum(total, 1e-30)[:, None], is_real)


class Tree(NamedTuple):
    """Where a step's new rows are stored, and what each attends to."""

    places: Tensor | None = None  # [slots, rows]. A padding row's place is `capacity`.
    capacity: int = 0
    distances: Tensor | None = None  # [slots, rows, tokens]
    bias: Tensor | None = None  # [heads, distance]


def attend(
    queries: Tensor,  # [slots, heads, rows, size]
    cache: Tensor,  # [2, slots, key heads, tokens, size], one layer of a KV cache.
    scale: float,
    *,
    lengths: Tensor | None = None,  # [slots], for cross-attention.
    new: tuple[Tensor, Tensor] | None = None,  # Keys and values to store, for self-attention.
    tree: Tree | None = None,  # For self-attention too.
) -> Tensor:
    """It reads only the tokens that a slot holds, so a graph needs no bucket for their number."""
    slots, heads, rows, size = queries.shape
    keys, values = cache.unbind()
    places, capacity, distances, bias = tree or Tree()
    group = heads // keys.size(1)
    new_keys, new_values = new or (queries, queries)
    out = queries.new_empty(slots, rows, heads, size)  # So that merging the heads copies nothing.
    # A small batch has too few programs to fill the device, so there its stacked rows are split.
    stack = 16 if slots * heads <= 128 else min(64, max(16, triton.next_power_of_2(group * rows)))
    wide = max(16, triton.next_power_of_2(size))
    _attend[slots, keys.size(1), triton.cdiv(group * rows, stack)](
        queries, new_keys, new_values, keys, values, out, places, distances, lengths, bias,
        *queries.stride()[:3], *new_keys.stride()[:3], *new_values.stride()[:3], *keys.stride()[:2],
        capacity, 0 if distances is None else distances.size(2),
        0 if bias is None else bias.stride(0),
        scale, rows, group, size, stack, wide,
        128 if slots * heads <= 128 and queries.itemsize == 2 and wide <= 128 else 64,
        new is not None, bias is not None, triton.next_power_of_2(rows), num_stages=2,
    )  # fmt: skip
    return out.transpose(1, 2)


@triton.jit
def _rms_norm(hidden, weight, out, width, epsilon, WIDE: tl.constexpr):
    channel = tl.arange(0, WIDE)
    at, is_real = tl.program_id(0).to(tl.int64) * width + channel, channel < width
    row = tl.load(hidden + at, is_real, 0.0).to(tl.float32)
    normed = row * tl.rsqrt(tl.sum(row * row) / width + epsilon)
    tl.store(out + at, normed * tl.load(weight + channel, is_real).to(tl.float32), is_real)


def rms_norm(hidden: Tensor, weight: Tensor, epsilon: float) -> Tensor:
    """The result has the weight's type, as T5's float32 residual stream needs."""
    hidden, width = hidden.contiguous(), len(weight)
    out = torch.empty_like(hidden, dtype=weight.dtype)
    _rms_norm[hidden.numel() // width,](
        hidden, weight, out, width, epsilon, triton.next_power_of_2(width)
    )
    return out


@triton.jit
def _gate(hidden, out, width, IS_SILU: tl.constexpr, BLOCK: tl.constexpr):
    row, channel = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    gate = tl.load(hidden + 2 * row * width + channel, channel < width).to(tl.float32)
    value = tl.load(hidden + (2 * row + 1) * width + channel, channel < width).to(tl.float32)
    # GELU's tanh form is x * sigmoid(2 * sqrt(2 / pi) * (x + 0.044715 * x^3)).
    inner = gate if IS_SILU else 1.5957691216 * (gate + 0.044715 * gate * gate * gate)
    tl.store(out + row * width + channel, gate * tl.sigmoid(inner) * value, channel < width)


def gate(hidden: Tensor, *, is_silu: bool) -> Tensor:
    hidden, width = hidden.contiguous(), hidden.size(-1) // 2
    out = hidden.new_empty(*hidden.shape[:-1], width)
    _gate[out.numel() // width, triton.cdiv(width, 1024)](hidden, out, width, is_silu, 1024)
    return out


@triton.jit
def _rotate(
    heads, cos, sin, out, h_batch, h_head, h_token, a_batch, count, half,
    HEADS: tl.constexpr, HALF: tl.constexpr,
):  # fmt: skip
    token, batch = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    head, pair = tl.arange(0, HEADS)[:, None], tl.arange(0, HALF)[None, :]
    is_real = (head < count) & (pair < half)
    source = heads + batch * h_batch + head * h_head + token * h_token + pair
    first, second = (
        tl.load(source, is_real).to(tl.float32),
        tl.load(source + half, is_real).to(tl.float32),
    )
    angle = batch * a_batch + token * half + pair
    c, s = tl.load(cos + angle, pair < half), tl.load(sin + angle, pair < half)
    target = out + ((batch * tl.num_programs(0) + token) * count + head) * 2 * half + pair
    tl.store(target, first * c - second * s, is_real)
    tl.store(target + half, second * c + first * s, is_real)


def rotate(heads: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """`heads` is [batch, heads, length, size], and the angles [batch or 1, length, size / 2]."""
    batch, count, length, size = heads.shape
    out = heads.new_empty(batch, length, count, size)
    _rotate[length, batch](
        heads, cos, sin, out, *heads.stride()[:3], cos.stride(0) if len(cos) > 1 else 0, count,
        size // 2, triton.next_power_of_2(count), triton.next_power_of_2(size // 2),
    )  # fmt: skip
    return out.transpose(1, 2)
