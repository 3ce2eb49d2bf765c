"""The folder in which Headsmith keeps whatever the user has given no other place."""

import os
from pathlib import Path


def home() -> Path:
    return Path(os.environ.get("HEADSMITH_HOME") or "~/.headsmith").expanduser()
