"""The limit that a container puts on this process's memory."""

import math
from pathlib import Path

_LIMIT = Path("/sys/fs/cgroup/memory.max")


def memory_limit() -> float:
    try:
        return int(_LIMIT.read_text())
    except (OSError, ValueError):  # With no limit, the file says "max".
        return math.inf
