"""AdamW, whole or sharded over the workers, with its state stored by parameter name.

So a run can resume on any number of workers, and fine-tuning can take over pre-training's state.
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
    def __init__(self, network: nn.Module, recipe: Recipe, *, sharded: bool) -> None:
        self.sharded = sharded
        self._names: dict[Tensor, str] = {p: name for name, p in network.named_parameters()}
        matrices = [each for each in self._names if each.dim() > 1]
        groups: list[dict[str, Any]] = [
            {"params": matrices, "weight_decay": recipe.weight_decay},
            {"params": [each for each in self._names if each.dim() <= 1], "weight_decay": 0.0},
        ]
        settings: dict[str, Any] = {"lr": 0.0, "fused": True}
        settings |= {"betas": (0.9, recipe.adam_beta2), "eps": recipe.adam_epsilon}
        self._whole: torch.optim.Optimizer
        if sharded:
            from torch.distributed.optim import ZeroRedundancyOptimizer  # It takes a while.

            self._whole = shards = ZeroRedundancyOptimizer(groups, torch.optim.AdamW, **settings)
            self._own: torch.optim.Optimizer = shards.optim
        else:
            self._whole = self._own = torch.optim.AdamW(groups, **settings)

    def at_rate(self, rate: float) -> torch.optim.Optimizer:
        for group in self._whole.param_groups:
            group["lr"] = rate
        return self._whole

    def tensors(self) -> dict[str, Tensor]:
        """This worker's share."""
        return {
            f"{self._names[parameter]}/{moment}": state[moment].cpu()
            for parameter, state in self._own.state.items()
            for moment in _MOMENTS
        }

    def load(self, paths: list[Path]) -> None:
        """This worker's share, from the shares of however many workers wrote them."""
        with ExitStack() as opened:
            files = [opened.enter_context(safe_open(path, framework="pt")) for path in paths]
            homes = {name: file for file in files for name in file.keys()}  # noqa: SIM118
            for parameter in (each for group in self._own.param_groups for each in group["params"]):
                names = {moment: f"{self._names[parameter]}/{moment}" for moment in _MOMENTS}
                if homes:  # There is no state before the first update.
                    self._own.state[parameter] = {
                        moment: homes[name].get_tensor(name).to(parameter.device, copy=True)
                        for moment, name in names.items()
                    }
