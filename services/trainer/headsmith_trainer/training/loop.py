"""The training loop of one worker, from the run's last checkpoint to its last step."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from safetensors import SafetensorError

from headsmith_shared.model_store.adapter_folder import BASE_WEIGHTS
from headsmith_shared.storage.filesystem import Storage
from headsmith_trainer.data.prompt_cache import prompt_cache
from headsmith_trainer.data.rows import open_rows
from headsmith_trainer.data.trunk_cache import TrunkCache
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.training.checkpoints import ENCODED, Checkpoints, State
from headsmith_trainer.training.process_group import ProcessGroup
from headsmith_trainer.training.reference import set_reference
from headsmith_trainer.training.step import Learner, diverged
from headsmith_trainer.training.validation import held_out_scores, samples

Event = dict[str, Any]
Post = Callable[[Event], bool]  # Sends an event to the driver, and returns whether to stop.


@dataclass(frozen=True)
class Job:
    """What each worker is given: the recipe, the run's storage and the step to train up to."""

    recipe: Recipe
    storage: str
    steps: int


def run_worker(job: Job, group: ProcessGroup, post: Post) -> None:
    with TemporaryDirectory(prefix="headsmith-") as scratch:
        _Worker(job, group, post, Path(scratch)).run()


class _Worker:
    """One process's part in a run: it takes steps, validates, and saves checkpoints."""

    def __init__(self, job: Job, group: ProcessGroup, post: Post, scratch: Path) -> None:
        storage = Storage(job.storage, scratch)
        self._job, self._group, self._post, recipe = job, group, post, job.recipe
        self._storage, self._checkpoints = storage, Checkpoints(storage)
        self._first = first = self._checkpoints.states()[-1]
        self._schedule = first.schedule.model_copy(update={"steps": job.steps})
        self._model = self._checkpoints.load(first)
        folder = self._model.folder
        self._description = self._checkpoints.description(first)
        self._learner = Learner(self._model.network, recipe, group)
        try:
            self._learner.optimizer.load([folder / name for name in first.optimizer_files])
        except (OSError, KeyError, SafetensorError) as error:
            raise self._checkpoints.damaged(first, f"its optimizer is damaged ({error})") from None
        if first.scaler:
            self._learner.scaler.load_state_dict(first.scaler)
        network, cache = self._model.network, None
        if recipe.rank:
            caches = Path(recipe.encoder_cache or (storage.folder or scratch) / ENCODED)
            own = caches / self._model.manifest.source[BASE_WEIGHTS]
            cache = prompt_cache(self._model, own, group.device)
        self._cache = cache
        self._train = open_rows(storage.local("data/train"), recipe, network, cache)
        self._held_out = open_rows(storage.local("data/validation"), recipe, network, cache)

    def run(self) -> None:
        recipe, step, steps = self._job.recipe, self._first.step, self._job.steps
        precision = str(self._learner.precision).removeprefix("torch.")
        workers, device = self._group.size, self._group.device.type
        self._learner.fit_to(self._train)
        stop = self._report("start", step, workers=workers, device=device, precision=precision)
        if recipe.stage == "preferences" and not stop:
            splits: dict[str, Any] = {"train": self._train, "validation": self._held_out}
            set_reference(splits, self._learner, self._storage, is_resumed=step > 0)
        if step == 0 and not stop:
            self._validate(step)
        batches = self._train.in_batches(recipe.batch_size, recipe.seed, step)
        while step < steps and not stop:
            began, rate = time.perf_counter(), self._schedule.rate(step)
            update = self._learner.step(self._train, next(batches), step, rate)
            step += 1
            seconds = time.perf_counter() - began
            stop = self._report("step", step, **asdict(update), rate=rate, seconds=seconds)
            is_due = step == steps or step % recipe.validate_every == 0
            if is_due or stop or step % (recipe.checkpoint_every or steps) == 0:
                self._save(step, self._validate(step) if is_due else {})

    def _report(self, kind: str, step: int, **facts: Any) -> bool:
        """Send an event from rank 0, and return whether to stop. All ranks get the same answer."""
        wants_stop = self._group.is_rank_zero and self._post({"kind": kind, "step": step, **facts})
        return self._group.sum(wants_stop)[0] > 0

    def _validate(self, step: int) -> dict[str, Any]:
        recipe, shown = self._job.recipe, {}
        scores = held_out_scores(self._learner, self._held_out, step)
        self._require_finite(step)
        if self._group.is_rank_zero:
            model = self._model
            if isinstance(self._cache, TrunkCache):
                model = replace(model, network=self._cache.served)
            shown = samples(model, self._held_out or self._train, recipe)
        self._report("validation", step, **scores, **shown)
        return scores

    def _require_finite(self, step: int) -> None:
        trained = (each for each in self._model.network.parameters() if each.requires_grad)
        if not all(each.isfinite().all() for each in trained):
            raise diverged("a weight", step)

    def _save(self, step: int, scores: dict[str, Any]) -> None:
        self._require_finite(step)
        group, optimizer, recipe = self._group, self._learner.optimizer, self._job.recipe
        epoch, batch = divmod(step, math.ceil(len(self._train) / recipe.batch_size))
        shards = group.size if optimizer.sharded else 1
        files = [f"optimizer-{rank}.safetensors" for rank in range(shards)]
        state = State(
            step=step,
            epoch=epoch,
            batch=batch,
            seed=recipe.seed,
            schedule=self._schedule,
            scaler=self._learner.scaler.state_dict(),
            optimizer_files=files,
            validation=scores,
        )
        if group.rank < shards:
            self._checkpoints.write_tensors(state, files[group.rank], optimizer.tensors())
        if group.is_rank_zero:
            self._checkpoints.write_model(state, self._model.network, self._description)
        group.barrier()
        if group.is_rank_zero:
            self._checkpoints.commit(state)
        self._report("checkpoint", step)
