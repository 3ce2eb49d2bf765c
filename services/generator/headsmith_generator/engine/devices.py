"""Where a model runs, in what precision, and how much it may hold there."""

import re

import torch

from headsmith_shared.cpus import cpu_quota
from headsmith_shared.errors import brief, invalid_setting
from headsmith_shared.models.family import HeadlineModel
from headsmith_shared.models.linear import PackedLinear, swap_linear_layers

_PRECISIONS = {"float32": torch.float32, "float16": torch.float16, "bfloat16": torch.bfloat16}
# Room for the largest legal request. A CPU gains nothing from a batch larger than this holds.
_CPU_TOKEN_BUDGET = 12_288
# Attention runs article by article, so a step slows as the batch grows, whatever memory is free.
_MAX_GPU_TOKEN_BUDGET = 65_536
_GPU_SHARE = 0.5  # The rest is left for activations.
# The search holds about six float32 rows of the vocabulary for each beam of 48 tokens.
_SEARCH_BYTES_PER_WORD_AND_TOKEN = 6 * 4 / 48


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d{1,3}))?", name)):
        raise invalid_setting(f"device must be auto, cpu, cuda or cuda:N, not {brief(name, 40)!r}")
    index, available = int(match[1] or 0), torch.cuda.device_count()
    if index >= available:
        raise invalid_setting(
            f"device {name} is not available: torch sees {available} CUDA devices"
        )
    return torch.device("cuda", index)


def parse_precision(name: str) -> torch.dtype | None:
    """None for "auto", which depends on the device and the model."""
    if name != "auto" and name not in _PRECISIONS:
        raise invalid_setting(
            f"precision must be auto, {', '.join(_PRECISIONS)}, not {brief(name, 40)!r}"
        )
    return _PRECISIONS.get(name)


def limit_threads(threads: int | None) -> None:
    """More threads than the quota allows would be throttled in turn, each stalling the rest."""
    if threads is None:
        threads = torch.get_num_threads()
        if quota := cpu_quota():
            threads = min(threads, max(1, int(quota)))
    torch.set_num_threads(threads)


def place(network: HeadlineModel, device: torch.device, dtype: torch.dtype | None) -> torch.dtype:
    """Make the network ready for serving, and no longer fit for training."""
    dtype = dtype or best_precision(network, device)
    network.requires_grad_(False)
    network.set_precision(dtype)
    try:
        network.to(device)
    except torch.OutOfMemoryError:
        raise invalid_setting(f"the model does not fit in the free memory of {device}") from None
    if device.type == "cpu" and dtype == torch.float32 and PackedLinear.works():
        swap_linear_layers(network, PackedLinear)
    return dtype


def best_precision(network: HeadlineModel, device: torch.device) -> torch.dtype:
    if device.type == "cpu":
        return torch.float32
    has_bfloat16 = torch.cuda.get_device_capability(device) >= (8, 0)
    return next(each for each in network.half_precisions if each != torch.bfloat16 or has_bfloat16)


def default_token_budget(network: HeadlineModel) -> int:
    if network.device.type == "cpu":
        return _CPU_TOKEN_BUDGET
    free_bytes, _ = torch.cuda.mem_get_info(network.device)
    per_token = network.state_bytes(1) + network.vocabulary_size * _SEARCH_BYTES_PER_WORD_AND_TOKEN
    return min(int(free_bytes * _GPU_SHARE / per_token), _MAX_GPU_TOKEN_BUDGET)
