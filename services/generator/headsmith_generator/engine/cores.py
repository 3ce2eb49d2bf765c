"""Turns on the CPU. Each int8 model uses all the cores, so two at once would slow each other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_CORES, _NEXT = threading.Lock(), threading.Lock()


@contextmanager
def turn_on_the_cores() -> Iterator[None]:
    with _NEXT:  # Without this, a model could take the cores back before a waiting one woke.
        _CORES.acquire()
    try:
        yield
    finally:
        _CORES.release()
