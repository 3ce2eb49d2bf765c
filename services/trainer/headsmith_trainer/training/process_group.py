"""The process group of a run's workers."""

from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    """One worker's device and rank, and the collective operations. The group's size may be 1."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def sum(self, *values: float | Tensor) -> list[float]:
        """All-reduce: wait for all the workers, and return each value's sum over them."""
        tensors = [torch.as_tensor(v, dtype=torch.float64, device=self.device) for v in values]
        sums = torch.stack(tensors)
        if self.size > 1:
            distributed.all_reduce(sums)
        return sums.tolist()

    def least(self, value: int) -> int:
        """Wait for all the workers, and return the least of their values."""
        by_rank = [value if rank == self.rank else 0 for rank in range(self.size)]
        return int(min(self.sum(*by_rank)))

    def barrier(self) -> None:
        self.sum(0)
