"""Where a model runs, and on how many threads."""

import re

import torch
from joblib import cpu_count

from headsmith_shared.errors import invalid_setting, shorten


def choose_device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if name == "cpu":
        return torch.device("cpu")
    if not (match := re.fullmatch(r"cuda(?::(\d{1,3}))?", name)):
        raise invalid_setting(
            f"device must be auto, cpu, cuda or cuda:N, not {shorten(name, 40)!r}"
        )
    index, available = int(match[1] or 0), torch.cuda.device_count()
    if index >= available:
        raise invalid_setting(
            f"device {name} is not available: torch sees {available} CUDA devices"
        )
    return torch.device("cuda", index)


def limit_threads(threads: int | None) -> None:
    """Keep within the container's CPU quota, past which throttled threads stall the rest."""
    torch.set_num_threads(threads or min(torch.get_num_threads(), cpu_count()))
