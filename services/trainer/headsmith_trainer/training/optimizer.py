"""AdamW, whose state is saved by parameter name.

That lets a run resume on any number of workers, and lets fine-tuning continue from the state that
pre-training reached.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor, nn

from headsmith_trainer.recipes.recipe import Recipe

_MOMENTS = ("step", "exp_avg", "exp_avg_sq")


class Optimizer:
    """AdamW for one worker, optionally with its state sharded over the workers (ZeRO stage 1)."""

    def __init__(self, network: nn.Module, recipe: Recipe, *, sharded: bool) -> None:
        self.sharded = sharded
        self._names: dict[Tensor, str] = {
            each: name for name, each in network.named_parameters() if each.requires_grad
        }
        matrices = [each for each in self._names if each.dim() > 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": recipe.weight_decay},
            {"params": [each for each in self._names if each.dim() <= 1], "weight_decay": 0.0},
        ]
        settings: dict[str, Any] = {"lr": 0.0, "fused": True}
        settings |= {"betas": (0.9, recipe.adam_beta2), "eps": recipe.adam_epsilon}
        self._outer: torch.optim.Optimizer
        if sharded:
            from torch.distributed.optim import ZeroRedundancyOptimizer  # Slow to import.

            self._outer = shards = ZeroRedundancyOptimizer(groups, torch.optim.AdamW, **settings)
            self._local: torch.optim.Optimizer = shards.optim
        else:
            self._outer = self._local = torch.optim.AdamW(groups, **settings)

    def at_rate(self, rate: float) -> torch.optim.Optimizer:
        for group in self._outer.param_groups:
            group["lr"] = rate
        return self._outer

    def tensors(self) -> dict[str, Tensor]:
        """Return this worker's shard of the state, with keys such as "norm.bias/exp_avg"."""
        return {
            f"{self._names[parameter]}/{moment}": state[moment].cpu()
            for parameter, state in self._local.state.items()
            for moment in _MOMENTS
        }

    def load(self, paths: list[Path]) -> None:
        """Load this worker's shard from the files that any number of workers wrote."""
        with ExitStack() as opened:
            files = [opened.enter_context(safe_open(path, framework="pt")) for path in paths]
            file_of = {name: file for file in files for name in file.keys()}  # noqa: SIM118
            for parameter in (
                each for group in self._local.param_groups for each in group["params"]
            ):
                names = {moment: f"{self._names[parameter]}/{moment}" for moment in _MOMENTS}
                if file_of:  # There is no state before the first update.
                    self._local.state[parameter] = {
                        moment: file_of[name].get_tensor(name).to(parameter.device, copy=True)
                        for moment, name in names.items()
                    }
