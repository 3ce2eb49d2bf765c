"""Reading a small file whole, with an error that names the file and the cause."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BeforeValidator

from headsmith_shared.errors import shorten, unreadable

# For a setting that people type, so that "Sentence" is "sentence".
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise unreadable(path, error.strerror) from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(path).decode("utf-8-sig"))
    except ValueError as error:
        raise unreadable(path, f"not valid TOML in UTF-8: {shorten(error)}") from None
