"""How much an engine sets aside when it starts, and so how large its batch can be."""

import ctypes
import gc
import sys

import torch

from headsmith_generator.engine.scheduler import Capacity
from headsmith_generator.options import Limits
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import invalid_setting
from headsmith_shared.models.family import CacheLayout, HeadlineModel

_CPU_TOKEN_BUDGET = 12_288  # Room for the largest legal request.
_CPU_LANES = 8  # A CPU gains nothing from a larger batch.
_GPU_LANES = 64
_GPU_PROMPTS_AT_ONCE = 16
# A guess, which only decides how the first moments of a burst are admitted: a load that lasts
# teaches the scheduler its real speed.
_GPU_MARGINAL_COST = 0.15
# Of the free memory, for the lanes. Requests that outgrow a lane may take as much again.
_GPU_SHARE = 0.4
_SEARCH_BYTES_PER_WORD = 4 * 4  # For each beam, the search holds about four rows of float32.
_WIDER = 2  # A lane has room for a search this much wider than the default, as a second one is.


def plan(
    network: HeadlineModel,
    prompt_tokens: int,
    defaults: SearchSettings,
    limits: Limits,
    token_budget: int | None,
) -> tuple[CacheLayout, Capacity]:
    rows = _WIDER * defaults.max_rows
    usual = prompt_tokens + defaults.max_rows
    if token_budget and token_budget < usual:
        raise invalid_setting(
            f"a token budget of {token_budget} is too small: a long article needs {usual}"
        )
    if network.device.type == "cuda":
        width, at_once = _WIDER * defaults.width, _GPU_PROMPTS_AT_ONCE
        lane_bytes = network.state_bytes(prompt_tokens + rows)
        lane_bytes += width * network.vocabulary_size * _SEARCH_BYTES_PER_WORD
        free_bytes, _ = torch.cuda.mem_get_info(network.device)
        lanes = max(1, min(_GPU_LANES, int(free_bytes * _GPU_SHARE / lane_bytes)))
        token_budget = token_budget or lanes * (prompt_tokens + rows)
    else:
        width, at_once, lanes = 0, 1, _CPU_LANES
        token_budget = token_budget or max(_CPU_TOKEN_BUDGET, prompt_tokens + rows)
    lanes = min(lanes, token_budget // usual)
    return CacheLayout(lanes, prompt_tokens, rows, width), Capacity(
        token_budget,
        limits.max_queue,
        limits.max_wait_seconds,
        slots=lanes,
        prompts_at_once=at_once,
        packs_slots=bool(width),
        marginal_cost=_GPU_MARGINAL_COST if width else 1,
    )


def return_freed_memory() -> None:
    """glibc and torch would keep what loading, or retiring a model, has freed."""
    gc.collect()
    torch.cuda.empty_cache()
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
