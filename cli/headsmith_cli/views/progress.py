"""A progress bar for work that goes through articles."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from headsmith_cli.terminal import printable, report

_SECONDS_BETWEEN_LINES = 30


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Where stderr is a file, a line now and then."""
    console = Console(stderr=True)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
    )
    last_line = time.monotonic()
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task("Loading", total=None)

        def show(doing: str, done: int, total: int) -> None:
            nonlocal last_line
            if printable(doing) != bar.tasks[0].description:
                bar.reset(task, description=printable(doing), total=total, completed=done)
            bar.update(task, completed=done, total=total)
            if not console.is_terminal and time.monotonic() - last_line > _SECONDS_BETWEEN_LINES:
                last_line = time.monotonic()
                report(f"{doing}: {done:,} of {total:,}")

        yield show
