"""A figure with its 95% interval."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from headsmith.v1 import evaluator_pb2 as pb

Floats = NDArray[np.float64]
Z = 1.959964  # The normal quantile for a two-sided 95% interval.


@dataclass(frozen=True)
class Estimate:
    """A statistic with its 95% interval, or the reason why either is undefined."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    undefined: str | None = None  # Why there is no value, or no interval.

    @classmethod
    def percent(cls, share: pb.Estimate) -> "Estimate":
        return cls(100 * share.value, 100 * share.low, 100 * share.high)

    def message(self) -> pb.Estimate:
        figures: dict[str, Any] = {"value": self.value, "low": self.low, "high": self.high}
        return pb.Estimate(**figures)

    def text(self, digits: int = 1, *, signed: bool = False) -> str:
        if self.value is None:
            return "undefined"
        spec = f"+z.{digits}f" if signed else f"z.{digits}f"
        interval = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"
