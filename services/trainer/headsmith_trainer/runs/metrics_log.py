"""A run's metrics file and its loss plot."""

import io
import json
import time
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
from matplotlib.figure import Figure

from headsmith_shared.storage.filesystem import Storage
from headsmith_trainer.child_process import figures_of
from headsmith_trainer.runs.run import METRICS, PLOT
from headsmith_trainer.training.loop import Event

_SECONDS_BETWEEN_SAVES = 60
_MOST_POINTS = 200


class MetricsLog:
    """Keeps a run's events, and saves them as metrics.jsonl and a plot of the loss.

    An object store cannot append, so the whole file is rewritten now and then.
    """

    def __init__(self, storage: Storage) -> None:
        self._storage, self._saved_at = storage, time.monotonic()
        self.events: list[Event] = []
        if not storage.exists(METRICS):
            return
        for line in storage.read(METRICS).splitlines():
            with suppress(ValueError):  # A damaged line must not keep a run from going on.
                self.events.append(json.loads(line))

    def add(self, event: Event) -> None:
        if event["kind"] == "start":  # Steps after the resumed checkpoint will be repeated.
            self.events = [each for each in self.events if 0 < event["step"] >= each["step"]]
        self.events.append({"format_version": 1, **event})
        if time.monotonic() - self._saved_at > _SECONDS_BETWEEN_SAVES:
            self.save_if_possible()
        elif event["kind"] != "step":
            with suppress(OSError):
                self.save_metrics()

    def save_if_possible(self) -> None:
        self._saved_at = time.monotonic()
        with suppress(OSError):  # The workers report a full disk.
            self.save_metrics()
            if self.of_kind("step"):
                self._storage.write(PLOT, self.plot())

    def of_kind(self, kind: str) -> list[Event]:
        return [each for each in self.events if each["kind"] == kind]

    def save_metrics(self) -> None:
        self._storage.write(METRICS, _as_lines(self.events))

    def without_samples(self) -> str:
        """The file as a model folder has it, since that may be shared."""
        return _as_lines(map(figures_of, self.events))

    def plot(self) -> bytes:
        figure = Figure(figsize=(8, 4.2), layout="constrained")
        axes = figure.subplots()
        steps = self._losses("step")
        means = [part.mean(0) for part in np.array_split(steps, _MOST_POINTS) if len(part)]
        axes.plot(*np.reshape(means, (-1, 2)).T, color="#0b62a4", linewidth=1, label="training")
        if len(scored := self._losses("validation")):
            axes.plot(*scored.T, "o-", color="#c8560a", label="validation")
        axes.set(xlabel="Step", ylabel="Loss, in nats")
        axes.spines[["top", "right"]].set_visible(False)
        axes.legend(frameon=False)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=120)
        return picture.getvalue()

    def _losses(self, kind: str) -> np.ndarray:
        """Return [events, 2]: the step and the loss of each event of this kind that has one."""
        losses = [(each["step"], each["loss"]) for each in self.of_kind(kind) if "loss" in each]
        return np.reshape(losses, (-1, 2))


def _as_lines(events: Iterable[Event]) -> str:
    return "".join(json.dumps(each, ensure_ascii=False) + "\n" for each in events)
