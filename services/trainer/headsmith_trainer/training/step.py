"""The training step, for every model family."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import structlog
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from headsmith_shared.errors import HeadsmithError, Reason, shorten
from headsmith_shared.models.decoder import Decoder
from headsmith_shared.models.family import HeadlineModel
from headsmith_trainer.data.batches import Batch, ExtractBatch, PackedBatch, PairBatch
from headsmith_trainer.data.rows import Numbers, Rows, cut
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.layers import wrap_layers
from headsmith_trainer.training.optimizer import Optimizer
from headsmith_trainer.training.pace import Pace, choose_pace
from headsmith_trainer.training.precision import choose_precision
from headsmith_trainer.training.process_group import ProcessGroup

log = structlog.get_logger()


@dataclass(frozen=True)
class Update:
    """The measurements of one optimizer step."""

    loss: float
    tokens: int
    gradient_norm: float | None  # None if float16 overflowed, and the update was skipped.
    loss_scale: float


class Learner:
    """Takes optimizer steps on a network, with micro-batches, mixed precision and DDP."""

    pace: Pace  # It is chosen at the first step, or before that by `fit_to`.

    def __init__(self, network: HeadlineModel, recipe: Recipe, group: ProcessGroup) -> None:
        self.network, self.recipe, self.group = network.to(group.device), recipe, group
        if group.device.type == "cuda":  # cuDNN's attention would plan anew for every shape.
            torch.backends.cuda.enable_cudnn_sdp(False)
        self.precision = choose_precision(recipe.precision, network, group.device)
        self.scaler = torch.GradScaler(group.device.type, enabled=self.precision == torch.float16)
        sharded = recipe.shard_optimizer and group.size > 1
        self.optimizer = Optimizer(network, recipe, sharded=sharded)
        self._own_loss = _Loss(network, recipe.label_smoothing)
        self._loss: nn.Module = self._own_loss
        if group.size > 1:
            self._loss = DistributedDataParallel(self._loss, gradient_as_bucket_view=True)

    def autocast(self) -> AbstractContextManager[Any]:
        enabled = self.precision != torch.float32
        return torch.autocast(self.group.device.type, self.precision, enabled)

    def fit_to(self, rows: Rows) -> None:
        """Choose the pace for the longest of these rows, if none has been chosen yet."""
        if hasattr(self, "pace"):
            return

        def loss_of(copies: int) -> Tensor:
            with self.autocast():
                loss: Tensor = self._own_loss(_largest(rows, copies, self.recipe.headline_tokens))
            return loss

        self._set_training_mode()
        undo = self._take(choose_pace(self.network, self.recipe, self.group, loss_of))
        if self.pace.compile and self.recipe.compile is None and not self._can_run(loss_of):
            undo()
            self._take(self.pace._replace(compile=False))

    def _take(self, pace: Pace) -> Callable[[], None]:
        self.pace = pace
        self._own_loss.is_compiled = pace.compile and self.group.device.type == "cuda"
        recomputed = pace.gradient_checkpointing
        return wrap_layers(self.network, recomputed=recomputed, compiled=pace.compile)

    def _can_run(self, loss_of: Callable[[int], Tensor]) -> bool:
        """Whether compiled passes work for all the workers. They leave no gradients behind."""
        trained, works = [each for each in self.network.parameters() if each.requires_grad], True
        try:
            torch.autograd.grad(loss_of(self.pace.micro_batch_size), trained, allow_unused=True)
        except Exception as error:  # The compilers raise nothing narrower.
            log.warning("training without compiling, which is slower", cause=shorten(error))
            works = False
        return bool(self.group.least(works))

    def step(self, rows: Rows, numbers: Numbers, step: int, rate: float) -> Update:
        """Make one update from the rows `numbers`.

        Each worker gets them all, and takes its share.
        """
        group, recipe = self.group, self.recipe
        self.fit_to(rows)
        self._set_training_mode()
        parts = cut(numbers, min(self.pace.micro_batch_size, math.ceil(len(numbers) / group.size)))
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

    def _set_training_mode(self) -> None:
        # DPO runs without dropout, which would look like a change from the reference model. So
        # does an adapter, which then learns more from few articles. An RNN stays in training mode,
        # because cuDNN has no backward pass otherwise.
        has_dropout = self.recipe.stage != "preferences" and not self.recipe.rank
        for module in self.network.modules():
            module.training = has_dropout or isinstance(module, nn.RNNBase)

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
        self.network, self.smoothing, self.is_compiled = network, smoothing, False

    def forward(self, batch: Batch) -> Tensor:
        network = self.network
        if self.is_compiled and isinstance(batch, PackedBatch) and isinstance(network, Decoder):
            # This import takes a second, which only such a run should pay.
            from headsmith_trainer.training.compiled_loss import LEAST_HEAD_SIZE, compiled_loss

            if network.cache_shape.head_size >= LEAST_HEAD_SIZE:
                return compiled_loss(network, batch, self.smoothing)
        return batch.loss(network, self.smoothing)


def _largest(rows: Rows, copies: int, headline_tokens: int) -> Batch:
    """Copies of the longest row, with the longest headline that any may have."""
    batch = rows.batch(np.repeat(rows.lengths.argmax(), copies))
    if isinstance(batch, PairBatch) and not isinstance(batch, ExtractBatch):
        return replace(batch, headlines=[batch.headlines[0][:1] * headline_tokens] * copies)
    return batch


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
