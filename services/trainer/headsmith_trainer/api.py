"""The trainer's library calls.

Each does its work in a child process, so it leaves the caller's signal handlers, logging and event
loop alone, works from any thread, and has freed the GPU's memory by the time it returns.
"""

import os
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

from headsmith_shared.errors import needing_extra, validating
from headsmith_trainer.child_process import Caller, OnProgress, run_in_child
from headsmith_trainer.corpus.options import CorpusOptions
from headsmith_trainer.recipes.loader import load_recipe
from headsmith_trainer.recipes.recipe import Recipe

if TYPE_CHECKING:
    from headsmith_trainer.corpus.sources import Archive
    from headsmith_trainer.data.support import Screen


@dataclass(frozen=True)
class TrainResult:
    """A finished training run: where its model is, and how well that model scored."""

    out: Path  # The model folder.
    step: int  # The step of the best checkpoint, which is the one that the folder holds.
    scores: dict[str, float]  # Its validation loss and perplexity. Empty without a validation set.
    scores_before: dict[str, float]  # The same for the starting model.
    source: dict[str, Any]  # All that the model's manifest records of its origin.


def train(
    recipe: str | Path,
    *overrides: str,
    overwrite: bool = False,
    progress: OnProgress | None = None,
    stop: Event | None = None,
    screen: "Screen | None" = None,
    **keys: Any,
) -> TrainResult:
    """Train a model on Ray, as `headsmith train` does. The same call resumes an unfinished run.

        result = train("finetune", model="google/flan-t5-small", corpus="corpus", out="desk")

    Args:
        recipe: The name of a recipe that ships with Headsmith, or a TOML file.
        overrides: Changes to the recipe as on the command line, such as "shape.n_layer=4".
        overwrite: Whether to discard a different or finished run, and replace its model.
        progress: Called with each `Progress`, on the calling thread.
        stop: Setting it saves a checkpoint and raises `Stopped`. KeyboardInterrupt, or the end of
            the calling process, also saves one.
        screen: What leaves out unsupported headlines, such as `headsmith_workflows.Verified()`.
        keys: Changes to the recipe as keywords, such as `epochs=2`. None unsets a key.

    Raises:
        HeadsmithError: The recipe or the data is unusable, or training failed.
    """
    loaded = load_recipe(os.fspath(recipe), list(overrides), keys)
    out, source = run_in_child(partial(_train, loaded, overwrite, screen), progress, stop)
    return TrainResult(out, source["step"], source["scores"], source["scores_before"], source)


def prepare_corpus(
    archive: "Archive",
    out: str | Path,
    *,
    overwrite: bool = False,
    progress: OnProgress | None = None,
    stop: Event | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Clean, de-duplicate and split an archive into the corpus folder `out`, and return its report.

    `archive` is a file or folder of articles, or a list of them. The keywords are those of
    `headsmith corpus prepare`, such as `test_share=0.1`. Setting `stop` raises `Stopped`.
    """
    with validating():
        checked = CorpusOptions(**options)
    job = partial(_prepare, archive, out, checked, overwrite, workers, ray_address)
    return run_in_child(job, progress, stop)


def _train(
    recipe: Recipe, overwrite: bool, screen: "Screen | None", caller: Caller
) -> tuple[Path, dict[str, Any]]:
    with needing_extra("trainer"):
        from headsmith_trainer.driver import run_training
        from headsmith_trainer.ray_session import RayOnDemand

    with RayOnDemand() as ray:
        return run_training(recipe, caller, ray, overwrite=overwrite, screen=screen)


def _prepare(
    archive: "Archive",
    out: str | Path,
    options: CorpusOptions,
    overwrite: bool,
    workers: int | None,
    ray_address: str | None,
    caller: Caller,
) -> dict[str, Any]:
    from joblib import cpu_count

    from headsmith_trainer.corpus import prepare, sources
    from headsmith_trainer.corpus.workers import screen_here, screen_on_ray
    from headsmith_trainer.ray_session import ray_session

    workers = workers or cpu_count()
    records, folder = sources.existing_sources(archive).records(), Path(out).expanduser()
    screen = screen_on_ray if ray_address else partial(screen_here, workers=workers)
    with ray_session(ray_address, workers) if ray_address else nullcontext():
        return prepare.prepare_corpus(
            records, folder, options, screen, overwrite=overwrite, progress=caller.status
        )
