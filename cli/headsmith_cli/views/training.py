"""Shows the progress of a training or retraining job, and turns Ctrl-C into its stop event."""

import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import typer

from headsmith_cli.terminal import report
from headsmith_cli.views.progress import Bar
from headsmith_shared.errors import HeadsmithError, shorten
from headsmith_trainer import Progress, Stopped
from headsmith_trainer.child_process import STOP_SIGNALS

_SAVING = b"\nheadsmith: saving a checkpoint. Press Ctrl-C again to stop without one\n"


class JobView:
    """Holds the `progress` callback and the `stop` event that a command passes to its job."""

    def __init__(self, bar: Bar) -> None:
        self.stop, self.signal = threading.Event(), 0
        self._bar, self.is_training = bar, False
        self._recent = deque[dict[str, Any]](maxlen=50)

    def on_signal(self, number: int, _frame: object) -> None:
        if self.stop.is_set():
            raise KeyboardInterrupt
        self.signal = number
        self.stop.set()
        if self.is_training:
            os.write(2, _SAVING)  # `print` is not safe in a signal handler.

    def show(self, progress: Progress) -> None:
        step, steps, metrics = progress.done, progress.total or 0, progress.metrics
        match progress.kind:
            case "note":
                report(progress.message)
            case "status":
                self.is_training = False
                self._recent.clear()
                self._bar.show(progress.message, progress.done, progress.total)
            case "start":
                verb = "resuming" if step else "starting"
                verb = "a worker failed, so restarting" if self.is_training else verb
                where = f"{metrics['workers']} × {metrics['device']} in {metrics['precision']}"
                report(f"{verb} at step {step:,} of {steps:,}, on {where}")
                self.is_training = True
                self._bar.show("Training" if step else "Scoring the starting model", step, steps)
            case "step":
                self._recent.append(metrics)
                loss, tokens, seconds = (
                    sum(each[name] for each in self._recent) / len(self._recent)
                    for name in ("loss", "tokens", "seconds")
                )
                left = timedelta(seconds=round(seconds * (steps - step)))
                facts = f"loss {loss:.3f}, {tokens / seconds:,.0f} tokens/s, {left} left"
                self._bar.show("Training", step, steps, facts)
            case "validation":
                line = f"step {step:,}: {scores_text(metrics)}"
                if "sample" in metrics:  # A retrain has none, since its log may be kept.
                    headlines = metrics["headlines"]
                    sample = headlines[0]["written"][0] if headlines else metrics["sample"]
                    line += f'"{shorten(sample, 100)}"'
                report(line.rstrip(":; "))


@contextmanager
def job_view() -> Iterator[JobView]:
    """Show one job. A signal makes the command exit: with 130 in training, else 128 + signal."""
    with Bar() as bar:
        view = JobView(bar)
        for number in STOP_SIGNALS:
            signal.signal(number, view.on_signal)
        try:
            yield view
        except HeadsmithError as error:
            if isinstance(error, Stopped) and error.step is not None:
                report(f"{error}. Run the same command to resume")
                raise typer.Exit(128 + signal.SIGINT) from None
            # A signal to the whole process group may kill the job's workers before it has stopped.
            if isinstance(error, Stopped) or (view.signal and not view.is_training):
                raise typer.Exit(128 + view.signal) from None
            raise


def scores_text(scores: dict[str, Any]) -> str:
    perplexity = f", perplexity {scores['perplexity']:,.1f}" if "perplexity" in scores else ""
    return f"validation loss {scores['loss']:.3f}{perplexity}; " if "loss" in scores else ""
