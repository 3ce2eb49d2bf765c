"""The result of one comparison."""

from typing import NamedTuple


class Check(NamedTuple):
    """A measured error, and the most that it may be."""

    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit
