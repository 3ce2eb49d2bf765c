"""What a stage of the check finds."""

from typing import NamedTuple


class Check(NamedTuple):
    """A measured error, and the most that it may be."""

    name: str
    error: float
    limit: float

    @property
    def passed(self) -> bool:
        return self.error <= self.limit


class Speed(NamedTuple):
    """A timing, with its table and name in the JSON result, and the same in words."""

    table: str
    name: str
    figures: object
    text: str


class Crash(NamedTuple):
    """A stage that did not reach its end."""

    stage: str
    cause: str
