"""The workers of a run, of which there may be just one."""

from dataclasses import dataclass

import torch
from torch import Tensor, distributed


@dataclass(frozen=True)
class ProcessGroup:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def is_rank_zero(self) -> bool:
        return self.rank == 0

    def sum(self, *values: float | Tensor) -> list[float]:
        """Each value's sum over the workers. It waits for them all."""
        tensors = [torch.as_tensor(v, dtype=torch.float64, device=self.device) for v in values]
        sums = torch.stack(tensors)
        if self.size > 1:
            distributed.all_reduce(sums)
        return sums.tolist()

    def barrier(self) -> None:
        self.sum(0)
