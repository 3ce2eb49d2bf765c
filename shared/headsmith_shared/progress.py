"""Progress of a long wait in loading a model: a bar for a person, or log lines for a server."""

import os
import sys
from typing import Any

import structlog
from tqdm import tqdm

log = structlog.get_logger()

_SECONDS_BETWEEN_LINES = 10
_QUIET_SECONDS = 2  # A shorter wait shows nothing.


class Progress(tqdm):  # type: ignore[misc]
    """A tqdm bar, as Hugging Face's downloads take one. A server turns bars off, and then logs."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._is_logged = os.environ.get("HF_HUB_DISABLE_PROGRESS_BARS") == "1"
        options.pop("name", None)  # Hugging Face's own bars have one.
        options |= {"disable": False, "leave": False, "delay": _QUIET_SECONDS}
        if self._is_logged or not sys.stderr.isatty():
            options["mininterval"] = _SECONDS_BETWEEN_LINES
        super().__init__(*arguments, **options)

    def display(self, msg: str | None = None, pos: int | None = None) -> Any:
        if self._is_logged:
            if msg is None:
                log.info("progress", task=self.desc, done=self.n, total=self.total)
            return False
        if sys.stderr.isatty():
            return super().display(msg, pos)
        if msg is None:
            print(self, file=sys.stderr)
        return False
