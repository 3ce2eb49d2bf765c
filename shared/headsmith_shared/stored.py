"""Files that Headsmith keeps: written whole or not at all, and read only if of a known version."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from headsmith_shared.errors import first_problem, unreadable

Stored = TypeVar("Stored", bound=BaseModel)


def write_atomically(path: Path, content: str | bytes) -> None:
    """A crash or a full disk leaves the old file as it was."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        new = Path(scratch, path.name)
        with new.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        new.replace(path)


def write_json(path: Path, content: Any) -> None:
    write_atomically(
        path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n"
    )


def read_versioned(path: Path, kind: type[Stored]) -> Stored:
    """`kind` has a `format_version` field, whose default is the newest that we can read."""
    try:
        content = json.loads(path.read_bytes())
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > kind.model_fields["format_version"].default:
            raise unreadable(path, f"format version {version} needs a newer Headsmith")
        return kind.model_validate(content)
    except OSError as error:
        raise unreadable(path, error.strerror) from None
    except ValidationError as error:
        raise unreadable(path, f"is damaged: {first_problem(error)}") from None
    except (ValueError, RecursionError) as error:
        raise unreadable(path, f"is damaged: {error}") from None
