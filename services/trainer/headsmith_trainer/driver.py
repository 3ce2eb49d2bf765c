"""The driver of a training run: it checks the run, prepares it, trains on Ray and writes the model.

It runs in the child process of `api.train`, or in that of a retrain.
"""

import os
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from joblib import cpu_count

from headsmith_shared.model_store.manifest import read_manifest
from headsmith_shared.storage.object_lock import LockLost
from headsmith_trainer.child_process import Caller, OnProgress, Progress, Stopped
from headsmith_trainer.data.support import Screen
from headsmith_trainer.ray_session import LOCAL, RayOnDemand
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.preparation import prepare
from headsmith_trainer.runs.result import write_result
from headsmith_trainer.runs.run import Run, open_run
from headsmith_trainer.runs.tracker import Tracker
from headsmith_trainer.training.loop import Event


def run_training(
    recipe: Recipe,
    caller: Caller,
    ray: RayOnDemand,
    *,
    overwrite: bool = False,
    screen: Screen | None = None,
    on_progress: OnProgress | None = None,
) -> tuple[Path, dict[str, Any]]:
    """Return the model folder, and what its manifest records of the model's origin.

    The workers' events go to `on_progress`, or else to the caller.
    """
    with open_run(recipe, overwrite=overwrite) as run:
        if not run.is_published():
            if not run.is_done():
                _train(run, caller, ray, screen, on_progress or caller.send)
            if not run.is_done():
                raise Stopped(run.checkpoints.last_step())
            write_result(run, MetricsLog(run.storage))
            run.clear()
        source = read_manifest(run.out).source
    before, after = source["scores_before"], source["scores"]
    if before and after["loss"] >= before["loss"]:
        advice = "Try a lower learning_rate"
        caller.note(f"the validation loss is no better than before training. {advice}")
    return run.out, source


def _train(
    run: Run, caller: Caller, ray: RayOnDemand, screen: Screen | None, on_progress: OnProgress
) -> None:
    uri = run.recipe.mlflow_uri or os.environ.get("MLFLOW_TRACKING_URI")
    tracker = Tracker(uri, run, caller.note) if uri else None
    if not ray.is_started:
        caller.status("Starting Ray")
    with ray.in_use(run.recipe.ray_address, cpu_count()):
        # These import Ray, which reads the session's environment variables on import.
        from headsmith_trainer.cluster.launch import train_on_ray
        from headsmith_trainer.cluster.resources import placement_on_cluster, require_shared

        placement = placement_on_cluster(run.recipe)
        if run.recipe.ray_address != LOCAL:
            require_shared(run.storage)
        job = prepare(run, caller.status, caller.note, screen and partial(screen, caller))
        metrics = MetricsLog(run.storage)

        def on_event(event: Event) -> None:
            run.require_lock()
            metrics.add(event)
            on_progress(Progress(event["kind"], "", event["step"], job.steps, event))
            if tracker:
                tracker.add(event)

        caller.status("Starting the workers")
        status = "FAILED"
        try:
            with caller.deferring_stop() as stopping:
                train_on_ray(job, placement, on_event, stopping)
            status = "FINISHED" if run.is_done() else "KILLED"
        finally:
            with suppress(LockLost):  # The metrics there are another run's now.
                run.require_lock()
                metrics.save_if_possible()
            if tracker:
                tracker.send(status)
