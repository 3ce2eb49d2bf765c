"""The size of the KV cache that an engine preallocates, and so of its largest batch."""

import ctypes
import sys

import psutil
import torch

from headsmith_generator.engine.scheduler import Capacity
from headsmith_generator.options import Limits
from headsmith_shared.cpu.container import memory_limit
from headsmith_shared.decoding.settings import SearchSettings
from headsmith_shared.errors import invalid_setting
from headsmith_shared.model_store.locate import LIGHT_VERIFIER, QUICK_MODEL
from headsmith_shared.models.family import CacheLayout, HeadlineModel
from headsmith_shared.models.loader import LoadedModel

_CPU_TOKEN_BUDGET = 12_288  # Room for the largest legal request.
_CPU_SLOTS = 8  # A CPU gains nothing from a larger batch.
_CPU_CACHE_BYTES = 600e6  # A large model gets fewer slots, since it gains even less.
# One that takes instructions is asked about an article again and again, so it holds several.
_CPU_CACHE_BYTES_TO_ASK_AGAIN = 1.7e9
_CPU_SEARCHES = 3  # Of such a model's, at once. With more, its steps no longer wait for memory.
_GPU_SLOTS = 64
_GPU_PREFILL_BATCH = 16
# It only decides how the start of a burst is admitted. Under a lasting load, the scheduler
# measures the real speed.
_GPU_MARGINAL_COST = 0.15
# Of the free memory, for the KV cache slots. The overflow cache may take as much again.
_GPU_SHARE = 0.4
_SEARCH_BYTES_PER_TOKEN = 4 * 4  # For each beam, the search holds about four rows of float32.
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # From malloc.h.
_KEPT_BYTES = 256 * 1024 * 1024  # Room for one layer's outputs for a long article.
_BYTES_A_WEIGHT = {"float32": 4, "float16": 2, "bfloat16": 2}  # Otherwise it is int8.
_WORKING_BYTES = 2.2e9  # For the KV cache, a prefill and the dictionaries.
_WIDER = 2  # A slot has room for a second search, which is this much wider than the default.


def plan(
    network: HeadlineModel,
    prompt_tokens: int,
    defaults: SearchSettings,
    limits: Limits,
    token_budget: int | None,
    takes_instructions: bool = False,
) -> tuple[CacheLayout, Capacity]:
    rows = _WIDER * defaults.max_rows
    usual = prompt_tokens + defaults.max_rows
    if token_budget and token_budget < usual:
        raise invalid_setting(
            f"a token budget of {token_budget} is too small: a long article needs {usual}"
        )
    if network.device.type == "cuda":
        width, prefill_batch = _WIDER * defaults.width, _GPU_PREFILL_BATCH
        slot_bytes = network.state_bytes(prompt_tokens + rows)
        slot_bytes += width * network.vocabulary_size * _SEARCH_BYTES_PER_TOKEN
        free_bytes, _ = torch.cuda.mem_get_info(network.device)
        slots = max(1, min(_GPU_SLOTS, int(free_bytes * _GPU_SHARE / slot_bytes)))
        token_budget = token_budget or slots * (prompt_tokens + rows)
    else:
        width, prefill_batch = 0, 1
        cache_bytes = _CPU_CACHE_BYTES_TO_ASK_AGAIN if takes_instructions else _CPU_CACHE_BYTES
        slots = min(_CPU_SLOTS, max(2, int(cache_bytes / network.state_bytes(usual))))
        token_budget = token_budget or max(_CPU_TOKEN_BUDGET, prompt_tokens + rows)
    slots = min(slots, token_budget // usual)
    searches = slots
    if takes_instructions and slots > 1:
        searches = slots - 1 if width else min(slots - 1, _CPU_SEARCHES)
    return CacheLayout(slots, prompt_tokens, rows, width), Capacity(
        token_budget,
        limits.max_queue,
        limits.max_wait_seconds,
        slots=slots,
        prefill_batch=prefill_batch,
        packs_slots=bool(width),
        spare_slots=slots - searches,
        marginal_cost=_GPU_MARGINAL_COST if width else 1,
    )


def require_memory_for(model: LoadedModel, precision: str) -> None:
    """Refuse a large model on a CPU now, where the system would kill the process later."""
    needed = model.parameters * _BYTES_A_WEIGHT.get(precision, 1) + _WORKING_BYTES
    if (free := _free_bytes()) < needed:
        raise invalid_setting(
            f"{model.version} needs {needed / 1e9:.1f} GB of memory, and {free / 1e9:.1f} GB is "
            f"free. The light choice, which makes no legal check, is --model {QUICK_MODEL} "
            f"--verifier {LIGHT_VERIFIER}"
        )


def _free_bytes() -> float:
    left = memory_limit() - psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, left)


def share_one_heap() -> None:
    """Have all threads reuse each other's freed memory. glibc would give each a heap to fill."""
    _set_for_malloc(_M_ARENA_MAX, 1)


def reuse_large_buffers() -> None:
    """glibc would map each layer's output afresh, and the page faults are a sixth of a prefill."""
    _set_for_malloc(_M_MMAP_MAX, 0)
    _set_for_malloc(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def _set_for_malloc(parameter: int, value: int) -> None:
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "mallopt"):
        libc.mallopt(parameter, value)
