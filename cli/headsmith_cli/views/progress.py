"""Progress on stderr."""

import time
from typing import Self

from rich import progress
from rich.console import Console
from rich.text import Text

from headsmith_cli.terminal import printable, report

_SECONDS_BETWEEN_LINES = 30


class _FactsOrTimeLeft(progress.TimeRemainingColumn):
    """The bar's last column, which shows the caller's figures or else the time that is left."""

    def render(self, task: progress.Task) -> Text:
        return Text(facts) if (facts := task.fields.get("facts")) else super().render(task)


class Bar:
    """Shows a progress bar on a terminal, or an occasional line when stderr is a file."""

    def __init__(self) -> None:
        console = Console(stderr=True)
        self._is_drawn, self._last_line = console.is_terminal, time.monotonic()
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.MofNCompleteColumn(),
            _FactsOrTimeLeft(),
            console=console,
            transient=True,
            disable=not self._is_drawn,
        )
        self._task = self._progress.add_task("Loading", total=None, facts="")

    def __enter__(self) -> Self:
        self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._is_drawn:
            self._progress.stop()

    def show(self, status: str, done: int = 0, total: int | None = None, facts: str = "") -> None:
        if printable(status) != self._progress.tasks[0].description:
            self._progress.reset(self._task, description=printable(status), completed=done)
            self._progress.tasks[0].total = total  # To `update`, None would mean no change.
        self._progress.update(self._task, completed=done, total=total, facts=facts)
        if not self._is_drawn and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES:
            self._last_line = time.monotonic()
            count = f"{done:,} of {total:,}" if total else ""
            report(", ".join(filter(None, (status, count, facts))))
