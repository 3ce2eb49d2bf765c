"""Giving back the memory of a model that is no longer used."""

import gc
import threading

import torch

from headsmith_shared.cpu.heap import trim_heap

# Held while a CUDA graph is captured. Freeing the device's memory meanwhile would break that.
CAPTURING = threading.RLock()


def return_freed_memory() -> None:
    """A network has cycles, so only a collection frees it. glibc and torch would then keep it."""
    with CAPTURING:
        gc.collect()
        torch.cuda.empty_cache()
    trim_heap()
