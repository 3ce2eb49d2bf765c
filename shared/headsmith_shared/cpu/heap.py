"""Giving freed memory back to the system, which glibc would otherwise keep."""

import ctypes
import sys


def trim_heap() -> None:
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "malloc_trim"):
        libc.malloc_trim(0)
