"""A figure with its 95% interval."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    undefined: str | None = None  # Why there is no value, or no interval.

    def text(self, digits: int = 1, *, signed: bool = False) -> str:
        if self.value is None:
            return "undefined"
        spec = f"{'+' * signed}z.{digits}f"
        interval = "" if self.low is None else f" ({self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{interval}"
