"""Optional tracking of a run in MLflow."""

import os
import time
from collections.abc import Callable

from headsmith_shared.errors import invalid_setting, shorten
from headsmith_shared.storage.filesystem import without_secrets
from headsmith_trainer.runs.result import public_recipe
from headsmith_trainer.runs.run import MLFLOW_RUN, Run
from headsmith_trainer.training.loop import Event

_FIGURES = {
    "step": ("loss", "rate", "gradient_norm", "loss_scale"),
    "validation": ("loss", "perplexity"),
}
_MOST_IN_A_CALL = 1000  # MLflow's limit.
_SECONDS_BETWEEN_CALLS = 10


class Tracker:
    """Sends a run's metrics to MLflow in batches.

    It sends no article text, and a failure to send never stops training.
    """

    def __init__(self, uri: str, run: Run, note: Callable[[str], None]) -> None:
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        # MLflow's default retries take minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "10")
        os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
        from mlflow import MlflowClient
        from mlflow.entities import Metric

        self._run, self._note, self._metric = run, note, Metric
        self._waiting: list[Metric] = []
        self._sent_at, self._is_failing = 0.0, False
        try:
            self._client = MlflowClient(uri)
            self._experiment = self._experiment_id(run.recipe.mlflow_experiment)
        except Exception as error:  # Each kind of store has errors of its own.
            cause = shorten(without_secrets(str(error)), 140)
            advice = "To train without it, unset mlflow_uri and MLFLOW_TRACKING_URI"
            raise invalid_setting(f"cannot use MLflow: {cause}. {advice}") from None

    def add(self, event: Event) -> None:
        now, kind = int(time.time() * 1000), event["kind"]
        figures = {f"{kind}/{name}": event.get(name) for name in _FIGURES.get(kind, ())}
        if kind == "step":
            figures["step/tokens_per_second"] = event["tokens"] / event["seconds"]
        self._waiting += [
            self._metric(name, value, now, event["step"])
            for name, value in figures.items()
            if value is not None
        ]
        if time.monotonic() - self._sent_at > _SECONDS_BETWEEN_CALLS:
            self.send()

    def send(self, status: str = "RUNNING") -> None:
        try:
            run_id = self._run_id()
            while self._waiting:
                self._client.log_batch(run_id, metrics=self._waiting[:_MOST_IN_A_CALL])
                del self._waiting[:_MOST_IN_A_CALL]
            self._client.update_run(run_id, status)
            self._is_failing = False
        except Exception as error:
            if not self._is_failing:
                cause = shorten(without_secrets(str(error)))
                self._note(f"MLflow failed, and will be tried again: {cause}")
            self._is_failing = True
        self._sent_at = time.monotonic()

    def _experiment_id(self, wanted: str) -> str:
        """A deleted experiment takes no runs and keeps its name, so a numbered one replaces it."""
        name, number = wanted, 1
        while (
            found := self._client.get_experiment_by_name(name)
        ) and found.lifecycle_stage != "active":
            name = f"{wanted}-{(number := number + 1)}"
        if name != wanted:
            self._note(f"MLflow's experiment {wanted!r} is deleted, so this run goes to {name!r}")
        return str(found.experiment_id if found else self._client.create_experiment(name))

    def _run_id(self) -> str:
        """Return MLflow's id for this run, which stays the same when the run resumes."""
        storage = self._run.storage
        if not storage.exists(MLFLOW_RUN):
            created = self._client.create_run(self._experiment, run_name=self._run.out.name)
            run_id = created.info.run_id
            storage.write(MLFLOW_RUN, run_id)
            for key, value in public_recipe(self._run.recipe).items():
                self._client.log_param(run_id, key, value)
        return storage.read(MLFLOW_RUN).decode()
