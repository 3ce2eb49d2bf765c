"""A training run from its checks to its model folder."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from headsmith_cli.terminal import report
from headsmith_cli.views.training import TrainingView, show_result
from headsmith_shared.cpus import usable_cpus
from headsmith_trainer.ray_session import LOCAL, ray_session
from headsmith_trainer.recipes.recipe import Recipe
from headsmith_trainer.runs.metrics_log import MetricsLog
from headsmith_trainer.runs.preparation import prepare
from headsmith_trainer.runs.result import write_result
from headsmith_trainer.runs.run import Run, open_run
from headsmith_trainer.runs.tracker import Tracker
from headsmith_trainer.training.loop import Event
from headsmith_trainer.training.schedule import steps_for

_INTERRUPTED = 130


def train_model(recipe: Recipe, overwrite: bool, as_json: bool) -> int:
    """Returns the exit status."""
    with open_run(recipe, overwrite=overwrite) as run:
        if not _is_done(run):
            uri = recipe.mlflow_uri or os.environ.get("MLFLOW_TRACKING_URI")
            _train(run, Tracker(uri, run, report) if uri else None)
        if not _is_done(run):
            report(
                f"stopped at step {run.checkpoints.last_step():,}. Run the same command to resume"
            )
            return _INTERRUPTED
        show_result(run.out, write_result(run, MetricsLog(run.storage)), as_json)
    return 0


def _train(run: Run, tracker: Tracker | None) -> None:
    with TrainingView() as view, ray_session(run.recipe.ray_address, usable_cpus()):
        # Only now: Ray reads the session's variables when it is imported.
        from headsmith_trainer.cluster.launch import train_on_ray
        from headsmith_trainer.cluster.resources import placement_on_cluster, require_shared

        placement = placement_on_cluster(run.recipe)
        if run.recipe.ray_address != LOCAL:
            require_shared(run.storage)
        job = prepare(run, view.status, report)
        metrics = MetricsLog(run.storage)

        def on_event(event: Event) -> None:
            metrics.add(event)
            view.show(event, job.steps)
            if tracker:
                tracker.add(event)

        view.status("Starting the workers")
        status = "FAILED"
        try:
            with _stopping_on_signals() as stopping:
                train_on_ray(job, placement, on_event, stopping)
            status = "FINISHED" if _is_done(run) else "KILLED"
        finally:
            metrics.save_if_possible()
            if tracker:
                tracker.send(status)


def _is_done(run: Run) -> bool:
    rows = run.record.rows
    return bool(rows) and run.checkpoints.last_step() >= steps_for(run.recipe, rows)


@contextmanager
def _stopping_on_signals() -> Iterator[threading.Event]:
    stopping = threading.Event()

    def stop(_number: int, _frame: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt
        stopping.set()
        os.write(2, b"\nheadsmith: saving a checkpoint. Press Ctrl-C again to stop without one\n")

    before = {each: signal.signal(each, stop) for each in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stopping
    finally:
        for each, handler in before.items():
            signal.signal(each, handler)
