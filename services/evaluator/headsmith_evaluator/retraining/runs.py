"""How each run of `retrain` ended, kept in the model store and exported as metrics."""

import threading
from datetime import UTC, datetime
from typing import Literal

import structlog
from prometheus_client import CollectorRegistry, Gauge
from pydantic import BaseModel, Field

from headsmith_shared.errors import HeadsmithError
from headsmith_shared.model_store.store import ModelStore

log = structlog.get_logger()

_RUNS = "runs"
_POLL_SECONDS = 15


class RunEnding(BaseModel):
    """When a run ended, and with what outcome for each brand or with what error."""

    format_version: Literal[1] = 1
    time: datetime = Field(default_factory=lambda: datetime.now(UTC))
    outcomes: dict[str, str] = {}  # The default model has "".
    error: str = ""


def record_run(store: ModelStore, ending: RunEnding) -> None:
    store.write(f"{_RUNS}/{ending.time:%Y%m%dT%H%M%S%f}.json", ending)


def last_run(store: ModelStore) -> RunEnding | None:
    names = store.names_in(_RUNS)
    return store.read(f"{_RUNS}/{names[-1]}", RunEnding) if names else None


class RunMetrics:
    """A background loop that exports how the last retrain ended. Before the first, all are 0."""

    def __init__(self, store: ModelStore, registry: CollectorRegistry) -> None:
        def gauge(name: str, about: str) -> Gauge:
            return Gauge(f"headsmith_retrain_{name}", about, registry=registry)

        self._store = store
        self._ended = gauge("ended_timestamp_seconds", "When the last retrain ended.")
        self._failed = gauge("failed", "1 if the last retrain ended with an error.")
        self._refused = gauge("refused", "The models that the last retrain's gate refused.")

    def run(self, stop: threading.Event) -> None:
        fault = ""
        while True:
            try:
                if ending := last_run(self._store):
                    self._ended.set(ending.time.timestamp())
                    self._failed.set(bool(ending.error))
                    self._refused.set(list(ending.outcomes.values()).count("refused"))
            except HeadsmithError as error:
                if fault != (fault := error.message):
                    log.warning("cannot read the model store", cause=fault)
            if stop.wait(_POLL_SECONDS):
                return
