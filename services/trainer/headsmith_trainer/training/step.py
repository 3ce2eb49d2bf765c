"""The training step, for every model family."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

from headsmith_shared.errors import HeadsmithError, Reason
from headsmith_shared.models.family import HeadlineModel
from headsmith_trainer.data.batches import Batch
from headsmith_trainer.data.rows import Numbers, Rows, cut
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.optimizer import Optimizer
from headsmith_trainer.training.precision import choose_precision
from headsmith_trainer.training.process_group import ProcessGroup


@dataclass(frozen=True)
class Update:
    """The measurements of one optimizer step."""

    loss: float
    tokens: int
    gradient_norm: float | None  # None if float16 overflowed, and the update was skipped.
    loss_scale: float


class Learner:
    """Takes optimizer steps on a network, with micro-batches, mixed precision and DDP."""

    def __init__(self, network: HeadlineModel, recipe: Recipe, group: ProcessGroup) -> None:
        self.network, self.recipe, self.group = network.to(group.device), recipe, group
        if group.device.type == "cuda":  # cuDNN's attention would plan anew for every shape.
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.precision = choose_precision(recipe.precision, network, group.device)
        self.scaler = torch.GradScaler(group.device.type, enabled=self.precision == torch.float16)
        sharded = recipe.shard_optimizer and group.size > 1
        self.optimizer = Optimizer(network, recipe, sharded=sharded)
        wrap_layers(network, recipe)
        self._loss: nn.Module = _Loss(network, recipe.label_smoothing)
        if group.size > 1:
            self._loss = DistributedDataParallel(self._loss, gradient_as_bucket_view=True)

    def autocast(self) -> AbstractContextManager[Any]:
        enabled = self.precision != torch.float32
        return torch.autocast(self.group.device.type, self.precision, enabled)

    def step(self, rows: Rows, numbers: Numbers, step: int, rate: float) -> Update:
        """Make one update from the rows `numbers`.

        Each worker gets them all, and takes its share.
        """
        group, recipe = self.group, self.recipe
        # DPO runs without dropout, which would look like a change from the reference model. So
        # does an adapter, which then learns more from few articles. An RNN stays in training mode,
        # because cuDNN has no backward pass otherwise.
        has_dropout = recipe.stage != "preferences" and not recipe.rank
        for module in self.network.modules():
            module.training = has_dropout or isinstance(module, nn.RNNBase)
        parts = cut(numbers, min(recipe.micro_batch_size, math.ceil(len(numbers) / group.size)))
        mine = {at: rows.batch(parts[at]) for at in range(group.rank, len(parts), group.size)}
        targets, tokens = group.sum(
            sum(each.targets for each in mine.values()), sum(each.tokens for each in mine.values())
        )
        # A worker with no rows must still join the all-reduce, so it runs one with weight 0.
        weight, work = (1 / max(targets, 1), mine) if mine else (0.0, {0: rows.batch(numbers[-1:])})

        total = torch.zeros((), device=group.device)
        for at, batch in work.items():
            # Dropout is seeded by step and micro-batch, so a resumed run repeats it exactly.
            _seed(group.device, recipe.seed, step, at)
            with self._gradient_sync(at == max(work)):
                with self.autocast():
                    loss = self._loss(batch) * weight
                self.scaler.scale(loss * group.size).backward()
            total += loss.detach()
        [mean_loss] = group.sum(total)
        norm = self._update(mean_loss, step, rate)
        return Update(mean_loss, int(tokens), norm, self.scaler.get_scale())

    def _gradient_sync(self, wanted: bool) -> AbstractContextManager[Any]:
        """Skip DDP's all-reduce unless `wanted`, which it is for the last micro-batch."""
        is_distributed = isinstance(self._loss, DistributedDataParallel)
        return self._loss.no_sync() if is_distributed and not wanted else nullcontext()  # type: ignore[operator]

    def _update(self, loss: float, step: int, rate: float) -> float | None:
        optimizer = self.optimizer.at_rate(rate)
        self.scaler.unscale_(optimizer)
        norm = nn.utils.clip_grad_norm_(self.network.parameters(), self.recipe.clip_norm).item()
        # Gradients routinely overflow in float16. That is an error only once the loss scale cannot
        # shrink any further.
        if not math.isfinite(loss) or not (math.isfinite(norm) or self.scaler.get_scale() > 1):
            raise diverged(f"the {'gradient' if math.isfinite(loss) else 'loss'}", step + 1)
        self.scaler.step(optimizer)
        self.scaler.update()
        # With DDP the gradients are views of its buckets, so they are zeroed in place.
        optimizer.zero_grad(set_to_none=self.group.size == 1)
        return norm if math.isfinite(norm) else None


class _Loss(nn.Module):
    """Wraps a batch's loss in a module's `forward`, which DistributedDataParallel requires."""

    def __init__(self, network: HeadlineModel, smoothing: float) -> None:
        super().__init__()
        self.network, self.smoothing = network, smoothing

    def forward(self, batch: Batch) -> Tensor:
        return batch.loss(self.network, self.smoothing)


def wrap_layers(network: HeadlineModel, recipe: Recipe) -> None:
    """Add compilation and gradient checkpointing to each layer, if the recipe asks for them.

    The layers are changed in place, so that parameters keep their names. Without gradients, the
    plain layers run.
    """
    lists = [each for each in network.modules() if isinstance(each, nn.ModuleList)]
    for layer in (layer for each in lists for layer in each):
        trained = torch.compile(layer.forward, dynamic=True) if recipe.compile else layer.forward
        if recipe.gradient_checkpointing:
            trained = partial(checkpoint, trained, use_reentrant=False)
        layer.forward = partial(_forward_by_mode, trained, layer.forward)


def _forward_by_mode(trained: Any, plain: Any, *arguments: Any) -> Any:
    return (trained if torch.is_grad_enabled() else plain)(*arguments)


def _seed(device: torch.device, *position: int) -> None:
    seed = int(np.random.SeedSequence(position).generate_state(1)[0])
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


def diverged(what: str, step: int) -> HeadsmithError:
    return HeadsmithError(
        Reason.INTERNAL,
        f"{what} is not a number at step {step:,}, so training stopped and saved nothing more. "
        "Try a lower learning_rate, more warmup_steps, or precision=bfloat16 or float32",
    )
